"""`offnorm sim ...`: serving, exporting and listing simulated plants, and replaying files."""

import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from offnorm.agent.cli import sim_control
from offnorm.agent.cli.file_options import dialect_options, option
from offnorm.agent.cli.output import Progress
from offnorm.agent.cli.scenario import run_scenario
from offnorm.agent.cli.shared_options import with_options
from offnorm.agent.cli.sim_control import HOST, PORT
from offnorm.agent.errors import InputError
from offnorm.agent.tables.dialect import Dialect
from offnorm.agent.times import format_duration, parse_duration, parse_time, wall_clock
from offnorm.sim.settings import Setup
from offnorm.sim.table import PLANTS, create_plant, plant_class

if TYPE_CHECKING:
    from offnorm.sim.plant import Row
    from offnorm.sim.player import Player

_NAMES = ", ".join(PLANTS)


def _setup(
    seed: Annotated[int, option("N", "The same seed gives the same rows.", min=0)] = Setup.seed,
    mode: Annotated[int | None, option("N", "Start the plant in this mode.")] = None,
    uneven: Annotated[bool, typer.Option("--uneven", help="Batches differ in length.")] = False,
    severity: Annotated[
        float, option("X", "Multiplies the size of faults.", min=0, max=10)
    ] = Setup.severity,
    rho: Annotated[
        float, option("X", f"How differently batches wander. Default: {Setup.rho}.", min=0, max=1)
    ] = Setup.rho,
) -> Setup:
    return Setup(seed, mode, uneven, severity, rho)


def serve(
    what: Annotated[
        str, typer.Argument(metavar="PLANT|FILE", help=f"{_NAMES}, a data file or a scenario.toml.")
    ],
    setup: Setup,
    dialect: Dialect,
    port: Annotated[
        int, option("N", f"0 takes any free port. Default: {PORT}.", min=0, max=65535)
    ] = PORT,
    speed: Annotated[
        str, option("X|max", "Plant seconds per second, or as fast as clients go. Default: 1.")
    ] = "1",
    host: Annotated[
        str, option("ADDRESS", f"Whoever can connect here can start faults. Default: {HOST}.")
    ] = HOST,
    history: Annotated[
        str | None, option("DURATION", "Start with this much in the history, such as 7d.")
    ] = None,
    batch_column: Annotated[
        str | None, option("COLUMN", "A file's batch id, unless its name is like batch_id.")
    ] = None,
    period: Annotated[
        str | None, option("DURATION", "Between the rows of a file with no times. Default: 1s.")
    ] = None,
) -> None:
    """Serve a plant, a file or a scenario until Ctrl-C."""
    from offnorm.agent.cli.rig.process import run_until_stopped
    from offnorm.sim.feeds import Feed, PlantFeed
    from offnorm.sim.player import Player

    pace, past = _speed(speed), parse_duration(history) if history else 0
    for_files = batch_column or period or dialect != Dialect()
    feed: Feed
    if what in PLANTS:
        if for_files:
            raise InputError("the options for columns, times and formats are for files, not plants")
        if history:
            print(f"simulating {history} of history first", file=sys.stderr)
        feed = PlantFeed(what, create_plant(what, setup), wall_clock() - past)
        player = Player(feed, pace, hold=math.isinf(pace), history=past, seed=setup.seed)
    elif not Path(what).exists():
        raise InputError(f"{what} is neither a file nor a plant ({_NAMES})")
    elif what.lower().endswith(".toml"):
        from offnorm.agent.cli.rig.scenario_file import load_scenario, scenario_player

        if setup != Setup() or history or for_files:
            raise InputError("a scenario takes only --port, --host and --speed")
        scenario = load_scenario(Path(what))
        player, _ = scenario_player(Path(what), scenario, scenario.open_feed(), {}, pace)
    elif setup != Setup(setup.seed):
        raise InputError("--mode, --uneven, --severity and --rho are for plants, not for files")
    else:
        from offnorm.agent.cli.rig.file_feed import file_feed

        spacing = parse_duration(period) if period else None
        feed = file_feed(Path(what), dialect, batch_column, spacing)
        player = Player(feed, pace, hold=True, history=past, seed=setup.seed)
    run_until_stopped(_serve(player, host, port), narrate=True)


async def _serve(player: "Player", host: str, port: int) -> None:
    import asyncio

    from offnorm.sim.server.nodes import node_id

    async with player.serving(port, host) as url:
        feed = player.feed
        names = [tag.name for tag in feed.tags] + list(feed.labels)
        print(f"serving {feed.name} at {url}", flush=True)
        print(f"{len(names)} tags, such as {node_id(names[0])}; Ctrl-C stops", file=sys.stderr)
        await asyncio.Event().wait()


def _speed(text: str) -> float:
    try:
        speed = math.inf if text == "max" else float(text)
    except ValueError:
        speed = math.nan
    if not speed >= 1e-3:
        raise InputError(f'--speed {text}: give plant seconds per second, from 0.001, or "max"')
    return speed if speed < 1e15 else math.inf


def export(
    plant: Annotated[str, typer.Argument(metavar="PLANT", help=f"One of {_NAMES}.")],
    out: Annotated[Path, option("FILE", "The CSV file to write.")],
    setup: Setup,
    fault: Annotated[
        int | None, option("N", "Start this fault at the row that `offnorm sim list` gives.")
    ] = None,
    batches: Annotated[
        int | None, option("N", "How many, of a batch plant. Default: 36.", min=1, max=10_000)
    ] = None,
    rows: Annotated[
        int | None, option("N", "How many, of a continuous plant.", min=1, max=1_000_000)
    ] = None,
    labels: Annotated[
        bool,
        typer.Option("--labels", help="Add the plant's step or mode as a column."),
    ] = False,
    start: Annotated[
        str, typer.Option(metavar="TIME", help="The first row's time.")
    ] = "2026-01-01T00:00:00Z",
) -> None:
    """Write a run of a simulated plant as a CSV file."""
    from offnorm.sim.export import benchmark_rows, write_csv

    simulated, progress = create_plant(plant, setup), Progress()
    run, expected = benchmark_rows(simulated, fault, batches, rows)

    def shown() -> Iterator["Row"]:
        for done, row in enumerate(run):
            progress.show("simulating", min(done / expected, 1))
            yield row

    try:
        count, trip = write_csv(out, simulated, shown(), parse_time(start), labels)
    finally:
        progress.clear()
    if trip:
        print(f"the plant tripped, so the run ends early: {trip}", file=sys.stderr)
    print(f"wrote {count:,} rows of {len(simulated.tags)} tags to {out}")


def list_plants() -> None:
    """List the plants, with their options, faults and modes."""
    for name in PLANTS:
        plant = plant_class(name)
        print(f"{name}: {len(plant.tags)} tags, a row every {format_duration(plant.period)}")
        print(f"  takes {', '.join(f'--{each}' for each in ('seed', *plant.settings))}")
        print(f"  an export's fault begins at row {plant.normal_rows + 1} of {plant.run_rows}")
        for kind, choices in (("fault", plant.faults), ("mode", plant.modes)):
            for number, description in choices.items():
                print(f"  {kind:5} {number:2}  {description}")


app = typer.Typer(
    name="sim",
    help="Serve a simulated plant or a file over OPC UA, and break it on purpose.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
app.command("list")(list_plants)
app.command()(with_options(dialect_options, "dialect", with_options(_setup, "setup", serve)))
app.command()(with_options(_setup, "setup", export))
app.command("test")(run_scenario)
for command in (sim_control.fault, sim_control.mode, sim_control.instrument):
    app.command()(command)
