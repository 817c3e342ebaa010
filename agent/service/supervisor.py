"""Keeps the agent's parts running, each on its own: one that fails stops no other."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from time import monotonic

from offnorm.agent.errors import InputError, OperationError
from offnorm.agent.pipeline.health import Problem

log = logging.getLogger(__name__)

_RETRY_S = 3.0
_RECOVERED_AFTER_S = 2.0
_STOP_AGAIN_S = 10.0


@dataclass(frozen=True)
class Part:
    """`run` goes on until it is cancelled. A reload restarts the part if `settings` differ."""

    run: Callable[[], Awaitable[None]]
    settings: object = None
    problems: Callable[[], list[Problem]] = list


class Supervisor:
    def __init__(self) -> None:
        self._running: dict[str, tuple[Part, asyncio.Task[None]]] = {}
        self._failures: dict[str, tuple[str, float]] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._running

    async def stop_all_but(self, wanted: Mapping[str, object]) -> None:
        """Stop every part that is not in `wanted` with the settings that it has now."""
        stale = [
            name
            for name, (part, _) in self._running.items()
            if name not in wanted or wanted[name] != part.settings
        ]
        tasks = {self._running.pop(name)[1] for name in stale}
        while tasks:  # a library can swallow a cancellation
            for task in tasks:
                task.cancel()
            _, tasks = await asyncio.wait(tasks, timeout=_STOP_AGAIN_S)
        for name in stale:
            self._failures.pop(name, None)

    def start(self, name: str, part: Part) -> None:
        """Does nothing if a part of that name runs."""
        if name not in self._running:
            self._running[name] = part, asyncio.create_task(self._keep(name, part), name=name)

    async def _keep(self, name: str, part: Part) -> None:
        while True:
            try:
                await part.run()
                reason = "it ended"
            except Exception as error:
                expected = isinstance(error, InputError | OperationError | OSError)
                reason = str(error) if expected else repr(error)
                if not expected and self._failures.get(name, ("", 0))[0] != reason:
                    log.exception("%s failed", name)
            self._failures[name] = reason, monotonic()
            await asyncio.sleep(_RETRY_S)

    def failure(self, name: str) -> str | None:
        reason, at = self._failures.get(name, (None, 0.0))
        return reason if monotonic() - at < _RETRY_S + _RECOVERED_AFTER_S else None

    def problems(self) -> list[Problem]:
        found = []
        for name, (part, _) in self._running.items():
            if reason := self.failure(name):
                kind = f"{name.replace(' ', '_')}_failed"
                found.append(Problem(kind, f"{name} is not running: {reason}; trying again"))
            found += part.problems()
        return found
