"""`offnorm demo`."""

from pathlib import Path
from typing import Annotated

import typer

from offnorm.agent.errors import InputError, near_miss


def demo(
    plant: Annotated[
        str | None, typer.Argument(metavar="[te|penicillin]", help="Both, if none is named.")
    ] = None,
    data_dir: Annotated[
        Path, typer.Option(metavar="DIR", help="For plant.toml, the models and the database.")
    ] = Path("demo-data"),
    seconds: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Stop once the plants have run for this long."),
    ] = None,
) -> None:
    """See it work: simulated plants on real OPC UA servers, and the agent catching their faults."""
    from offnorm.agent.cli.rig.demo import run_demo
    from offnorm.agent.cli.rig.demo_folder import DemoFolder
    from offnorm.agent.cli.rig.process import run_until_stopped
    from offnorm.sim.demo_stories import STORIES

    if plant is not None and plant not in STORIES:
        raise InputError(f"the demo has no plant {plant!r}{near_miss(plant, STORIES)}")
    run_until_stopped(run_demo([plant] if plant else list(STORIES), DemoFolder(data_dir), seconds))
