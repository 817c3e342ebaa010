"""`offnorm sim test`."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from offnorm.agent.cli.common import AsJson, ConfigFile, print_json
from offnorm.agent.errors import InputError, OperationError


def run_scenario(
    config_file: ConfigFile,
    scenario: Annotated[Path, typer.Argument(metavar="SCENARIO", help="What happens when.")],
    keep: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Keep the run's configuration, log and data here."),
    ] = None,
    json: AsJson = False,
) -> None:
    """Run a scenario against a configuration's agent. Exit status 1: an expectation failed."""
    from offnorm.agent.cli.rig.process import run_until_stopped
    from offnorm.agent.cli.rig.trial import run_trial
    from offnorm.agent.cli.rig.verdict_report import as_json, print_report

    if keep is not None:
        if keep.exists() and (not keep.is_dir() or any(keep.iterdir())):
            raise InputError(f"{keep} is in use; --keep needs a new or empty folder")
        keep.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix="offnorm-test-") as scratch:
        folder = (keep or Path(scratch)).absolute()
        result = run_until_stopped(run_trial(config_file, scenario, folder))
    if result is None:
        raise OperationError("stopped before the scenario was over")
    if json:
        print_json(as_json(*result))
    else:
        print_report(*result)
    if failures := result[0].failures:
        raise OperationError(f"the scenario failed: {'; '.join(failures)}")
