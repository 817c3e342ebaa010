"""`train`."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from offnorm.agent.cli.file_options import Files, option, reads_files
from offnorm.agent.cli.learning_options import Learning, learns
from offnorm.agent.errors import InputError
from offnorm.agent.text import printable
from offnorm.agent.times import DAY, describe_duration, format_duration, format_time
from offnorm.models.summary import Recurrence, Why

if TYPE_CHECKING:
    from offnorm.agent.tables.feed import Reading
    from offnorm.agent.tables.history import History
    from offnorm.models.model import Model

_MOST_LINES = 8
_MOST_TIMES = 4
_ROUTINE = (Why.NOT_RUNNING, Why.STOP, Why.TRANSITION)
"""Many stretches for one of these reasons are summed up, so that they hide no upset."""


@reads_files
@learns
def train(
    reading: "Reading",
    learning: Learning,
    files: Files,
    out: Annotated[Path, option("MODEL", "The model file to write.")],
    since: Annotated[
        str | None, option("TIME", "Learn from this time on, such as 2026-03-01T06:00.")
    ] = None,
    until: Annotated[str | None, option("TIME", "Learn from rows before this time.")] = None,
) -> Callable[[], None]:
    """Learn what is normal from files, and write a model."""
    from offnorm.agent.model_file import check_writable, write_model
    from offnorm.agent.tables.times.spans import Span
    from offnorm.agent.tables.training import train_on_files
    from offnorm.models.forecast import with_forecast

    settings = learning.settings(reading)
    choice = learning.choice(reading, Span.between(since, until, reading.dialect.timezone))
    if out.resolve() in [file.resolve() for file in files]:
        raise InputError(f"{out}: would be overwritten; name a model file, such as unit.model")
    check_writable(out)
    model, history = train_on_files(files, reading, choice, settings)
    reading.progress("running forward through the history", 0.9)
    model = with_forecast(model, history.parts)
    write_model(out, model)
    return lambda: print("\n".join(map(printable, _summary(model, history, out))))


def _summary(model: "Model", history: "History", out: Path) -> Iterator[str]:
    from offnorm.agent.tables.names import listed

    summary, settings = model.summary, model.settings
    read = sum(map(len, (*history.parts, *history.accepted)))
    batches = f" in {summary.batches:,} batches" if model.batch else ""
    period = f", every {format_duration(model.period)}" if model.period else ", with no times"
    context = f" ({len(settings.context)} as context)" if settings.context else ""
    modes = ", ".join(f"{mode.label or mode.id} ({mode.rows:,} rows)" for mode in model.modes)
    yield f"Model       {out}"
    yield f"Rows        {summary.rows:,} of {read:,}{batches}{period}"
    yield f"Tags        {len(model.tags)}{context}"
    yield f"Monitors    {', '.join(model.monitors)}"
    yield f"Modes       {len(model.modes)}" + (f": {modes}" if len(model.modes) > 1 else "")
    yield from _found_modes(model)
    allowed = f"{100 * settings.false_rate:g}% allowed"
    yield f"False rate  {summary.false_rate:.2%} of held-out rows ({allowed})"
    yield f"Expect      {_expectation(model)}"
    for each in summary.recurring:
        yield f"Normal      {each.what}: {_times(each)}"
    for line in _set_aside(model, history):
        yield f"Set aside   {line}"
    if blind := [tag for tag, bias in summary.sensitivity.items() if bias == float("inf")]:
        yield f"Blind to    {listed(blind)}"
    for note in summary.notes:
        yield f"Note        {note}"


def _times(seen: Recurrence) -> str:
    if seen.count == 1:
        return "once" + "".join(f", {format_time(a)} to {format_time(b)}" for a, b in seen.times)
    starts = ", ".join(format_time(start) for start, _ in seen.times[:_MOST_TIMES])
    later = " and later" if seen.count > _MOST_TIMES else ""
    return f"{seen.count:,} times" + (f", from {starts}{later}" if starts else "")


def _set_aside(model: "Model", history: "History") -> Iterator[str]:
    stretches = list(model.summary.set_aside)
    for why in _ROUTINE:
        if len(rows := [each.rows for each in stretches if each.why == why]) > _MOST_TIMES:
            stretches = [each for each in stretches if each.why != why]
            yield f"{len(rows):,} stretches ({sum(rows):,} rows): {why}"
    longest = sorted(stretches, key=lambda stretch: -stretch.rows)
    for stretch in (each for each in stretches if each in longest[:_MOST_LINES]):
        where = f"rows {stretch.first + 1:,} to {stretch.last + 1:,}"
        if stretch.start is not None and stretch.end is not None:
            where = f"{format_time(stretch.start)} to {format_time(stretch.end)}"
        if 1 < len(history.paths) > stretch.history:
            where += f" of {history.paths[stretch.history]}"
        yield f"{where} ({stretch.rows:,} rows): {stretch.why}"
    if rest := longest[_MOST_LINES:]:
        yield f"{len(rest):,} shorter stretches ({sum(each.rows for each in rest):,} rows)"


def _expectation(model: "Model") -> str:
    if (seen := model.summary.forecast) is None:
        return "not known: the history is too short to learn from one part and try the rest"
    alarms = f"{seen.alarms:,} false alarm{'' if seen.alarms == 1 else 's'}"
    if model.period is None or model.batch:
        tried = f"{seen.batches:,} batches" if model.batch else f"{seen.rows:,} rows"
        rate = f"{alarms} in {tried}"
    else:
        tried, each = (
            describe_duration(seen.rows * model.period),
            7 * DAY / seen.rows / model.period,
        )
        rate = f"{seen.alarms * each:,.2f}" if seen.alarms else f"under {each:,.2f}"
        rate += " false alarms a week"
    return (
        f"{rate}, and {seen.in_alarm / seen.rows:.1%} of the time in alarm. A model of the earlier"
        f" history raised {alarms} in the last {tried}, with no retraining and nothing set aside"
    )


def _found_modes(model: "Model") -> Iterator[str]:
    """When each mode ran that no label names.

    A long fault looks like another way of running, and only a person can tell which it was.
    """
    labels = [mode.label for mode in model.modes]
    found = [mode for mode in model.modes if labels.count(mode.label) > 1]
    for mode in found:
        if mode.span:
            first, last = mode.span
            when = f"{format_time(first)}/{format_time(last + (model.period or 0))}"
            yield f"Mode {mode.id:<7}{when}, from its first row to its last"
    if found:
        timed = "--exclude START/END" if model.period else "its rows deleted"
        yield (
            "Check       These modes were found in the data and now count as normal. If one was a"
            f" fault, train again with {'--exclude-batch ID' if model.batch else timed};"
            " `offnorm score` on these files gives each row's mode."
        )
