"""The agent's own OPC UA server: each unit's state and scores, for a SCADA or historian to read."""

import asyncio
import socket
from collections.abc import Iterable
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from asyncua import Server, ua

# Server.init() would import this on the event loop, and it is the library's largest module.
from asyncua.server.standard_address_space import standard_address_space  # noqa: F401

from offnorm.agent.config.outputs import OpcuaOutput
from offnorm.agent.errors import OperationError
from offnorm.agent.outputs.network import describe
from offnorm.agent.outputs.opcua_access import Gate, GuardedServer
from offnorm.agent.outputs.opcua_variables import Variable, variables
from offnorm.agent.outputs.output import Output
from offnorm.agent.security.certificates import Pki
from offnorm.agent.times import SECOND

NAMESPACE = "urn:offnorm:output"
_POLICIES = ("Aes256Sha256RsaPss", "Aes128Sha256RsaOaep", "Basic256Sha256")
_ENCRYPTED = [f"{policy}_SignAndEncrypt" for policy in _POLICIES]
_SIGNED = [*_ENCRYPTED, *(f"{policy}_Sign" for policy in _POLICIES)]
_OFFERS = {"encrypt": _ENCRYPTED, "sign": _SIGNED, "none": [*_SIGNED, "NoSecurity"]}
_VARIABLES_A_TURN = 25


async def run(output: Output, settings: OpcuaOutput) -> None:
    # Before the server is built, which is too dear to repeat at every retry.
    await asyncio.to_thread(_require_free, settings)
    server = await _build(output, settings)
    space = _Space(server, await server.register_namespace(NAMESPACE))
    beat = 0
    await space.show(variables(output.status(), beat))
    try:
        await server.start()
        while True:
            await asyncio.sleep(settings.interval / SECOND)
            status = output.status()
            beat = (beat + status.running) % 2**31
            await space.show(variables(status, beat))
    finally:
        await server.stop()


def _require_free(settings: OpcuaOutput) -> None:
    family = socket.AF_INET6 if ":" in settings.address.host else socket.AF_INET
    try:
        socket.create_server(settings.address, family=family).close()
    except OSError as error:
        raise OperationError(f"cannot listen on {settings.listen} ({describe(error)})") from None


async def _build(output: Output, settings: OpcuaOutput) -> Server:
    pki = Pki(output.agent.config.data_dir)
    identity = await asyncio.to_thread(pki.identity)
    offers = [ua.SecurityPolicyType[name] for name in _OFFERS[settings.security]]
    server = GuardedServer(Gate(output, pki, open_to_all=settings.security == "none"), offers)
    server.name = f"offnorm@{output.box}"
    server.product_uri = "urn:offnorm"
    server.iserver.certificate, server.iserver.private_key = identity.certificate, identity.key
    server.set_endpoint(f"opc.tcp://{settings.listen}")
    await server.init()
    await server.set_application_uri(identity.uri)
    release = await asyncio.to_thread(version, "offnorm")
    await server.set_build_info("urn:offnorm", "offnorm", "offnorm", release, "", datetime.now(UTC))
    return server


class _Space:
    """A variable is made when it is first shown. One that is no longer shown stays, as Bad."""

    def __init__(self, server: Server, namespace: int) -> None:
        self._server = server
        self._namespace = namespace
        self._folders: set[tuple[str, ...]] = set()
        self._shown: dict[tuple[str, ...], Variable] = {}

    async def show(self, wanted: Iterable[Variable]) -> None:
        current = {variable.path: variable for variable in wanted}
        for path in self._shown.keys() - current.keys():
            current[path] = self._shown[path]._replace(value=None, time=None, bad="BadNoData")
        changed = [each for path, each in current.items() if _differs(each, self._shown.get(path))]
        now = datetime.now(UTC)
        for count, variable in enumerate(changed, 1):
            if variable.path not in self._shown:
                await self._add(variable)
            await self._write(variable, now)
            self._shown[variable.path] = variable
            if count % _VARIABLES_A_TURN == 0:
                await asyncio.sleep(0)  # asyncua's calls never give way by themselves

    def _id(self, path: tuple[str, ...]) -> ua.NodeId:
        return ua.NodeId("/".join(path) or "offnorm", self._namespace)

    async def _write(self, variable: Variable, now: datetime) -> None:
        if variable.value is None:
            value, status = ua.Variant(), getattr(ua.StatusCodes, variable.bad)
        else:
            value, status = ua.Variant(variable.value, _type(variable)), ua.StatusCodes.Good
        stamped = ua.DataValue(
            value, ua.StatusCode(status), SourceTimestamp=variable.time or now, ServerTimestamp=now
        )
        await self._server.write_attribute_value(self._id(variable.path), stamped)

    async def _add(self, variable: Variable) -> None:
        array = variable.type.endswith("[]")
        attributes = ua.VariableAttributes(
            Description=ua.LocalizedText(variable.description),
            DataType=ua.NodeId(_type(variable).value),
            ValueRank=ua.ValueRank.OneDimension if array else ua.ValueRank.Scalar,
            ArrayDimensions=[0] if array else None,
            AccessLevel=ua.AccessLevel.CurrentRead.mask,
            UserAccessLevel=ua.AccessLevel.CurrentRead.mask,
        )
        kind = ua.NodeClass.Variable, ua.ObjectIds.BaseDataVariableType
        await self._add_node(variable.path, *kind, attributes)

    async def _add_node(
        self, path: tuple[str, ...], kind: ua.NodeClass, definition: int, attributes: Any
    ) -> None:
        if path and path[:-1] not in self._folders:
            folder = ua.NodeClass.Object, ua.ObjectIds.FolderType
            await self._add_node(path[:-1], *folder, ua.ObjectAttributes())
            self._folders.add(path[:-1])
        name = path[-1] if path else "offnorm"
        attributes.DisplayName = ua.LocalizedText(name)
        item = ua.AddNodesItem(
            ParentNodeId=self._id(path[:-1]) if path else ua.NodeId(ua.ObjectIds.ObjectsFolder),
            ReferenceTypeId=ua.NodeId(ua.ObjectIds.Organizes),
            RequestedNewNodeId=self._id(path),
            BrowseName=ua.QualifiedName(name, self._namespace),
            NodeClass=kind,
            NodeAttributes=attributes,
            TypeDefinition=ua.NodeId(definition),
        )
        (result,) = await self._server.iserver.isession.add_nodes([item])
        result.StatusCode.check()


def _differs(variable: Variable, shown: Variable | None) -> bool:
    """A value that stays the same keeps its time stamp, as OPC UA has it."""
    return shown is None or (variable.value, variable.bad) != (shown.value, shown.bad)


def _type(variable: Variable) -> ua.VariantType:
    return ua.VariantType[variable.type.removesuffix("[]")]
