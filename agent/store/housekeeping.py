"""Applies retention while the agent runs."""

import asyncio
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from time import monotonic

from offnorm.agent.errors import OperationError
from offnorm.agent.pipeline.health import Problem
from offnorm.agent.store import retention
from offnorm.agent.store.retention import Limits
from offnorm.agent.store.store import Store

_SIZE_EVERY_S = 2.0
_AGE_EVERY_S = 3600.0
# Prune early: the next commits must fit under the cap, and deleting needs room in the log too.
_FILL = 0.85
_DISK_RESERVE = 64 << 20
_GIVE_BACK_PAGES = 1024


class Housekeeping:
    def __init__(self, store: Store, limits: Limits, units: Collection[str] = ()) -> None:
        self._store = store
        self._units = units
        self._limits = limits
        self._over = False

    async def run(self) -> None:
        store, aged, commits = self._store, float("-inf"), -1
        while True:
            # A store that cannot be written to says so itself.
            with suppress(OperationError):
                # Plant time counts too, for a replay that runs faster than the clock.
                watched = max(store.watched.values(), default=0)
                if watched > self._limits.keep_samples // 20 or monotonic() - aged > _AGE_EVERY_S:
                    aged = monotonic()
                    store.watched.clear()
                    await store.flush()
                    await self.prune_by_age()
                if commits != store.commits:
                    commits = store.commits
                    await self.prune_by_size()
            await asyncio.sleep(_SIZE_EVERY_S)

    async def prune_by_age(self) -> None:
        store, limits = self._store, self._limits
        for unit, last in (await store.read(partial(retention.plan, limits=limits))).items():
            bite = partial(retention.prune_by_age, unit=unit, last=last, limits=limits)
            while await store.write(store.writer.transact, bite):
                pass

    async def prune_by_size(self) -> None:
        store, cap = self._store, self._limits.max_bytes
        pruned = True
        while pruned and await store.read(retention.used_bytes) > cap * _FILL:
            units = await store.read(partial(retention.who_gives_room, configured=self._units))
            bite = partial(retention.prune_by_size, units=units)
            pruned = await store.write(store.writer.transact, bite)
        self._over = not pruned
        # Free pages are reused, so the file shrinks only when it has to.
        if not self._over and store.database.path.stat().st_size > cap:
            await store.write(store.writer.give_back, _GIVE_BACK_PAGES)

    def problems(self) -> list[Problem]:
        found = []
        if self._over:
            message = "models, alarms and marked periods leave no room for samples; raise max_size"
            found.append(Problem("store_over_cap", message))
        if self._store.free_bytes() < _DISK_RESERVE:
            message = f"the disk of {self._store.database.path.parent} is nearly full; free some"
            found.append(Problem("disk_low", message))
        return found
