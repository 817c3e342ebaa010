"""`sim fault`, `sim mode` and `sim instrument`: breaking a running simulator on purpose."""

from typing import Annotated

import typer

from offnorm.agent.cli.file_options import option
from offnorm.agent.errors import InputError, OperationError

PORT, HOST = 4840, "127.0.0.1"

Port = Annotated[int, option("N", f"The simulator's port. Default: {PORT}.", min=0, max=65535)]
Host = Annotated[str, option("ADDRESS", f"The simulator's address. Default: {HOST}.")]
Clear = Annotated[bool, typer.Option("--clear", help="Undo it.")]
Number = Annotated[
    int, typer.Argument(metavar="N", min=0, max=1000, help="See `offnorm sim list`.")
]


def fault(
    number: Number,
    clear: Clear = False,
    port: Port = PORT,
    host: Host = HOST,
) -> None:
    """Start or clear a process fault in a running simulator."""
    _call(host, port, "ClearFault" if clear else "StartFault", number)
    print(f"fault {number} {'cleared' if clear else 'started'}")


def mode(
    number: Number,
    port: Port = PORT,
    host: Host = HOST,
) -> None:
    """Change the mode of a running simulator."""
    _call(host, port, "ChangeMode", number)
    print(f"changing to mode {number}")


def instrument(
    tag: Annotated[str, typer.Argument(metavar="TAG", help="As `offnorm browse` names it.")],
    kind: Annotated[
        str | None, typer.Argument(metavar="[KIND]", help="bias, drift, freeze, noise or bad.")
    ] = None,
    size: Annotated[
        float, option("X", "The bias, the drift per hour or the noise's sigma, in the tag's unit.")
    ] = 0.0,
    clear: Clear = False,
    port: Port = PORT,
    host: Host = HOST,
) -> None:
    """Make a tag of a running simulator misread, or repair it."""
    if clear == (kind is not None):
        raise InputError("give either a kind (bias, drift, freeze, noise or bad) or --clear")
    if clear:
        _call(host, port, "ClearInstrumentFault", tag)
    else:
        _call(host, port, "StartInstrumentFault", tag, kind, size)
    print(f"{tag}: {kind or 'repaired'}")


def _call(host: str, port: int, method: str, *arguments: object) -> None:
    from offnorm.agent.cli.rig.process import run_until_stopped
    from offnorm.sim.server.methods import call
    from offnorm.sim.server.server import endpoint

    async def call_it() -> bool:
        await call(endpoint(host, port), method, *arguments)
        return True

    if not run_until_stopped(call_it()):
        raise OperationError("interrupted before the simulator answered")
