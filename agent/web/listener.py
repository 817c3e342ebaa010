"""The dashboard's port, and the check that it could be served there. It loads no web library."""

import os
import socket
from typing import Any

from offnorm.agent.config.secret import secret_path
from offnorm.agent.config.web import WebConfig
from offnorm.agent.errors import InputError
from offnorm.agent.web.certificate import tls_context
from offnorm.agent.web.logins import read_logins

# Each costs a file descriptor, which the store needs too, and a turn of the loop that scores.
MOST_CONNECTIONS = 128


class _Listener(socket.socket):
    """Counts connections itself, as uvicorn hears of one only after its TLS handshake."""

    def __init__(self, bound: socket.socket) -> None:
        super().__init__(fileno=bound.detach())
        self._accepted: list[socket.socket] = []

    def accept(self) -> tuple[socket.socket, Any]:
        connection, address = super().accept()
        self._accepted = [each for each in self._accepted if each.fileno() >= 0]
        if len(self._accepted) >= MOST_CONNECTIONS:
            connection.close()
            raise ConnectionAbortedError  # which asyncio passes over
        self._accepted.append(connection)
        return connection, address


def listen(config: WebConfig) -> socket.socket:
    listener = _Listener(_bind(config, config.port))
    # Connections inherit it. Without it, a body waits 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def check_web(config: WebConfig, served: WebConfig | None = None) -> None:
    """Raises InputError unless the dashboard could be served now, in place of `served`."""
    if config.logins is not None:
        read_logins(secret_path(config.logins))
    tls_context(config)
    # The port that is being served is in use, so there only the address can be tried.
    _bind(config, 0 if served and served.port == config.port else config.port).close()


def _bind(config: WebConfig, port: int) -> socket.socket:
    family = socket.AF_INET if config.host.version == 4 else socket.AF_INET6
    both = config.host.version == 6 and config.host.is_unspecified
    try:
        return socket.create_server((str(config.host), port), family=family, dualstack_ipv6=both)
    except (OSError, ValueError) as error:
        cause = os.strerror(code).lower() if (code := getattr(error, "errno", 0)) else error
        raise InputError(
            f"web.listen: cannot listen on {config.listen}: {cause}; choose another address or port"
        ) from None
