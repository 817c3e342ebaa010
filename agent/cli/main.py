"""The `offnorm` command: the table of commands, and the one place that turns errors into lines."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from offnorm.agent.cli import (
    alarms,
    backtest,
    backup,
    browse,
    changes,
    check,
    demo,
    evaluate,
    export,
    init,
    login,
    models,
    operate,
    report,
    run,
    score,
    sim,
    status,
    teach,
    train,
    trust,
)
from offnorm.agent.errors import InputError, OperationError
from offnorm.models.errors import ModelError
from offnorm.sim.errors import SimError

COMMANDS: dict[str, list[Callable[..., None] | typer.Typer]] = {
    "Try it": [demo.demo, sim.app],
    "Set up": [browse.browse, init.init, trust.trust, check.check, login.login],
    "Run": [run.run, run.reload, backup.backup, backup.restore],
    "Look": [
        status.status,
        alarms.alarms,
        changes.changes,
        alarms.alarm_report,
        alarms.journal,
        export.export,
    ],
    "Handle alarms": [
        operate.ack,
        operate.shelve,
        operate.unshelve,
        operate.comment,
        operate.verdict,
        operate.out_of_service,
        operate.in_service,
        operate.test_alarm,
    ],
    "Handle changes": [changes.accept, changes.change_fault, changes.accept_unwatched],
    "Teach": [
        models.app,
        teach.retrain,
        teach.mark,
        teach.relearn,
        teach.rebaseline,
        teach.retire_mode,
        teach.cancel,
    ],
    "Work on files": [
        backtest.backtest,
        train.train,
        score.score,
        evaluate.evaluate,
        report.report,
    ],
}


class _UnderHeadings(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for heading in COMMANDS:
            rows = [
                (name, command.get_short_help_str(limit=200))
                for name, command in self.commands.items()
                if getattr(command, "rich_help_panel", None) == heading
            ]
            with formatter.section(heading):
                formatter.write_dl(rows)


app = typer.Typer(
    cls=_UnderHeadings,
    help="Watch a plant through OPC UA, and say when a unit has left normal.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for heading, commands in COMMANDS.items():
    for command in commands:
        if isinstance(command, typer.Typer):
            app.add_typer(command, rich_help_panel=heading)
        else:
            app.command(rich_help_panel=heading)(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"offnorm {version('offnorm')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def _usage_line(error: typer.TyperException) -> str:
    """One line in place of Typer's four. A group without a command shows its help."""
    message, context = error.format_message(), getattr(error, "ctx", None)
    if message.startswith("Usage:"):
        return message
    way_out = f" See `{context.command_path} --help`." if context else ""
    return f"offnorm: {' '.join(message.split())}{way_out}"


def main() -> None:
    # Our matrices are small: more BLAS threads only burn the cores of a small box.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Python would otherwise collect all that was imported as it exits, for up to 0.3 s.
    atexit.register(gc.freeze)
    # A tag such as "T °C" must not stop a command whose terminal knows only ASCII.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        sys.exit(app(prog_name="offnorm", standalone_mode=False))
    except typer.TyperException as error:
        print(_usage_line(error), file=sys.stderr)
        sys.exit(error.exit_code)
    except typer.Abort:
        sys.exit("offnorm: cancelled")
    except (InputError, ModelError, SimError) as error:
        print(f"offnorm: {error}", file=sys.stderr)
        sys.exit(2)
    except (OperationError, OSError) as error:
        print(f"offnorm: {error}", file=sys.stderr)
        sys.exit(1)
