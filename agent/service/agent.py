"""The agent: sources feed units, units feed the store, and everything else looks on."""

import asyncio
import logging
from collections.abc import AsyncIterator, Mapping
from functools import partial
from pathlib import Path
from time import monotonic

from offnorm.agent.actions import Action
from offnorm.agent.config.load import load_config
from offnorm.agent.config.plant import Config
from offnorm.agent.errors import InputError, OperationError, near_miss
from offnorm.agent.pipeline.health import Problem
from offnorm.agent.pipeline.health_board import MEMO_KEY, HealthBoard, Scope
from offnorm.agent.pipeline.outlook import unit_status
from offnorm.agent.pipeline.records import Event
from offnorm.agent.pipeline.samples import Samples
from offnorm.agent.pipeline.status import AgentStatus, SourceStatus, UnitStatus
from offnorm.agent.pipeline.unit import Unit
from offnorm.agent.service import operator
from offnorm.agent.service.parts import parts_of
from offnorm.agent.service.supervisor import Part, Supervisor
from offnorm.agent.service.units import build_unit, close_orphan, find_orphans
from offnorm.agent.source.collector import Collector
from offnorm.agent.store.store import Store
from offnorm.agent.times import SECOND, to_datetime, wall_clock
from offnorm.agent.training.trainer import Trainer
from offnorm.agent.web.listener import check_web
from offnorm.models.errors import ModelError

log = logging.getLogger(__name__)

_TICK_S = 1.0
_BETWEEN_SAMPLES_S = 3
_OVERDUE_AFTER_S = 10
_STALLED_AFTER_S = 15.0
_WRITER_STALLED_AFTER_S = 300.0


def _sources_of(config: Config) -> dict[str, object]:
    """Each source's settings with its units', since they stop and start together."""
    return {name: (each, config.units_of(name)) for name, each in config.sources.items()}


class Agent:
    def __init__(self, path: Path, config: Config, store: Store) -> None:
        self.config = config
        self.store = store
        self.units: dict[str, Unit] = {}
        self.collectors: dict[str, Collector] = {}
        self.trainer = Trainer(store, self._history)
        self._path = path
        self._sources = Supervisor()
        self._parts = Supervisor()
        self._board = HealthBoard(store.put, store.memos.get(MEMO_KEY), wall_clock())
        self._failures: dict[str, Problem] = {}
        self._fed: dict[str, float] = {}
        self._refusal: Problem | None = None
        self._ticked = monotonic()
        self._changing = asyncio.Lock()
        store.on_replaced = self._save_again

    async def start(self) -> None:
        if self.config.web is not None:
            check_web(self.config.web)
        await self._apply(self.config)

    async def reload(self) -> str:
        """Take up the file's new settings. If they are refused, the running ones stay."""
        async with self._changing:
            try:
                config = await asyncio.to_thread(load_config, self._path)
                if config.data_dir != self.config.data_dir:
                    raise InputError("data_dir has changed, which takes a restart")
                if config.web is not None:
                    check_web(config.web, self.config.web)
                await self._apply(config)
            except (InputError, ModelError, OperationError) as error:
                message = f"reload refused, so the earlier settings still run: {error}"
                self._refusal = Problem("reload_refused", message)
                raise InputError(message) from None
            finally:
                self._start_sources()  # any that a failed reload had stopped
            self._refusal = None
            self.store.put(Event("agent.reloaded", "settings reloaded"))
            return "settings reloaded"

    async def _apply(self, config: Config) -> None:
        """Rebuild what differs: all of it or, if this raises, none."""
        files = await self.trainer.read_files(config)
        changed = [name for name in self.units if config.units.get(name) != self.config.units[name]]
        units = {name: unit for name, unit in self.units.items() if name not in changed}
        with self.trainer.paused(changed):
            await self._sources.stop_all_but(_sources_of(config))
            # A unit is rebuilt from the store, so it would lose whatever is not there yet.
            if not await self.store.flush() and changed:
                raise OperationError(
                    f"units.{changed[0]} cannot change while the database cannot be written to"
                )
            for name, settings in config.units.items():
                if name not in units:
                    units[name] = await build_unit(name, settings, self.store, self.units.get(name))
                    units[name].units = partial(self._engineering_units, name)
            orphans = await find_orphans(set(units), self.store)
            await self.trainer.configure(config, units, files)
        self.config, self.units = config, {name: units[name] for name in config.units}
        for annunciator in orphans:
            close_orphan(annunciator, self.store)
        self._start_sources()
        parts = {"health": Part(self._tick_for_ever), **parts_of(self)}
        await self._parts.stop_all_but({name: part.settings for name, part in parts.items()})
        for name, part in parts.items():
            self._parts.start(name, part)

    def _start_sources(self) -> None:
        wanted = _sources_of(self.config)
        self.collectors = {
            name: self.collectors[name] if name in self._sources else self._collector(name)
            for name in wanted
            if self.config.units_of(name)
        }
        for name, collector in self.collectors.items():
            self._sources.start(name, Part(collector.run, wanted[name]))

    def _collector(self, name: str) -> Collector:
        config, served = self.config, self.config.units_of(name)
        last = {unit: self.units[unit].annunciator.time for unit in served}
        after = {unit: time for unit, time in last.items() if time is not None}
        return Collector(name, config.sources[name], served, config.data_dir, self._feed, after)

    async def stop(self) -> None:
        async with self._changing:
            await self._sources.stop_all_but({})
            for unit in self.units.values():
                unit.annunciator.save()
            await self._parts.stop_all_but({})

    def _feed(self, name: str, samples: Samples) -> None:
        unit = self.units[name]
        self._fed[name] = monotonic()
        try:
            unit.feed(samples)
            self._failures.pop(name, None)
        except Exception as error:
            if name not in self._failures:
                log.exception("%s: scoring failed", name)
            self._failures[name] = Problem("unit_failed", f"scoring failed: {error!r}")
        self._report_health(name, wall_clock())

    def _history(self, unit: str, span: int) -> AsyncIterator[Samples]:
        return self._collector_of(unit).read_history(unit, span)

    def _engineering_units(self, unit: str) -> dict[str, str]:
        """Empty until the unit's source has started, which is after its model is in force."""
        if unit not in self.units or self.config.units[unit].source not in self.collectors:
            return {}
        return {tag: info.unit for tag, info in self._collector_of(unit).tag_info(unit).items()}

    def _collector_of(self, unit: str) -> Collector:
        return self.collectors[self.config.units[unit].source]

    def _save_again(self) -> None:
        self.trainer.save_again()
        for unit in self.units.values():
            unit.annunciator.save()

    async def perform(self, action: Action, who: str) -> str:
        """Returns once the action is committed, or has been found not to be."""
        async with self._changing:
            if (unit := self.units.get(action.unit)) is None:
                hint = near_miss(action.unit, self.units)
                raise InputError(f"no unit named {action.unit!r}{hint}")
            done = await operator.perform(action, who, unit, self.store, self.trainer, wall_clock())
        if await self.store.flush():
            return done
        return f"{done} (in force, but not yet stored: the database cannot be written to)"

    async def _tick_for_ever(self) -> None:
        while True:
            now = wall_clock()
            for name, unit in self.units.items():
                unit.tick(now)
                self._report_health(name, now)
            for name, collector in self.collectors.items():
                self._board.update(Scope(source=name), collector.problems(), collector.clock, now)
            self._board.update(Scope(), self._problems(), None, now)
            for scope in self._board.scopes - {Scope()}:
                if scope.unit not in self.units and scope.source not in self.collectors:
                    self._board.update(scope, [], None, now)
            self._ticked = monotonic()
            await asyncio.sleep(_TICK_S)

    def _report_health(self, name: str, now: int) -> None:
        time = self.units[name].annunciator.time
        self._board.update(Scope(unit=name), self._unit_problems(name), time, now)

    def _unit_problems(self, name: str) -> list[Problem]:
        failure = [self._failures[name]] if name in self._failures else []
        statuses = partial(self._collector_of(name).tag_status, name)
        return failure + self.units[name].problems(statuses) + self.trainer.problems(name)

    def _problems(self) -> list[Problem]:
        refusal = [self._refusal] if self._refusal else []
        return self.store.problems() + self._sources.problems() + self._parts.problems() + refusal

    def turning(self) -> bool:
        """Whether the pipeline itself works, whatever the plant and the links do."""
        now, busy_since = monotonic(), self.store.busy_since
        return (
            now - self._ticked < _STALLED_AFTER_S
            and (busy_since is None or now - busy_since < _WRITER_STALLED_AFTER_S)
            and not any(self._sources.failure(name) for name in self.collectors)
        )

    def unit_status(self, name: str) -> UnitStatus:
        unit, source = self.units[name], self.config.units[name].source
        quiet_s = monotonic() - self._fed.get(name, 0)
        # At a long period, a tag that fails must not wait for the next sample to show.
        failed = self._collector_of(name).tag_status(name) if quiet_s > _BETWEEN_SAMPLES_S else {}
        blind = self._why_blind(name, quiet_s, failed)
        problems = self._unit_problems(name) + self.store.failing()
        return unit_status(unit, source, blind, problems, failed)

    def _why_blind(self, name: str, quiet_s: float, failed: Mapping[str, str]) -> str | None:
        unit, source = self.units[name], self.config.units[name].source
        collector = self._collector_of(name)
        if failure := self._sources.failure(source):
            return failure
        if not collector.delivering and (problems := collector.problems()):
            return f"{source}: {problems[0].message}"
        if failed.keys() >= set(unit.layout.tags):
            return f"no tag has a good value ({failed[unit.layout.tags[0]]})"
        if not collector.delivering:
            return f"{source}: connecting"
        if unit.latest is not None and collector.clock is not None:
            # By both clocks, since in a fast replay plant time runs far ahead between two blocks.
            late = abs(collector.clock - int(unit.latest.times[-1])) - unit.layout.period
            if min(late / SECOND, quiet_s) > _OVERDUE_AFTER_S:
                return "the last sample is too old; waiting for the next"
        return None

    def status(self) -> AgentStatus:
        return AgentStatus(
            running=True,
            time=to_datetime(wall_clock()),
            units=[self.unit_status(name) for name in self.units],
            sources=[
                SourceStatus(
                    name=name,
                    url=self.config.sources[name].url,
                    delivering=collector.delivering,
                    problems=collector.problems(),
                )
                for name, collector in self.collectors.items()
            ],
            problems=self._problems(),
        )
