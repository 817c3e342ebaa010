"""Gives each unit its model, and runs their training one job at a time."""

import asyncio
import logging
from collections.abc import Collection, Coroutine, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, Any, Literal

from offnorm.agent.actions import Action
from offnorm.agent.config.plant import Config
from offnorm.agent.config.unit import UnitConfig
from offnorm.agent.errors import OperationError
from offnorm.agent.learning import install, results
from offnorm.agent.learning.job import NoCandidate, Order
from offnorm.agent.learning.policy import Policy
from offnorm.agent.learning.state import TrainingState
from offnorm.agent.pipeline.health import Problem
from offnorm.agent.pipeline.records import Alarm, Origin
from offnorm.agent.pipeline.unit import Unit
from offnorm.agent.store.store import Store
from offnorm.agent.times import wall_clock
from offnorm.agent.training import requests
from offnorm.agent.training.history import History, fetch_history
from offnorm.agent.training.launcher import run_job
from offnorm.agent.training.model_files import SuppliedFile, read_supplied
from offnorm.agent.training.restore import Stored, count_collected, read_stored, restore
from offnorm.models.file import loads

if TYPE_CHECKING:
    from offnorm.agent.training.scheduler import Scheduler

log = logging.getLogger(__name__)

_LOOK_EVERY_S = 5.0
_HISTORY_TIMEOUT_S = 1800.0

_Kind = Literal["job", "history"]
"""What runs in the background: one task of each kind at most."""


class Trainer:
    def __init__(self, store: Store, history: History) -> None:
        self._store = store
        self._history = history
        self._units: dict[str, Policy] = {}
        self._scheduler: Scheduler | None = None
        self._wanting_history: list[str] = []
        self._tasks: dict[_Kind, tuple[str, asyncio.Task[None]]] = {}
        self._paused = False
        self._news = asyncio.Event()

    async def read_files(self, config: Config) -> dict[str, SuppliedFile]:
        """The configuration's model files. Raises InputError if one cannot serve its unit."""
        return await asyncio.to_thread(read_supplied, config, self._store.memos)

    @contextmanager
    def paused(self, units: Collection[str]) -> Iterator[None]:
        """No job starts, and none runs for these units, so what is stored of them stays put."""
        self._paused = True
        for name in units:
            self._interrupt(name, "job")
        try:
            yield
        finally:
            self._paused = False
            self._news.set()

    async def configure(
        self, config: Config, units: Mapping[str, Unit], files: Mapping[str, SuppliedFile]
    ) -> None:
        """Serve these units from now on. If this raises, nothing has changed.

        Those that replace others need the trainer `paused` and the store flushed.
        """
        same = {name for name, each in self._units.items() if units.get(name) is each.unit}
        stored = {
            name: await read_stored(self._store, unit.layout, config.units[name])
            for name, unit in units.items()
            if name not in same
        }
        supplied = {
            name: await asyncio.to_thread(
                install.prepare, file.model, file.content, config.units[name], {}
            )
            for name, file in files.items()
        }
        # No `await` from here on.
        for name in self._units.keys() - same:
            self._remove(name)
        for name, found in stored.items():
            self._add(units[name], config.units[name], found)
        for name, file in files.items():
            policy = self._units[name]
            _, imported = policy.state.supplied or (None, None)
            if imported != file.sha256 or policy.versions.active is None:
                who, now = "the configuration", wall_clock()
                install.adopt(policy, supplied[name], Origin.SUPPLIED, who, file.name, now)
            policy.state.supplied = file.name, file.sha256
            policy.save()
        for name in stored:
            if (path := config.units[name].model) is not None and name not in files:
                log.warning("%s: %s is gone, so the stored copy serves", name, path)
            self._begin(self._units[name])

    def _add(self, unit: Unit, config: UnitConfig, stored: Stored) -> None:
        interrupt = partial(self._interrupt, unit.name, "job")
        self._units[unit.name] = policy = Policy(
            unit, config, self._store, stored.versions, stored.marks, self._news.set, interrupt
        )
        restore(policy, stored, wall_clock())

    def _begin(self, policy: Policy) -> None:
        unit, config = policy.unit, policy.config
        self._plan(policy)
        if policy.versions.active is None:
            unit.watch.drop("the unit has no model")
            self._wanting_history.append(unit.name)
        elif policy.has_other_tags:
            need = f"{config.to_collect:,} {'batches' if unit.is_batch else 'samples'}"
            then = "run `offnorm retrain`" if config.retrain == "never" else "it is retrained"
            policy.state.last = (
                f"the unit's tags are not the model's; once {need} have been collected"
                f" with them, {then}"
            )
            policy.save()

    def _remove(self, name: str) -> None:
        del self._units[name]
        if name in self._wanting_history:
            self._wanting_history.remove(name)
        for kind in list(self._tasks):
            self._interrupt(name, kind)
        if self._scheduler is not None:
            self._scheduler.cancel(name)

    def save_again(self) -> None:
        """The database was damaged and replaced: put what is in memory into the new one."""
        for policy in self._units.values():
            policy.versions.save_again()
            for mark in policy.marks:
                self._store.put(mark)

    def problems(self, unit: str) -> list[Problem]:
        return self._units[unit].problems()

    def outlook(self, unit: str) -> dict[str, Any]:
        state = TrainingState.of(unit, self._store.memos)
        return {
            "training": self._tasks.get("job", (None,))[0] == unit,
            "next_run": self._scheduler and self._scheduler.next_run(unit),
            "paused_by": state.paused_by,
            "last": state.last,
            "owed": [order.words for order in state.orders],
        }

    async def perform(self, action: Action, who: str) -> str:
        policy = self._units[action.unit]
        done = await requests.perform(action, who, policy, self._store)
        await requests.prune(policy, self._store)
        return done

    async def take_verdict(self, alarm: Alarm, who: str) -> str:
        """Returns what follows from the verdict, in a few words."""
        return await requests.take_verdict(alarm, who, self._units[alarm.unit], self._store)

    def _plan(self, policy: Policy) -> None:
        if (schedule := policy.config.schedule) is None:
            return
        if self._scheduler is None:
            from offnorm.agent.training.scheduler import Scheduler

            self._scheduler = Scheduler(self._on_due)
        policy.state.ran = policy.state.ran or wall_clock()
        policy.save()
        self._scheduler.plan(policy.unit.name, schedule, policy.state.ran)

    def _on_due(self, name: str) -> None:
        if (policy := self._units.get(name)) is not None:
            policy.state.ran = wall_clock()
            policy.save()
            policy.on_schedule()

    async def run(self) -> None:
        try:
            while True:
                self._news.clear()
                if self._scheduler is not None and self._scheduler.clock_stepped():
                    for policy in self._units.values():
                        self._plan(policy)
                self._start_work()
                with suppress(TimeoutError):
                    async with asyncio.timeout(1.0 if self._wanting_history else _LOOK_EVERY_S):
                        await self._news.wait()
        finally:
            tasks = [task for _, task in self._tasks.values()]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def _start_work(self) -> None:
        if self._paused:
            return
        # Only of a source that is delivering, or one that is down would hold up all the others.
        linked = (name for name in self._wanting_history if self._units[name].unit.latest)
        if "history" not in self._tasks and (name := next(linked, None)):
            self._wanting_history.remove(name)
            self._start("history", name, self._fetch_history(self._units[name]))
        if "job" not in self._tasks and not self._store.failing():
            for policy in self._units.values():
                policy.orders.tick(monotonic())
            owed = [(o, name) for name, each in self._units.items() if (o := each.next_order())]
            if owed:
                order, name = min(owed, key=lambda each: each[0].who is None)
                # To the back of the queue, so that every unit has its turn.
                self._units[name] = self._units.pop(name)
                self._start("job", name, self._train(self._units[name], order))

    def _start(self, kind: _Kind, name: str, work: Coroutine[None, None, None]) -> None:
        def ended(_: asyncio.Task[None]) -> None:
            del self._tasks[kind]
            self._news.set()

        self._tasks[kind] = name, (task := asyncio.create_task(work))
        task.add_done_callback(ended)

    def _interrupt(self, name: str, kind: _Kind) -> None:
        """Its order stays owed, so the job is done again as things now stand."""
        unit, task = self._tasks.get(kind, (None, None))
        if unit == name and task and task is not asyncio.current_task() and not task.cancelling():
            task.cancel()

    async def _fetch_history(self, policy: Policy) -> None:
        layout, config, store = policy.unit.layout, policy.config, self._store
        if policy.versions.active is not None or policy.have >= config.to_collect:
            return
        try:
            async with asyncio.timeout(_HISTORY_TIMEOUT_S):
                added = await fetch_history(self._history, store, layout, config)
            if added:
                news = f"{added:,} samples read from the server's history"
                policy.versions.announce("history", news)
                since, as_of = policy.state.start_at, policy.counter.collected
                count = partial(count_collected, layout=layout, since=since, need=config.to_collect)
                have = await store.read(count)
                policy.orders.stop_waiting()
                policy.has_collected(have, as_of)
        except Exception as error:
            why = error if isinstance(error, OperationError) else repr(error)
            log.warning("%s: no history from the server (%s); collecting instead", layout.unit, why)

    async def _train(self, policy: Policy, order: Order) -> None:
        try:
            job, as_of = policy.job(order), policy.counter.collected
            if not await self._store.flush():
                return
            data_dir = self._store.database.path.parent
            outcome, content = await run_job(job, data_dir, policy.config.training_time_limit)
            if isinstance(outcome, NoCandidate):
                results.on_no_candidate(policy, order, outcome, as_of)
                return
            model = await asyncio.to_thread(loads, content)
            results.on_candidate(policy, job, order, outcome, model, content, wall_clock())
            await requests.prune(policy, self._store)
        except OperationError as error:
            results.on_failure(policy, order, str(error), monotonic())
        except Exception as error:
            log.exception("%s: %s failed", policy.unit.name, order.words)
            results.on_failure(policy, order, repr(error), monotonic())
