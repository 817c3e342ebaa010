"""Live control: the methods of the server's Control object, and the client that calls them."""

import logging
from collections.abc import Callable
from typing import Any

from asyncua import Client, ua

from offnorm.sim.errors import SimError
from offnorm.sim.server.nodes import NAMESPACE
from offnorm.sim.server.server import PlantServer

log = logging.getLogger(__name__)

_NUMBER = {"number": ua.VariantType.Int32}
_TAG = {"tag": ua.VariantType.String}
METHODS: dict[str, tuple[str, dict[str, ua.VariantType]]] = {
    "StartFault": ("start_fault", _NUMBER),
    "ClearFault": ("clear_fault", _NUMBER),
    "ChangeMode": ("change_mode", _NUMBER),
    "StartInstrumentFault": (
        "start_instrument_fault",
        _TAG | {"kind": ua.VariantType.String, "size": ua.VariantType.Double},
    ),
    "ClearInstrumentFault": ("clear_instrument_fault", _TAG),
}
"""Each method's browse name, what it calls on the player, and its arguments."""

_CONTROL = 1  # the Control object's numeric id; its methods follow


async def add_methods(server: PlantServer, player: object) -> None:
    index = server.namespace
    control = await server.opcua.nodes.objects.add_object(
        ua.NodeId(_CONTROL, index), ua.QualifiedName("Control", index)
    )
    for name, (attribute, arguments) in METHODS.items():
        await control.add_method(
            _method_id(name, index),
            ua.QualifiedName(name, index),
            _handler(name, getattr(player, attribute)),
            [_argument(*argument) for argument in arguments.items()],
            [_argument("refusal", ua.VariantType.String)],
        )


async def call(url: str, name: str, *values: object) -> None:
    """Call a method of the simulator at `url`. Any other server is left untouched."""
    kinds = METHODS[name][1].values()
    arguments = [ua.Variant(value, kind) for value, kind in zip(values, kinds, strict=True)]
    try:
        async with Client(url, timeout=30, watchdog_intervall=30) as client:
            namespaces = await client.get_namespace_array()
            if NAMESPACE not in namespaces:
                raise SimError(f"{url} is not offnorm's simulator; give the simulator's --port")
            index = namespaces.index(NAMESPACE)
            request = ua.CallMethodRequest(
                ua.NodeId(_CONTROL, index), _method_id(name, index), arguments
            )
            (result,) = await client.uaclient.call([request])
    except (OSError, ua.UaError):
        raise SimError(
            f"no simulator answers at {url}; start `offnorm sim serve`, or give its --port"
        ) from None
    if not result.StatusCode.is_good():
        outputs = result.OutputArguments
        raise SimError(outputs[0].Value if outputs else f"{name}: {result.StatusCode.name}")


def _method_id(name: str, index: int) -> ua.NodeId:
    return ua.NodeId(_CONTROL + 1 + list(METHODS).index(name), index)


def _argument(name: str, kind: ua.VariantType) -> ua.Argument:
    return ua.Argument(Name=name, DataType=ua.NodeId(kind.value), ValueRank=ua.ValueRank.Scalar)


def _handler(name: str, act: Callable[..., None]) -> Callable[..., Any]:
    # A coroutine, or asyncua would run it in a thread beside the plant.
    async def handle(_parent: ua.NodeId, *arguments: ua.Variant) -> ua.CallMethodResult:
        values = [argument.Value for argument in arguments]
        status, refusal = ua.StatusCodes.Good, ""
        try:
            if not all(isinstance(value, str | int | float) for value in values):
                raise SimError("each argument must be one value")  # asyncua lets null and arrays by
            act(*values)
            log.info("%s(%s)", name, ", ".join(map(repr, values)))
        except SimError as error:
            status, refusal = ua.StatusCodes.BadInvalidArgument, str(error)
        return ua.CallMethodResult(ua.StatusCode(status), OutputArguments=[ua.Variant(refusal)])

    return handle
