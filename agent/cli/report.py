"""`report`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from offnorm.agent.cli.file_options import Files, ModelFile, Resample, reads_files
from offnorm.agent.cli.output import check_output
from offnorm.agent.errors import InputError
from offnorm.agent.text import printable

if TYPE_CHECKING:
    from offnorm.agent.tables.feed import Reading

_MOST_FILES = 200


@reads_files
def report(
    reading: "Reading",
    model: ModelFile,
    files: Files,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The page to write.")] = Path(
        "report.html"
    ),
    resample: Resample = False,
) -> Callable[[], None]:
    """Score files with a model, and write one HTML file with the charts and the alarms."""
    from offnorm.agent.model_file import read_model
    from offnorm.agent.tables.scoring import open_feed
    from offnorm.agent.web.file_report import report_file
    from offnorm.agent.web.report import report_page

    check_output(out, (".html", ".htm"), files)
    if len(files) > _MOST_FILES:
        raise InputError(f"a report holds up to {_MOST_FILES} files; make several")
    fitted = read_model(model)
    reports = [report_file(fitted, open_feed(fitted, path, reading, resample)) for path in files]
    out.write_text(report_page(model.name, fitted, reports), encoding="utf-8")
    rows, alarms = sum(each.rows for each in reports), sum(each.alarm_count for each in reports)
    counted = f"{rows:,} rows, {alarms:,} alarm{'' if alarms == 1 else 's'}"
    if changes := sum(len(each.changes) for each in reports):
        counted += f", {changes:,} change{'' if changes == 1 else 's'}"
    return lambda: print(printable(f"{out}: {counted}"))
