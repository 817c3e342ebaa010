"""Handing each unit its samples in order and once: after an outage, history first, then live."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import replace

from asyncua import ua

from offnorm.agent.pipeline.health import Problem
from offnorm.agent.pipeline.sampler import select, times_of
from offnorm.agent.pipeline.samples import Samples
from offnorm.agent.source.counters import Counters
from offnorm.agent.source.errors import SourceError, explain
from offnorm.agent.source.feed import Gap
from offnorm.agent.times import SECOND
from offnorm.models.rows import UNKNOWN

log = logging.getLogger(__name__)

FILL_TIME = 60.0  # seconds that live samples may wait for history
_MAX_WAITING = 2_000_000  # values in those samples
_MAX_TRIES = 3
_WAIT_OUT = 10 * SECOND  # a clock that steps back further opens a new segment
_FAILURE_STANDS = 600.0

ReadHistory = Callable[[str, int, int], AsyncIterator[Samples]]


class Outlet:
    def __init__(
        self,
        periods: Mapping[str, int],
        resume_after: Mapping[str, int],
        backfill: int,
        on_samples: Callable[[str, Samples], None],
        counters: Counters,
    ) -> None:
        self._periods = periods
        self._last = dict(resume_after)
        self._backfill = backfill
        self._on_samples = on_samples
        self._counters = counters
        self._waiting: dict[str, deque[Samples | Gap]] = {}  # each behind a gap to be filled
        self._waiting_values = 0
        self._work = asyncio.Event()
        self._tries = 0
        self._filled: dict[str, Samples] = {}  # the last sample from history
        self._failing: set[str] = set()
        self._failure = ("", 0.0)

    @property
    def caught_up(self) -> bool:
        return not self._waiting

    def problems(self) -> list[Problem]:
        reason, until = self._failure
        message = f"the server's history could not be read ({reason}); the gap stays a gap"
        return [Problem("history_failed", message)] if time.monotonic() < until else []

    def report(self, reason: str) -> None:
        self._failure = (reason, time.monotonic() + _FAILURE_STANDS)

    def put(self, unit: str, event: Samples | Gap) -> None:
        if unit in self._waiting or self._needs_history(unit, event):
            self._waiting.setdefault(unit, deque()).append(event)
            self._waiting_values += event.quality.size if isinstance(event, Samples) else 0
            self._work.set()
        else:
            self._pass(unit, event)

    async def fill(self, read: ReadHistory) -> None:
        """Runs while connected. If the link is cut, the next connection goes on from there."""
        while True:
            await self._work.wait()
            self._tries += 1
            deadline = time.monotonic() + FILL_TIME
            if self._tries > _MAX_TRIES:
                self.report("the link was lost each time")
                deadline = 0
            while self._waiting:
                unit, queue = next(iter(self._waiting.items()))
                while queue:
                    event = queue[0]
                    if (
                        deadline
                        and isinstance(event, Gap)
                        and self._needs_history(unit, event)
                        and not await self._fill(read, unit, event, deadline)
                    ):
                        deadline = 0  # the other units would fare no better
                    self._pass(unit, queue.popleft())
                    await asyncio.sleep(0)
                del self._waiting[unit]
            self._tries = self._waiting_values = 0
            self._work.clear()

    async def _fill(self, read: ReadHistory, unit: str, gap: Gap, deadline: float) -> bool:
        """False if time ran out."""
        start = max(self._last[unit] + 1, gap.until - self._backfill)
        try:
            async with asyncio.timeout(deadline - time.monotonic()):
                async for samples in read(unit, start, gap.until):
                    self._pass(unit, samples)
                    self._filled[unit] = select(samples, slice(-1, None))
                    self._counters.filled += len(samples.rows)
                    self._tries = 1
                    if self._waiting_values > _MAX_WAITING:
                        raise TimeoutError
                    await asyncio.sleep(0)
        except TimeoutError:
            self.report("it took too long")
            return False
        except (SourceError, ua.UaError) as error:
            self.report(explain(error))
        return True

    def _needs_history(self, unit: str, event: Samples | Gap) -> bool:
        if not isinstance(event, Gap) or not event.fillable or unit not in self._last:
            return False
        period = self._periods[unit]
        return (self._last[unit] // period + 1) * period < event.until

    def _pass(self, unit: str, event: Samples | Gap) -> None:
        last = self._last.get(unit)
        if isinstance(event, Gap):
            ahead = -1 if last is None else last - event.until
            if ahead < 0 or (event.fillable and ahead > max(_WAIT_OUT, self._periods[unit])):
                self._last[unit] = event.until - 1
            return
        times = times_of(event)
        if last is not None and times[0] <= last:
            if times[-1] <= last:
                return
            event = select(event, times > last)
        self._last[unit] = int(times[-1])
        if unit in self._filled:
            event = _follow(self._filled.pop(unit), event, self._periods[unit])
        self._counters.samples += len(event.rows)
        try:
            self._on_samples(unit, event)
        except Exception:  # one unit's fault stops no other
            if unit not in self._failing:
                log.exception("%s: could not take its samples", unit)
            self._failing.add(unit)
        else:
            self._failing.discard(unit)


def _follow(before: Samples, samples: Samples, period: int) -> Samples:
    """A batch may start just where history ends and the subscription begins: neither saw it."""
    if times_of(samples)[0] - times_of(before)[0] != period:
        return samples
    changed = {role: flags.copy() for role, flags in samples.changed.items()}
    for role, flags in changed.items():
        labels = {before.rows.controls[role][0], samples.rows.controls[role][0]}
        flags[0] |= len(labels - {UNKNOWN}) == 2
    return replace(samples, changed=changed)
