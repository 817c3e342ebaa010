"""One plant behind one endpoint, with a link that can be cut."""

import math
import os
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import Any

from asyncua import Server, ua

from offnorm.sim.errors import SimError
from offnorm.sim.plant import Tag
from offnorm.sim.server.archive import Archive, to_datetime
from offnorm.sim.server.history import History
from offnorm.sim.server.items import CLOCK, STATUS
from offnorm.sim.server.nodes import NAMESPACE, add_tags
from offnorm.sim.server.subscriptions import Subscriptions

LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class PlantServer:
    url: str
    opcua: Server
    namespace: int
    archive: Archive
    subscriptions: Subscriptions

    def cut_link(self) -> None:
        """Hang up on every client and take no more. Sessions live on and can be resumed."""
        self.opcua.iserver.max_connections = 0
        for transport in list(self.opcua.iserver.asyncio_transports):
            transport.close()

    def mend_link(self) -> None:
        self.opcua.iserver.max_connections = 1000

    async def expire_sessions(self, silent_seconds: float = math.inf) -> None:
        """End the sessions that would time out after so long a silence."""
        for session in list(self.opcua.iserver._external_sessions.values()):
            if (session.session_timeout or 0) < silent_seconds:
                await session.close_session()


def endpoint(host: str, port: int) -> str:
    return f"opc.tcp://[{host}]:{port}" if ":" in host else f"opc.tcp://{host}:{port}"


@asynccontextmanager
async def serve(
    name: str, tags: Sequence[Tag], labels: Sequence[str], archive: Archive, host: str, port: int
) -> AsyncIterator[PlantServer]:
    """Listen on `port`, or on a free one if it is 0."""
    opcua = Server()
    await opcua.init()
    await opcua.set_application_uri(f"{NAMESPACE}:server")
    opcua.set_server_name(f"offnorm simulator: {name}")
    opcua.set_endpoint(endpoint(host, port))
    opcua.set_security_policy([ua.SecurityPolicyType.NoSecurity])
    # asyncua would let anyone called "admin" write to any node.
    opcua.set_identity_tokens([ua.AnonymousIdentityToken])
    opcua.disable_clock()
    namespace = await opcua.register_namespace(NAMESPACE)

    nodes = add_tags(opcua, namespace, name, tags, labels)
    columns = {node: column for column, node in enumerate(nodes)}
    for node, column in columns.items():
        _answer(opcua, node, partial(_latest, archive, column))
    subscriptions = Subscriptions(opcua.iserver, archive, columns)
    opcua.iserver.subscription_service = subscriptions
    opcua.iserver.history_manager = History(opcua.iserver, archive, columns)

    try:
        await opcua.start()
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error
        raise SimError(
            f"cannot listen on {host} port {port}: {reason}; choose another --port or --host"
        ) from None
    # Only now, as starting writes the status.
    status = await opcua.get_node(STATUS).read_value()
    _answer(opcua, STATUS, partial(_timed, archive, lambda now: replace(status, CurrentTime=now)))
    _answer(opcua, CLOCK, partial(_timed, archive, lambda now: now))
    assert opcua.bserver is not None
    url = endpoint(host, opcua.bserver.port)
    server = PlantServer(url, opcua, namespace, archive, subscriptions)
    try:
        yield server
    finally:
        await server.expire_sessions()
        # From Python 3.12, stopping would wait for ever for a client that has stopped reading.
        for transport in list(opcua.iserver.asyncio_transports):
            transport.abort()
        await opcua.stop()


def _latest(archive: Archive, column: int, *_: Any) -> ua.DataValue:
    return archive.data_value(archive.end - 1, column)


def _timed(archive: Archive, value: Callable[[datetime], object], *_: Any) -> ua.DataValue:
    now = to_datetime(archive.now)
    return ua.DataValue(ua.Variant(value(now)), ua.StatusCode(), now, now)


def _answer(opcua: Server, node: ua.NodeId, read: Callable[..., ua.DataValue]) -> None:
    opcua.iserver.aspace.set_attribute_value_callback(node, ua.AttributeIds.Value, read)
