"""Who may use the agent's OPC UA server, and for what. asyncua's own defaults allow too much."""

import asyncio
import secrets
from contextlib import suppress
from typing import Any

from asyncua import Server, ua
from asyncua.common.utils import ServiceError
from asyncua.crypto import uacrypto
from asyncua.crypto.permission_rules import USER_TYPES, User, UserRole
from asyncua.server.binary_server_asyncio import BinaryServer, OPCUAProtocol
from asyncua.server.internal_server import InternalServer

from offnorm.agent.outputs.output import Output
from offnorm.agent.security.certificates import Pki, der, fingerprint

_MOST_SESSIONS = 100
_MOST_MESSAGE_BYTES = 4 << 20
_REFUSAL_STANDS_S = 600.0


class _ReadOnly:
    """The services on offer: nothing that writes, calls or changes the address space."""

    def __init__(self) -> None:
        ids = ua.ObjectIds
        barred = {ids.WriteRequest_Encoding_DefaultBinary, ids.CallRequest_Encoding_DefaultBinary}
        self._allowed = {ua.NodeId(service) for service in set(USER_TYPES) - barred}

    def check_validity(self, user: User, service: ua.NodeId, body: object) -> bool:
        return user.role is UserRole.User and service in self._allowed


class Gate:
    """Admits a session by the certificate of its channel, whose key the client has proved.

    asyncua's certificate hook would not do: it sees only what the client chooses to send, and an
    unsecured channel, which discovery needs, can carry a session whatever the endpoints say.
    """

    def __init__(self, output: Output, pki: Pki, open_to_all: bool) -> None:
        self._output = output
        self._pki = pki
        self._open_to_all = open_to_all
        self._refused = b""

    async def get_user(self, _: object, certificate: bytes | None, **__: object) -> User:
        if not self._open_to_all:
            if not certificate:
                raise ServiceError(ua.StatusCodes.BadSecurityModeRejected)
            await self._require_trust(der(uacrypto.x509_from_der(certificate)))
        return User(UserRole.User)

    async def _require_trust(self, certificate: bytes) -> None:
        if await asyncio.to_thread(self._pki.admits, certificate, "clients"):
            if certificate == self._refused:
                self._output.withdraw("untrusted")
            return
        self._refused = certificate
        message = (
            "an OPC UA client was turned away, since its certificate is not trusted; if it is "
            f"yours, run `offnorm trust CONFIG {fingerprint(certificate)}`"
        )
        self._output.notice("untrusted", message, _REFUSAL_STANDS_S)
        raise ServiceError(ua.StatusCodes.BadSecurityChecksFailed)


class _Core(InternalServer):  # type: ignore[misc]
    time_task: asyncio.Task[None] | None

    def __init__(self, gate: Gate) -> None:
        super().__init__(user_manager=gate)
        self.sessions: list[Any] = []
        # The gate would be shown a user's certificate in place of the channel's.
        self.supported_tokens = (ua.AnonymousIdentityToken,)
        self.max_connections = _MOST_SESSIONS
        self.max_subscriptions = 2 * _MOST_SESSIONS
        self.max_monitored_item_queue_size = 1000
        self.max_unacked_messages_per_subscription = 100

    def register_external_session(self, session: Any) -> None:
        # A session's token is all that it takes to resume it, and asyncua's merely count up.
        session.auth_token = ua.ByteStringNodeId(secrets.token_bytes(32))
        if len(self.sessions) >= _MOST_SESSIONS:
            unused = next((each for each in self.sessions if not each.is_activated()), None)
            if unused is None:
                raise ServiceError(ua.StatusCodes.BadTooManySessions)
            self.unregister_external_session(unused)
        self.sessions.append(session)
        super().register_external_session(session)

    def unregister_external_session(self, session: Any) -> None:
        with suppress(ValueError):
            self.sessions.remove(session)
        super().unregister_external_session(session)

    def register_server(self, server: object, conf: object = None) -> None:
        """It needs no session, and we are no discovery server."""
        raise ServiceError(ua.StatusCodes.BadServiceUnsupported)

    async def stop(self) -> None:
        # A session with subscriptions would outlive the server, and keep it in memory.
        for session in list(self.sessions):
            await session.close_session()
        if self.time_task is not None:  # or it is waited for, up to a second
            self.time_task.cancel()
            self.time_task = None
        await super().stop()


class _Connection(OPCUAProtocol):  # type: ignore[misc]
    """Holds little for a peer, whether it sends too much or reads too little."""

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if len(self._buffer) > self.limits.max_recv_buffer:  # more than the largest chunk
            self.transport.abort()

    def pause_writing(self) -> None:
        self.transport.pause_reading()

    def resume_writing(self) -> None:
        self.transport.resume_reading()


class _Listener(BinaryServer):  # type: ignore[misc]
    def _make_protocol(self) -> _Connection:
        shared = self._policies, self.clients, self.closing_tasks, self.limits
        return _Connection(self.iserver, *shared)


class GuardedServer(Server):  # type: ignore[misc]
    def __init__(self, gate: Gate, offers: list[ua.SecurityPolicyType]) -> None:
        super().__init__(_Core(gate))
        self.set_security_policy(offers, _ReadOnly())
        self.limits.max_message_size = _MOST_MESSAGE_BYTES
        self.limits.max_chunk_count = _MOST_MESSAGE_BYTES // self.limits.max_recv_buffer + 1

    async def start(self) -> None:
        """As the library's own, but with our listener."""
        await self._setup_server_nodes()
        await self.iserver.start()
        self.bserver = _Listener(self.iserver, *self._get_bind_socket_info(), self.limits)
        self.bserver.set_policies(self._policies)
        await self.bserver.start()
