"""Logging in to a server, and staying logged in across cuts. Every request passes through here.

asyncua supplies the secure channel and the login. Its reconnect, watchdog and publish loop are
never started: they lose values without saying so.
"""

import asyncio
import logging
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from asyncua import Client, ua
from asyncua.common.utils import create_nonce
from cryptography.exceptions import InvalidSignature

from offnorm.agent.config.secret import read_password, read_secret
from offnorm.agent.config.source import SourceConfig
from offnorm.agent.security.certificates import Pki, load_certificate, load_identity
from offnorm.agent.source import security
from offnorm.agent.source.binary import Reader
from offnorm.agent.source.errors import (
    LINK_ERRORS,
    LoginRefused,
    NotTrustedByServer,
    SecurityRefused,
    SourceError,
    explain,
    status_name,
)
from offnorm.agent.source.ticket import Ticket

SESSION_TIMEOUT = 30.0  # short, since a killed agent's session may take up a place until then
_DIAL_TIMEOUT = 3.0
_REQUEST_TIMEOUT = 10.0
_CLOSE_TIMEOUT = 2.0
_CHANNEL_LIFETIME = 3600.0
_MAX_MESSAGE = 32 * 2**20

READ_ONLY = frozenset(
    getattr(ua, f"{service}Request")
    for service in (
        *("Read", "HistoryRead", "Browse", "BrowseNext", "TranslateBrowsePathsToNodeIds"),
        *("CreateSubscription", "ModifySubscription", "Publish", "Republish"),
        *("CreateMonitoredItems", "DeleteMonitoredItems"),
    )
)
# It logs every retry of an outage that we report once.
logging.getLogger("asyncua.client").setLevel(logging.CRITICAL + 1)
logging.getLogger("asyncua.uaprotocol").setLevel(logging.CRITICAL + 1)


class _Client(Client):  # type: ignore[misc]
    login: ua.UserTokenPolicy

    def server_policy(self, token_type: ua.UserTokenType) -> ua.UserTokenPolicy:
        """The library takes the first that the server offers, be it clear text."""
        return self.login


class Connection:
    def __init__(self, config: SourceConfig, pki: Pki, ticket: Ticket | None) -> None:
        self._config = config
        self._ticket = ticket
        self._pki = pki
        self._client = _Client(config.url, timeout=_REQUEST_TIMEOUT)
        self._client.uaclient.pre_request_hook = None
        self._client.name = self._client.description = "offnorm"
        self._client.application_uri = self._client.product_uri = "urn:offnorm:agent"
        self._client.session_timeout = int(SESSION_TIMEOUT * 1000)
        self._client.max_messagesize = _MAX_MESSAGE
        self._credentials: dict[str, Any] = {}
        self._renewal: asyncio.Task[None] | None = None
        self._created = False
        self._active = False
        self._hung_up = False
        self.server_certificate: bytes | None = None  # only if it had to be trusted

    @property
    def timeout(self) -> float:
        """As the server revised it, in seconds. Some answer 0 for none."""
        revised = float(self._client.session_timeout) / 1000
        return revised if revised > 0 else SESSION_TIMEOUT

    @property
    def policy(self) -> str:
        return security.policy_name(self._client.security_policy.URI)

    async def open(self) -> None:
        client, config = self._client, self._config
        await self._dial()
        await self._open_channel()
        endpoint = security.choose_endpoint(config, await client.get_endpoints())
        client.login = security.choose_login(config, endpoint)
        # Even on an open channel, a password is encrypted for a certificate: whose?
        if config.security != "none" or config.username or config.user_certificate:
            self.server_certificate = security.trusted_certificate(endpoint, self._pki)
            await asyncio.to_thread(self._load_credentials)
        if config.security == "none":
            client.security_policy.peer_certificate = self.server_certificate
            await self._create()
        else:
            await self._hang_up()
            await self._create_secured(endpoint)
        try:
            await self._activate()
        except ua.UaStatusCodeError as error:
            name = status_name(error.code)
            if any(word in name for word in ("Identity", "User", "Certificate")):
                raise LoginRefused(
                    f"the server refused the login ({name}); check the user and its rights"
                ) from None
            raise

    async def resume(self) -> None:
        """Carry the session, with its subscriptions and their queues, over to a new connection."""
        certificate = self.server_certificate
        if certificate and not self._pki.admits(certificate, "servers"):
            raise SourceError("the server's certificate is no longer trusted")
        await self._dial()
        try:
            await self._open_channel()
        except OSError as error:
            # Once is another cut. But a server with a new key cannot read us, and may hang up.
            if certificate and self._hung_up:
                raise SourceError(explain(error)) from None
            self._hung_up = True
            raise
        self._hung_up = False
        await self._activate()

    def drop(self) -> None:
        """End the connection at once, and leave the session on the server."""
        self._active = False
        if self._renewal:
            self._renewal.cancel()
            self._renewal = None
        protocol = self._client.uaclient.protocol
        if protocol and protocol.transport:
            protocol.transport.abort()
        self._client.disconnect_socket()

    async def close(self) -> None:
        try:
            with suppress(*LINK_ERRORS):
                async with asyncio.timeout(_CLOSE_TIMEOUT):
                    if self._created:
                        self._created = False
                        await self._send(ua.CloseSessionRequest(DeleteSubscriptions=True), 0)
                    await self._hang_up()
        finally:
            self.drop()

    async def request(self, request: Any, timeout: float = _REQUEST_TIMEOUT) -> bytes:
        """The response, undecoded. A timeout of 0 is none."""
        assert type(request) in READ_ONLY, "offnorm only ever reads from the plant"
        if not self._active:
            raise ConnectionError("the connection is closed")
        data = await self._send(request, timeout)
        ua.StatusCode(Reader(data).response_header()[1]).check()
        return data

    async def _send(self, request: Any, timeout: float) -> bytes:
        protocol = self._client.uaclient.protocol
        if protocol is None:
            raise ConnectionError("the connection is closed")
        return bytes(await protocol.send_request(request, timeout))

    async def _dial(self) -> None:
        self.drop()
        async with asyncio.timeout(_DIAL_TIMEOUT):
            await self._client.connect_socket()
            protocol = self._client.uaclient.protocol
            assert protocol is not None
            protocol.on_connection_lost = None  # it may come after the next connection is made
            await self._client.send_hello()

    async def _hang_up(self) -> None:
        protocol = self._client.uaclient.protocol
        if protocol and self._renewal:
            await protocol.close_secure_channel()
        self.drop()

    async def _open_channel(self) -> None:
        lifetime = await self._request_token(ua.SecurityTokenRequestType.Issue)
        self._renewal = asyncio.create_task(self._renew(lifetime))

    async def _request_token(self, kind: ua.SecurityTokenRequestType) -> float:
        policy = self._client.security_policy
        parameters = ua.OpenSecureChannelParameters()
        parameters.RequestType = kind
        parameters.SecurityMode = policy.Mode
        parameters.RequestedLifetime = int(_CHANNEL_LIFETIME * 1000)
        parameters.ClientNonce = create_nonce(policy.secure_channel_nonce_length)
        try:
            token = (await self._client.uaclient.open_secure_channel(parameters)).SecurityToken
        except AssertionError:  # the library's answer to a refusal in the form of a ServiceFault
            raise ConnectionError("no secure channel was granted") from None
        token.CreatedAt = datetime.now(UTC)  # the library compares it with our clock
        return max(float(token.RevisedLifetime) / 1000, 1)

    async def _renew(self, lifetime: float) -> None:
        try:
            while True:
                await asyncio.sleep(0.75 * lifetime)
                lifetime = await self._request_token(ua.SecurityTokenRequestType.Renew)
        except LINK_ERRORS:
            self.drop()

    def _load_credentials(self) -> None:
        """For each new session, so that a changed secret needs no restart."""
        config = self._config
        if config.password_file:
            password = read_password(config.password_file)
            self._credentials = {"username": config.username, "password": password}
        if config.user_certificate and config.user_key_file:
            certificate = load_certificate(config.user_certificate)
            key = read_secret(config.user_key_file)
            self._client.user_private_key = load_identity(
                certificate, key, config.user_key_file
            ).key
            self._credentials = {"certificate": certificate}

    async def _create_secured(self, endpoint: ua.EndpointDescription) -> None:
        client, own = self._client, await asyncio.to_thread(self._pki.identity)
        client.application_uri = own.uri
        client.security_policy = security.POLICIES[endpoint.SecurityPolicyUri or ""](
            self.server_certificate, own.certificate, own.key, endpoint.SecurityMode
        )
        client.uaclient.set_security(client.security_policy)
        await self._dial()
        try:
            await self._open_channel()
            await self._create()
        except (ua.UaStatusCodeError, ConnectionError) as error:
            # Some servers just hang up on a certificate that they do not know.
            hung_up = isinstance(error, ConnectionError) and not self._renewal
            if hung_up or any(word in explain(error) for word in ("Certificate", "Security")):
                raise NotTrustedByServer(
                    f"the server refused offnorm's certificate ({explain(error)}); "
                    f"trust {self._pki.certificate_path} on the server"
                ) from None
            raise

    async def _create(self) -> None:
        try:
            await self._client.create_session()
        except InvalidSignature:
            raise SecurityRefused(
                "the server could not prove that it owns its certificate"
            ) from None
        except ua.uaerrors.BadTooManySessions:
            await self._claim_abandoned()
            raise SourceError(
                "the server has no session to spare; end another client's, or raise its limit"
            ) from None
        self._created = True

    async def _activate(self) -> None:
        result = await self._client.activate_session(**self._credentials)
        self._active = True
        token = self._client.uaclient.session.authentication_token
        # After a restart a number may be another client's. Only a secure channel tells us apart.
        if self._ticket and (self._config.security != "none" or type(token.Identifier) is not int):
            self._ticket.keep(token, result.ServerNonce)

    async def _claim_abandoned(self) -> None:
        """Move a killed agent's session to this channel, so that `close` frees its place."""
        if self._ticket and (kept := self._ticket.take()):
            token, self._client._server_nonce = kept
            self._client.uaclient.session.restore_authentication_token(token)
            with suppress(ua.UaStatusCodeError):  # it is gone already
                await self._client.activate_session(**self._credentials)
                self._created = True
