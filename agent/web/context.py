"""Where requests meet the agent. They do as little as they can on its event loop."""

import asyncio
from collections.abc import Callable, Mapping
from time import monotonic
from typing import Annotated, Any, Protocol, TypeVar

from fastapi import Depends, HTTPException, Request, Response
from pydantic import BaseModel
from sqlalchemy import Connection

from offnorm.agent.actions import Action
from offnorm.agent.config.plant import Config
from offnorm.agent.errors import near_miss
from offnorm.agent.pipeline.status import AgentStatus
from offnorm.agent.pipeline.unit import Unit
from offnorm.agent.source.counters import Counters
from offnorm.agent.store.store import Store
from offnorm.agent.times import SECOND
from offnorm.agent.web.rationing import RationedThread
from offnorm.agent.web.replay import Replay

T = TypeVar("T")

_SNAPSHOT_KEEPS_S = 0.25
_FLUSH_EVERY_S = 1.0


class Training(Protocol):
    def outlook(self, unit: str, /) -> Mapping[str, Any]: ...


class Source(Protocol):
    @property
    def counters(self) -> Counters: ...


class Watched(Protocol):
    """As much of the agent as the web needs."""

    @property
    def config(self) -> Config: ...
    @property
    def store(self) -> Store: ...
    @property
    def units(self) -> Mapping[str, Unit]: ...
    @property
    def collectors(self) -> Mapping[str, Source]: ...
    @property
    def trainer(self) -> Training: ...
    def status(self) -> AgentStatus: ...
    def turning(self) -> bool: ...
    async def perform(self, action: Action, who: str) -> str: ...


class ApiContext:
    """Lists go to the `quick` thread, so that an alarm never waits behind a month's trend."""

    def __init__(self, agent: Watched) -> None:
        self.agent = agent
        self.quick, self.heavy = RationedThread("web-quick"), RationedThread("web-heavy")
        self.passwords = RationedThread("web-passwords", most_waiting=8)
        self.replay = Replay(agent.store.database)
        self._kept: dict[object, tuple[float, Any]] = {}
        self._flush: asyncio.Task[bool] | None = None
        self._flushed = float("-inf")
        self._stored: dict[str, int | None] = {}

    def snapshot(self, take: Callable[[Watched], T]) -> T:
        """What must be made on the event loop is shared by all who ask at about the same time."""
        if take not in self._kept or monotonic() >= self._kept[take][0]:
            self._kept[take] = monotonic() + _SNAPSHOT_KEEPS_S, take(self.agent)
        kept: T = self._kept[take][1]
        return kept

    async def perform(self, action: Action, who: str) -> str:
        try:
            return await self.agent.perform(action, who)
        finally:
            self._kept.clear()

    async def catch_up(self, unit: Unit, until: int | None) -> None:
        """Commit waiting samples if they are asked for, but no more often for many screens."""
        stored = self._stored.get(unit.name)
        wanted = stored is None or until is None or until > stored
        # A page asks again only after the next sample, which may be long in coming.
        due = unit.layout.period > SECOND or monotonic() - self._flushed >= _FLUSH_EVERY_S
        if wanted and due and stored != unit.annunciator.time:
            self._flushed = monotonic()
            self._stored = {name: each.annunciator.time for name, each in self.agent.units.items()}
            self._flush = asyncio.create_task(self.agent.store.flush())
        # Also one that another request began: a page asks for several things at once.
        if self._flush is not None and not self._flush.done():
            await asyncio.shield(self._flush)

    async def query(self, work: Callable[[Connection], BaseModel]) -> Response:
        def read() -> BaseModel:
            with self.agent.store.database.read() as connection:
                return work(connection)

        return await self.quick.answer(read)

    def close(self) -> None:
        for thread in (self.quick, self.heavy, self.passwords):
            thread.close()


async def _context(request: Request) -> ApiContext:
    context: ApiContext = request.app.state.context
    return context


TheContext = Annotated[ApiContext, Depends(_context)]


async def _unit(unit: str, context: TheContext) -> Unit:
    if (found := context.agent.units.get(unit)) is None:
        raise HTTPException(404, f"no unit named {unit!r}{near_miss(unit, context.agent.units)}")
    return found


TheUnit = Annotated[Unit, Depends(_unit)]
