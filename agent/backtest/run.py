"""Feeds a unit in plant time. The plant waits while a model is trained, so every run is alike."""

from collections.abc import Iterable, Iterator
from datetime import tzinfo
from functools import partial

import numpy as np

from offnorm.agent.backtest.engineer import WHO, Engineer
from offnorm.agent.backtest.memory import MemoryStore
from offnorm.agent.config.unit import UnitConfig
from offnorm.agent.learning import install, results
from offnorm.agent.learning.candidates.making import work
from offnorm.agent.learning.job import NoCandidate
from offnorm.agent.learning.policy import Policy
from offnorm.agent.pipeline.annunciator import Annunciator
from offnorm.agent.pipeline.health_board import HealthBoard, Scope
from offnorm.agent.pipeline.records import Block, Event, Origin
from offnorm.agent.pipeline.samples import Samples
from offnorm.agent.pipeline.unit import Unit
from offnorm.agent.store.retention import Limits
from offnorm.agent.times import LATEST
from offnorm.agent.training.scheduler import Trigger
from offnorm.models.file import dumps
from offnorm.models.model import Model

STEP_ROWS = 64
"""The samples that are scored at one go, after which people act and training is done.

A step never ends early for a known fault: that would change the rounding of the scores before it.
"""


class Backtest:
    """`model` is the first one, if the unit is not to teach itself. `zone` is the schedule's."""

    def __init__(
        self,
        config: UnitConfig,
        model: Model | None,
        engineer: Engineer,
        zone: tzinfo,
        limits: Limits,
    ) -> None:
        layout = config.layout("unit")
        self.store = store = MemoryStore(layout, limits)
        annunciator = Annunciator(layout.unit, store.put, partial(store.next_id, "alarms"))
        # The file has said already which batch ids are idle.
        self._unit = Unit(layout, annunciator, store.put, idle_batch="")
        self._policy = Policy(self._unit, config, store, [], [], lambda: None, lambda: None)
        self.skipped: list[tuple[int, str]] = []
        """The trainings that gave no candidate, and why."""
        self._model = model
        self._engineer = engineer
        self._trigger = None if config.schedule is None else Trigger(config.schedule, zone)
        self._due: int | None = None
        self._board = HealthBoard(store.put, None, 0)

    @property
    def shortfall(self) -> str:
        """How far a unit that has no model yet has got."""
        return self._unit.learning.words if self._unit.learning else ""

    def run(self, feed: Iterable[Samples]) -> Iterator[list[Block | Event]]:
        """What the agent would have stored, a step at a time."""
        for samples in feed:
            times = samples.rows.times
            assert times is not None
            start = 0
            while start < len(times):
                self._before(int(times[start]))
                stop = min(start + STEP_ROWS, int(np.searchsorted(times, self._due or LATEST)))
                self._unit.feed(samples[start:stop])
                self._report_health(int(times[stop - 1]))
                news, self.store.news, start = self.store.news, [], stop
                yield news

    def _before(self, now: int) -> None:
        """All that happens between the last sample and the one at `now`."""
        policy = self._policy
        if (model := self._model) is not None:
            self._model, prepared = None, install.prepare(model, dumps(model), policy.config, {})
            install.adopt(policy, prepared, Origin.SUPPLIED, WHO, "", now)
        self._engineer.act(policy, now)
        if self._trigger is not None and (self._due is None or now >= self._due):
            if self._due is not None and not policy.on_schedule() and policy.versions.active:
                self.skipped.append((now, "retraining still waits for new samples"))
            self._due = self._trigger.next_after(now)
        while order := policy.next_order():
            job, as_of = policy.job(order), policy.counter.collected
            outcome, content = work(job, self.store)
            if isinstance(outcome, NoCandidate):
                results.on_no_candidate(policy, order, outcome, as_of)
                self.skipped.append((now, policy.state.last))
            else:
                model = self.store.load(content)
                results.on_candidate(policy, job, order, outcome, model, content, now)
                policy.versions.prune(())

    def _report_health(self, time: int) -> None:
        problems = self._unit.problems(dict) + self._policy.problems()
        self._board.update(Scope(unit=self._unit.name), problems, time, time)
