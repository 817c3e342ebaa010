"""Asking a server about many nodes, within its limits."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from datetime import datetime
from typing import Any, TypeVar, cast

from asyncua import ua
from asyncua.common.utils import Buffer
from asyncua.ua.ua_binary import struct_from_binary

from offnorm.agent.config.source import SourceConfig
from offnorm.agent.security.certificates import Pki
from offnorm.agent.source.binary import Reader
from offnorm.agent.source.connection import Connection
from offnorm.agent.source.errors import (
    DamagedMessage,
    SourceError,
    explain,
    status_name,
)
from offnorm.agent.source.ticket import Ticket
from offnorm.agent.source.values import Values, decode_values
from offnorm.agent.times import from_datetime

T = TypeVar("T")

_MAX_NODES = 500  # in one call, whatever the server allows
_LIMITS = {
    ua.ReadRequest: "MaxNodesPerRead",
    ua.BrowseRequest: "MaxNodesPerBrowse",
    ua.HistoryReadRequest: "MaxNodesPerHistoryReadData",
    ua.TranslateBrowsePathsToNodeIdsRequest: "MaxNodesPerTranslateBrowsePathsToNodeIds",
    ua.CreateMonitoredItemsRequest: "MaxMonitoredItemsPerCall",
    ua.DeleteMonitoredItemsRequest: "MaxMonitoredItemsPerCall",
}
_TOO_MUCH = ("BadTooManyOperations", "BadRequestTooLarge", "BadResponseTooLarge")


def standard_node(name: str) -> ua.NodeId:
    return ua.NodeId(getattr(ua.ObjectIds, name))


class Session(Connection):
    def __init__(self, config: SourceConfig, pki: Pki, ticket: Ticket | None = None) -> None:
        super().__init__(config, pki, ticket)
        self._limits = dict.fromkeys(_LIMITS, _MAX_NODES)
        self.started: int | None = None  # when the server did

    async def open(self) -> None:
        await super().open()
        await self._read_limits()
        self.started = await self._read_start()

    async def resume(self) -> None:
        await super().resume()
        # Where tokens merely count up, ours is another client's after a restart.
        if await self._read_start() != self.started:
            self._created = False  # and not ours to close
            raise SourceError("the server has restarted")

    async def call(self, request: Any, response: type[T]) -> T:
        return _decode(response, await self.request(request))

    async def in_batches(
        self, request: Any, field: str, nodes: Sequence[T]
    ) -> AsyncIterator[tuple[Sequence[T], bytes]]:
        """Send `request` with as many of `nodes` at a time in its `field` as the server takes."""
        kind, done = type(request), 0
        size = self._limits[kind]
        while batch := nodes[done : done + size]:
            setattr(request.Parameters, field, list(batch))
            try:
                data = await self.request(request)
            except ua.UaStatusCodeError as error:
                status, size = status_name(error.code), len(batch) // 2
                if size and status in _TOO_MUCH:
                    self._limits[kind] = size  # a limit that it did not declare
                elif not size or status != "BadTooManyMonitoredItems":  # else fewer may fit
                    raise
                continue
            done += len(batch)
            yield batch, data

    async def call_each(
        self, request: Any, field: str, nodes: Sequence[Any], response: type[Any]
    ) -> list[Any]:
        """One result for each of `nodes`."""
        return [
            result
            async for batch, data in self.in_batches(request, field, nodes)
            for result in results(response, data, len(batch))
        ]

    async def read(
        self, nodes: Sequence[ua.NodeId], attribute: ua.AttributeIds = ua.AttributeIds.Value
    ) -> list[Any]:
        """Each node's attribute, or None where it has none."""
        found = await self.call_each(*_read(nodes, attribute), ua.ReadResponse)
        return [
            result.Value.Value
            if result.Value and (result.StatusCode is None or result.StatusCode.is_good())
            else None
            for result in found
        ]

    async def read_values(self, nodes: Sequence[ua.NodeId]) -> Values:
        """One for each node, in order."""
        blocks = []
        async for batch, data in self.in_batches(*_read(nodes, ua.AttributeIds.Value)):
            reader = Reader(data)
            reader.response_header()
            blocks.append(decode_values(reader, with_handles=False))
            expect_results(len(blocks[-1].item), len(batch))
        return Values.join(blocks)

    async def namespaces(self) -> list[str]:
        (uris,) = await self.read([standard_node("Server_NamespaceArray")])
        if not isinstance(uris, list):
            raise SourceError("the server does not list its namespaces; it may still be starting")
        return uris

    async def _read_start(self) -> int | None:
        (started,) = await self.read([standard_node("Server_ServerStatus_StartTime")])
        return from_datetime(started) if isinstance(started, datetime) else None

    async def _read_limits(self) -> None:
        prefix = "Server_ServerCapabilities_OperationLimits_"
        limits = await self.read([standard_node(prefix + name) for name in _LIMITS.values()])
        for kind, limit in zip(_LIMITS, limits, strict=True):
            if isinstance(limit, int) and limit > 0:
                self._limits[kind] = min(limit, self._limits[kind])


@asynccontextmanager
async def connected(config: SourceConfig, pki: Pki) -> AsyncIterator[Session]:
    """A session for one command, with whatever goes wrong as one line."""
    session = Session(config, pki)
    try:
        await session.open()
        yield session
    except (OSError, ua.UaError) as error:
        raise SourceError(
            f"{config.url}: {explain(error)}; check the address, and that the server is running"
        ) from None
    finally:
        await session.close()


def results(response: type[Any], data: bytes, asked: int) -> list[Any]:
    found = _decode(response, data).Results or []
    expect_results(len(found), asked)
    return found


def expect_results(found: int, asked: int) -> None:
    if found != asked:
        raise DamagedMessage(f"the server gave {found} results for {asked} nodes")


def _decode(response: type[T], data: bytes) -> T:
    try:
        return cast(T, struct_from_binary(response, Buffer(data)))
    except Exception as error:  # the library raises whatever its parts do
        raise DamagedMessage(f"the server sent a damaged {response.__name__}") from error


def _read(
    nodes: Sequence[ua.NodeId], attribute: ua.AttributeIds
) -> tuple[ua.ReadRequest, str, list[ua.ReadValueId]]:
    request = ua.ReadRequest()
    request.Parameters.TimestampsToReturn = ua.TimestampsToReturn.Both
    return request, "NodesToRead", [ua.ReadValueId(node, attribute) for node in nodes]
