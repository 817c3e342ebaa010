"""`backtest`."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from offnorm.agent.cli.common import AsJson, print_json, print_table
from offnorm.agent.cli.file_options import Events, Files, option, reads_files
from offnorm.agent.cli.learning_options import Learning, learns
from offnorm.agent.cli.output import check_output
from offnorm.agent.drafts import replacing
from offnorm.agent.errors import InputError
from offnorm.agent.text import printable
from offnorm.agent.times import (
    SECOND,
    describe_duration,
    format_duration,
    format_time,
    from_datetime,
    parse_duration,
)

if TYPE_CHECKING:
    from offnorm.agent.backtest.findings import Findings
    from offnorm.agent.tables.catches import Catch
    from offnorm.agent.tables.feed import Reading


@reads_files
@learns
def backtest(
    reading: "Reading",
    learning: Learning,
    files: Files,
    learn_until: Annotated[
        str | None, option("TIME", "Learn the first model from the rows before this time.")
    ] = None,
    model: Annotated[
        Path | None,
        option("MODEL", "Start with this model. With neither, the unit teaches itself."),
    ] = None,
    events: Events = None,
    review_after: Annotated[
        str | None,
        option(
            "DURATION", "Accept an alarm or a change that has stood this long outside the faults."
        ),
    ] = None,
    retrain: Annotated[
        str | None, option("SCHEDULE", "As `retrain` in plant.toml. Default: weekly.")
    ] = None,
    since: Annotated[str | None, option("TIME", "Use the rows from this time on.")] = None,
    until: Annotated[str | None, option("TIME", "Use the rows before this time.")] = None,
    scores: Annotated[Path | None, option("OUT.csv", "Write each row's scores here.")] = None,
    report: Annotated[Path | None, option("OUT.html", "Write a page with the charts here.")] = None,
    as_json: AsJson = False,
) -> Callable[[], None]:
    """Show what the agent would have done over these files, retraining included."""
    from offnorm.agent.backtest.files import Request, backtest_files
    from offnorm.agent.model_file import read_model
    from offnorm.agent.tables.faults import read_faults
    from offnorm.agent.tables.times.spans import Span
    from offnorm.agent.web.report import backtest_page

    if learn_until and model:
        raise InputError("give only one of --learn-until and --model")
    if not learn_until and (learning.exclude or learning.exclude_batch):
        raise InputError("--exclude and --exclude-batch are for the first model; see --learn-until")
    if not learn_until and reading.unit:
        model = model or reading.unit.model
    if model and learning.ignore:
        raise InputError("--ignore has no effect on a model that is trained already")
    read = [*files, *([events] if events else [])]
    for path, suffixes in ((scores, (".csv",)), (report, (".html", ".htm"))):
        if path is not None:
            check_output(path, suffixes, read)
    zone = reading.dialect.timezone
    settings = learning.settings(reading)
    corrections = {key: value for key in ("kinds", "codes") if (value := getattr(settings, key))}
    request = Request(
        files,
        learning.choice(reading, Span.between(since, until, zone)),
        learning.given | corrections,
        Span.between(None, learn_until, zone).end,
        None if model is None else read_model(model),
        read_faults(events, reading.dialect) if events else (),
        parse_duration(review_after) if review_after else None,
        retrain,
    )
    with ExitStack() as stack:
        out = None if scores is None else stack.enter_context(replacing(scores))
        findings, chart = backtest_files(request, reading, out, with_chart=report is not None)
        if report is not None and chart is not None:
            page = backtest_page([file.name for file in files], findings, chart)
            stack.enter_context(replacing(report)).write(page.encode())
    return lambda: print_json(findings.model_dump(mode="json")) if as_json else _print(findings)


def _print(findings: "Findings") -> None:
    if findings.faults:
        print_catches(findings.faults)
        print()
    for head, line in _lines(findings):
        print(printable(f"{head:<14}{line}"))


def print_catches(catches: Sequence["Catch"]) -> None:
    print_table(
        ["fault", "start", "outcome", "delay", "tags"],
        (
            [
                each.name,
                _time(each.start),
                each.outcome,
                None if each.delay_seconds is None else _duration(each.delay_seconds),
                ", ".join(each.tags) or None,
            ]
            for each in catches
        ),
    )


def _time(moment: datetime) -> str:
    return format_time(from_datetime(moment))


def _times(count: int) -> str:
    return "once" if count == 1 else f"{count:,} times"


def _duration(seconds: float) -> str:
    return describe_duration(round(seconds * SECOND))


def _lines(found: "Findings") -> Iterator[tuple[str, str]]:
    period = format_duration(round(found.period_seconds * SECOND))
    yield (
        "Back-test",
        f"{_time(found.start)} to {_time(found.end)}: {found.rows:,} rows at {period}",
    )
    if found.faults:
        yield "Faults caught", f"{sum(each.caught for each in found.faults)} of {len(found.faults)}"
    if found.share_in_alarm is not None:
        yield "False alarms", f"{found.false_alarms:,}, or {found.false_alarms_per_week:.2f} a week"
        normal = f"{_duration(found.normal_seconds)} that were watched outside the known faults"
        yield "In alarm", f"{found.share_in_alarm:.1%} of the {normal}"
    if found.changes:
        lasted = f"{_times(len(found.changes))}, {_duration(found.changed_seconds)} in all"
        yield "Changed", f"{lasted}; last: {found.changes[-1].message}"
    blind = [f"{_duration(t)}: {why}" for why, t in found.not_watched_seconds.items()]
    yield from (("Not watched", line) for line in blind or ["never"])
    if found.idle_seconds:
        yield "Idle", _duration(found.idle_seconds)
    if found.decisions is not None:
        monthly = found.decisions / ((found.end - found.start) / timedelta(days=30.44))
        yield "Decisions", f"{found.decisions:,} by an engineer, or {monthly:.1f} a month"
    yield from _model_lines(found)
    for each in found.health:
        yield (
            "Health",
            f"{_times(each.count)}, {_duration(each.seconds)} in all; last: {each.message}",
        )


def _model_lines(found: "Findings") -> Iterator[tuple[str, str]]:
    promoted = Counter(each.origin for each in found.models if each.promoted)
    yield "Promoted", ", ".join(f"{n} {origin}" for origin, n in promoted.items()) or "none"
    served = [each for each in found.models if each.promoted]
    if len(served) > 1 and (bias := served[-1].bias) is not None:
        yield "Sensitivity", f"the last model needs {bias:.2f} times the bias that the first did"
    rejected = [each for each in found.models if each.rejected]
    reasons = Counter(" and ".join(each.failed) for each in rejected)
    for failed, count in reasons.most_common():
        last = next(each for each in rejected[::-1] if " and ".join(each.failed) == failed)
        what = f"failed on {failed}" if failed else "withdrawn while waiting"
        yield "Rejected", f"{count} {what}; last: {last.why}"
    if not rejected:
        yield "Rejected", "none"
    for each in found.models:
        if not each.promoted and not each.rejected:
            yield "Waiting", f"model {each.version} {each.why}"
    if found.skipped:
        yield "No candidate", f"{len(found.skipped):,} times; last: {found.skipped[-1].why}"
