"""Runs uvicorn as one part of the agent, on the agent's own event loop."""

import asyncio
import logging
from contextlib import AbstractContextManager, closing, nullcontext

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from offnorm.agent.config.web import WebConfig
from offnorm.agent.web.app import create_app
from offnorm.agent.web.certificate import tls_context
from offnorm.agent.web.context import ApiContext, Watched
from offnorm.agent.web.listener import MOST_CONNECTIONS, listen

log = logging.getLogger(__name__)

_PATIENCE_S = 60.0


class _Connection(H11Protocol):
    """uvicorn waits for ever for a request that was begun."""

    _deadline: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._wait_again()

    def on_response_complete(self) -> None:
        self._wait_again()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._deadline is not None:
            self._deadline.cancel()
        super().connection_lost(exc)

    def _wait_again(self) -> None:
        if self._deadline is not None:
            self._deadline.cancel()
        self._deadline = self.loop.call_later(_PATIENCE_S, self.transport.abort)


class _Server(uvicorn.Server):
    """Leaves signals to the agent, and sleeps where uvicorn would wake ten times a second."""

    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        return nullcontext()

    async def main_loop(self) -> None:
        try:
            await asyncio.Event().wait()
        finally:
            await self.shutdown()


async def serve(agent: Watched, config: WebConfig) -> None:
    """Until it is cancelled."""
    # It warns of every stray request, and a port scanner must not fill the log.
    logging.getLogger("uvicorn.error").setLevel(logging.ERROR)
    tls = tls_context(config)
    with listen(config) as listener, closing(ApiContext(agent)) as context:
        settings = uvicorn.Config(
            create_app(context, config),
            http=_Connection,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            backlog=MOST_CONNECTIONS,
            timeout_keep_alive=15,
            timeout_graceful_shutdown=1,
        )
        settings.load()
        settings.ssl = tls
        log.info("dashboard at %s", config.url)
        await _Server(settings).serve([listener])
