"""Gives each unit its model, and runs their training one job at a time."""

import asyncio
import logging
from collections.abc import Collection, Coroutine, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from offnorm.agent.actions import Action
from offnorm.agent.config.plant import Config
from offnorm.agent.config.unit import UnitConfig
from offnorm.agent.errors import OperationError
from offnorm.agent.pipeline.health import Problem
from offnorm.agent.pipeline.records import Alarm
from offnorm.agent.pipeline.unit import Unit
from offnorm.agent.store.store import Store
from offnorm.agent.times import wall_clock
from offnorm.agent.training import install, marking, requests, results
from offnorm.agent.training.history import History, fetch_history
from offnorm.agent.training.job import NoCandidate, Order
from offnorm.agent.training.launcher import run_job
from offnorm.agent.training.model_files import SuppliedFile, read_supplied
from offnorm.agent.training.restore import Stored, count_collected, read_stored, restore
from offnorm.agent.training.state import TrainingState
from offnorm.agent.training.unit_training import UnitTraining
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
        self._units: dict[str, UnitTraining] = {}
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
            name: await install.prepare(file.model, file.content, config.units[name], {})
            for name, file in files.items()
        }
        # No `await` from here on.
        for name in self._units.keys() - same:
            self._remove(name)
        for name, found in stored.items():
            self._add(units[name], config.units[name], found)
        for name, file in files.items():
            training = self._units[name]
            _, imported = training.state.supplied or (None, None)
            if imported != file.sha256 or training.versions.active is None:
                install.adopt(training, supplied[name], "supplied", "the configuration", file.name)
            training.state.supplied = file.name, file.sha256
            training.save()
        for name in stored:
            if (path := config.units[name].model) is not None and name not in files:
                log.warning("%s: %s is gone, so the stored copy serves", name, path)
            self._begin(self._units[name])

    def _add(self, unit: Unit, config: UnitConfig, stored: Stored) -> None:
        interrupt = partial(self._interrupt, unit.name, "job")
        self._units[unit.name] = training = UnitTraining(
            unit, config, self._store, stored.versions, stored.marks, self._news.set, interrupt
        )
        restore(training, stored)

    def _begin(self, training: UnitTraining) -> None:
        unit, config = training.unit, training.config
        self._plan(training)
        if training.versions.active is None:
            unit.drop_model("the unit has no model")
            self._wanting_history.append(unit.name)
        elif training.has_other_tags:
            need = f"{config.to_collect:,} {'batches' if unit.is_batch else 'samples'}"
            then = "run `offnorm retrain`" if config.retrain == "never" else "it is retrained"
            training.state.last = (
                f"the unit's tags are not the model's; once {need} have been collected"
                f" with them, {then}"
            )
            training.save()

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
        for training in self._units.values():
            training.versions.save_again()
            for mark in training.marks:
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
        training = self._units[action.unit]
        done = await requests.perform(action, who, training)
        await training.versions.prune()
        return done

    async def take_verdict(self, alarm: Alarm, who: str) -> str:
        """Returns what follows from the verdict, in a few words."""
        return await marking.take_verdict(self._units[alarm.unit], alarm, who)

    def _plan(self, training: UnitTraining) -> None:
        if (schedule := training.config.schedule) is None:
            return
        if self._scheduler is None:
            from offnorm.agent.training.scheduler import Scheduler

            self._scheduler = Scheduler(self._on_due)
        training.state.ran = training.state.ran or wall_clock()
        training.save()
        self._scheduler.plan(training.unit.name, schedule, training.state.ran)

    def _on_due(self, name: str) -> None:
        if (training := self._units.get(name)) is not None:
            training.state.ran = wall_clock()
            training.save()
            training.on_schedule()

    async def run(self) -> None:
        try:
            while True:
                self._news.clear()
                if self._scheduler is not None and self._scheduler.clock_stepped():
                    for training in self._units.values():
                        self._plan(training)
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

    async def _fetch_history(self, training: UnitTraining) -> None:
        layout, config, store = training.unit.layout, training.config, self._store
        if training.versions.active is not None or training.have >= config.to_collect:
            return
        try:
            async with asyncio.timeout(_HISTORY_TIMEOUT_S):
                added = await fetch_history(self._history, store, layout, config)
            if added:
                news = f"{added:,} samples read from the server's history"
                training.versions.announce("history", news)
                since, as_of = training.state.start_at, training.counter.collected
                count = partial(count_collected, layout=layout, since=since, need=config.to_collect)
                have = await store.read(count)
                training.orders.stop_waiting()
                training.has_collected(have, as_of)
        except Exception as error:
            why = error if isinstance(error, OperationError) else repr(error)
            log.warning("%s: no history from the server (%s); collecting instead", layout.unit, why)

    async def _train(self, training: UnitTraining, order: Order) -> None:
        try:
            job, as_of = training.job(order), training.counter.collected
            if not await self._store.flush():
                return
            outcome, content = await run_job(job, training.config.training_time_limit)
            if isinstance(outcome, NoCandidate):
                results.on_no_candidate(training, order, outcome, as_of)
                return
            model = await asyncio.to_thread(loads, content)
            results.on_candidate(training, job, order, outcome, model, content)
            await training.versions.prune()
        except OperationError as error:
            results.on_failure(training, order, str(error))
        except Exception as error:
            log.exception("%s: %s failed", training.unit.name, order.words)
            results.on_failure(training, order, repr(error))
