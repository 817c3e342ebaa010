"""`score`."""

from typing import TYPE_CHECKING

from offnorm.agent.cli.file_options import Files, ModelFile, Resample, reads_files
from offnorm.agent.cli.output import results

if TYPE_CHECKING:
    from offnorm.agent.tables.feed import Reading


@reads_files
def score(reading: "Reading", model: ModelFile, files: Files, resample: Resample = False) -> None:
    """Score files with a model, and print CSV: one row per input row."""
    from offnorm.agent.model_file import read_model
    from offnorm.agent.tables.scoring import write_scores

    with results() as out:
        write_scores(out, read_model(model), files, reading, resample)
