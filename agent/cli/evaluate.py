"""`evaluate`."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from offnorm.agent.cli.backtest import print_catches
from offnorm.agent.cli.common import AsJson, print_json, print_table
from offnorm.agent.cli.file_options import Events, Files, ModelFile, Resample, option, reads_files
from offnorm.agent.errors import InputError
from offnorm.agent.times import SECOND, describe_duration

if TYPE_CHECKING:
    from offnorm.agent.tables.catches import Catch
    from offnorm.agent.tables.feed import Reading


@reads_files
def evaluate(
    reading: "Reading",
    model: ModelFile,
    files: Files,
    label_column: Annotated[str | None, option("COLUMN", "0 on normal rows, else a fault.")] = None,
    fault_row: Annotated[
        int | None,
        option("N", "The first faulty row of each file, or each batch.", min=1),
    ] = None,
    fault: Annotated[
        list[str] | None, option("START/END", "A stretch of time with a fault. Repeatable.")
    ] = None,
    events: Events = None,
    normal: Annotated[
        list[Path] | None, option("FILE", "Another file, with no fault. Repeatable.")
    ] = None,
    since: Annotated[str | None, option("TIME", "Count rows from this time on.")] = None,
    until: Annotated[str | None, option("TIME", "Count rows before this time.")] = None,
    skip_rows: Annotated[int, option("N", "Do not count each file's first rows.", min=0)] = 0,
    resample: Resample = False,
    as_json: AsJson = False,
) -> Callable[[], None]:
    """Measure a model on files whose faults are known. Rows not marked faulty are normal."""
    from offnorm.agent.model_file import read_model
    from offnorm.agent.tables.catches import Catches
    from offnorm.agent.tables.evaluation import evaluate_file, figures
    from offnorm.agent.tables.faults import read_faults, require_within
    from offnorm.agent.tables.times.spans import Span
    from offnorm.agent.tables.truth import Truth

    zone = reading.dialect.timezone
    counted = Span.between(since, until, zone)
    known = read_faults(events, reading.dialect) if events else []
    faults = [Span.parse(text, zone) for text in fault or ()]
    faults += [Span(each.start, each.end) for each in known]
    catches = Catches([each for each in known if counted.overlaps(each.start, each.end)])
    marked = Truth(label_column, fault_row, faults, counted, skip_rows)
    truths = dict.fromkeys(files, marked)
    truths |= dict.fromkeys(normal or (), Truth(counted=counted, skip_rows=skip_rows))
    loaded = read_model(model)
    tallies = [
        evaluate_file(loaded, path, t, reading, resample, catches if known and t.faults else None)
        for path, t in truths.items()
    ]
    if spans := [tally.span for tally in tallies if tally.span]:
        require_within(known, min(first for first, _ in spans), max(last for _, last in spans))
    if (fault_row or fault) and not any(tally.faulty_rows for tally in tallies):
        raise InputError("no counted row lies in the fault; see --fault-row and --fault")
    each = [{"file": t.file, **figures([t], loaded.period), "top_tag": t.top_tag} for t in tallies]
    result = {**figures(tallies, loaded.period), "files": each}
    if known:
        result["events"] = [each.model_dump(mode="json") for each in catches.found]
    return lambda: print_json(result) if as_json else _print(result, catches.found)


def _print(result: dict[str, Any], catches: Sequence["Catch"]) -> None:
    if catches:
        print_catches(catches)
        print()
    heads = ["file", "detected", "false", "false alarms", "a day", "faults alarmed", "delay"]
    rows = result["files"] + ([result | {"file": "all"}] if len(result["files"]) > 1 else [])
    print_table([*heads, "not scored", "top tag"], map(_cells, rows))
    if result["normal_batches"]:
        alarmed = result["normal_batches_alarmed"]
        print(f"{len(alarmed)} of {result['normal_batches']} normal batches alarmed")


def _cells(found: dict[str, Any]) -> list[object]:
    def shown(key: str, form: str) -> str | None:
        return None if found[key] is None else form.format(found[key])

    seconds = found["delay_seconds"]
    return [
        found["file"],
        shown("detection_rate", "{:.1%}"),
        shown("false_rate", "{:.2%}"),
        found["false_alarms"],
        shown("false_alarms_per_day", "{:.2f}"),
        f"{found['faults_alarmed']} of {found['faults']}" if found["faults"] else None,
        describe_duration(round(seconds * SECOND)) if seconds else shown("delay_rows", "{:g} rows"),
        found["unscored_rows"],
        found.get("top_tag"),
    ]
