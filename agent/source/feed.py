"""From a source's deliveries to each unit's samples and gaps, on plant time. No I/O."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from offnorm.agent.config.source import SourceConfig
from offnorm.agent.pipeline.clock import JITTER, PlantClock, Tick, silences
from offnorm.agent.pipeline.health import Problem
from offnorm.agent.pipeline.heartbeat import Heartbeat
from offnorm.agent.pipeline.readings import LONG_AGO, Readings
from offnorm.agent.pipeline.sampler import Sampler, Wiring, select, times_of
from offnorm.agent.pipeline.samples import Samples
from offnorm.agent.pipeline.stamps import Stamper, Stamps
from offnorm.agent.source.counters import Counters
from offnorm.agent.source.nodes import Nodes
from offnorm.agent.source.publishing import Delivery
from offnorm.agent.source.rates import Rates
from offnorm.agent.source.values import Values
from offnorm.agent.times import SECOND, describe_duration, format_time
from offnorm.models.rows import Flags

_LONGEST_RACE = 1000  # periods without any value that a racing clock may cross
_BUSY = 5  # messages with values, within a stretch, that make another without any a stall
_CLOCK_OFFSET = 30 * SECOND
_OVERFLOW_STANDS = 60 * SECOND


class Gap(NamedTuple):
    """The subscription knows nothing of the time before `until`. History may, if `fillable`."""

    until: int
    fillable: bool = True


Events = list[tuple[str, Samples | Gap]]


class Feed:
    def __init__(
        self, config: SourceConfig, nodes: Nodes, periods: Mapping[str, int], counters: Counters
    ) -> None:
        self.clock = PlantClock()
        self.beating = True
        self._config = config
        self._nodes = nodes
        self._counters = counters
        self._groups: dict[int, dict[str, Wiring]] = defaultdict(dict)
        for unit, period in periods.items():
            self._groups[period][unit] = nodes.wiring[unit]
        self._samplers: list[Sampler] = []
        self._stamper = Stamper(len(nodes))
        self._heartbeat: Heartbeat | None = None
        if nodes.heartbeat is not None:
            self._heartbeat = Heartbeat(nodes.heartbeat, config.heartbeat_timeout)
        self._listening_since = 0
        self._heartbeat_stopped = False
        self._received = 0
        self._overflowed = LONG_AGO
        self._busy = deque([LONG_AGO], _BUSY)  # the times of the last messages with values

    @property
    def astray(self) -> Flags:
        """The items whose source times are by another clock than the server's."""
        return self._stamper.astray

    def forget(self) -> None:
        """The subscription has ended, and no value is held beyond it."""
        self._samplers = []

    def take(self, delivery: Delivery, rates: Rates) -> Iterator[Events]:
        values = delivery.values
        self._received = delivery.received
        tick = self.clock.tick(delivery.published, delivery.received, len(values.item) > 0)
        newest = max(delivery.newest, tick.now)
        if tick.step == "lost" and self._samplers:
            newest = tick.now  # any later time was the old clock's
        if tick.step == "lost" or not self._samplers:
            tick = Tick(tick.now, tick.now, "lost")
            yield self._start(tick.now)
        elif delivery.published < tick.before and self.clock.stuck_at is None:
            self._stamper.doubt_all()

        readings = Readings.absent(0)
        if len(values.item):
            stamps = self._stamp(values, tick, newest)
            rates.by_message[values.item[stamps.untimed]] = True
            readings = values.readings(stamps.times)
            yield self._losses(values, stamps, tick, rates)
            for sampler in self._samplers:
                sampler.add(readings)
                self._counters.late += sampler.late
                sampler.late = 0
            if self._heartbeat:
                self._heartbeat.add(readings)

        behind = max(int(rates.sampling.max(initial=0)), self._stamper.lag)
        until = tick.now - self._config.wait - behind
        jumped = False
        for sampler in self._samplers:
            for start, resume in self._unwatched(sampler.period, readings, tick, rates):
                jumped = tick.step != "on"
                yield from self._close(sampler, start)
                sampler.skip_to(resume)
            yield from self._close(sampler, until)
        self._counters.clock_jumps += jumped
        if len(values.item):
            self._busy.append(tick.now)
        if self._heartbeat:
            self._listen(self._heartbeat, tick, until)

    def problems(self, wall: int) -> list[Problem]:
        clock, found = self.clock, []
        if self._heartbeat_stopped:
            message = "the heartbeat has stopped, so no value is used; check that the PLC runs"
            found.append(Problem("heartbeat_stopped", message))
        if clock.stopped:
            message = "the server's clock stands still, so no sample closes; check the server"
            found.append(Problem("clock_stopped", message))
        elif clock.stuck_at is not None:
            message = (
                f"the server's clock is stuck at {format_time(clock.stuck_at)}, so offnorm counts "
                "on from there; set the server's clock"
            )
            found.append(Problem("clock_stuck", message))
        elif clock.now is not None and clock.real_time and abs(clock.now - wall) > _CLOCK_OFFSET:
            message = (
                f"the server's clock is {describe_offset(clock.now - wall)}, and samples carry "
                "the server's time; set both clocks by NTP"
            )
            found.append(Problem("clock_offset", message))
        if self._received - self._overflowed < _OVERFLOW_STANDS:
            message = "the server's queues overflow; allow longer ones, or set a longer `sampling`"
            found.append(Problem("overflow", message))
        return found

    def _start(self, now: int) -> Events:
        self._counters.clock_jumps += bool(self._samplers)
        for sampler in self._samplers:
            sampler.move_to(now)
        self._samplers = self._samplers or [
            Sampler(period, units, len(self._nodes), now) for period, units in self._groups.items()
        ]
        self._stamper.restart()
        self._busy.append(LONG_AGO)
        self._listening_since = now
        if self._heartbeat:
            self._heartbeat.restart()
        return [(unit, Gap(now)) for unit in self._nodes.wiring]

    def _stamp(self, values: Values, tick: Tick, newest: int) -> Stamps:
        source, server = values.source_time, values.server_time
        if (stuck := self.clock.stuck_at) is not None:
            source, server = (np.where(t <= stuck, LONG_AGO, t) for t in (source, server))
        times, untimed = self._stamper.stamp(
            values.item, source, server, values.good, tick.before, newest
        )
        if tick.step == "lost":  # the first sample holds every first value
            times = np.where(times == source, times, np.minimum(times, tick.now))
        return Stamps(times, untimed)

    def _losses(self, values: Values, stamps: Stamps, tick: Tick, rates: Rates) -> Events:
        """Where seconds of values were dropped or have no times, none must be held instead."""
        dropped = values.overflowed
        if count := int(np.count_nonzero(dropped)):
            self._counters.overflows += count
            self._overflowed = self._received
        usual = rates.publishing + JITTER
        if tick.now - tick.before <= usual or tick.step != "on":
            return []
        dropped[stamps.untimed] = True
        # Not every server flags an overflow, so the oldest value of a full queue may follow one.
        counts = np.bincount(values.item, minlength=len(self._nodes))
        oldest = (counts.cumsum() - rates.queue)[counts >= rates.queue]
        dropped[np.argsort(values.item, kind="stable")[oldest]] = True
        known_from = np.full(len(self._nodes), LONG_AGO)
        np.maximum.at(known_from, values.item[dropped], stamps.times[dropped])
        return [
            (unit, Gap(until))
            for period, units in self._groups.items()
            for unit, wiring in units.items()
            if (until := int(known_from[wiring.items].max())) - tick.before > max(usual, period)
        ]

    def _unwatched(
        self, period: int, readings: Readings, tick: Tick, rates: Rates
    ) -> list[tuple[int, int]]:
        """For each stretch that the server skipped: the last time to close, and where to go on."""
        if tick.step in ("on", "lost"):
            # A busy server that falls silent, and then has no value from that time, was stalled.
            usual = max(rates.publishing + JITTER, period, tick.before - min(self._busy))
            if tick.now - tick.before <= usual:
                return []
            return silences(readings.time, tick.before, tick.now - self._stamper.lag, usual)
        explained = max(tick.real, 0) + JITTER
        if tick.step == "jump":
            found = silences(readings.time, tick.before, tick.now, explained)
            if len(found) == 1:
                return found
        longest = max(explained, _LONGEST_RACE * period)
        found = silences(readings.time, tick.before, tick.now, longest)
        # The last value before the stretch still gets its sample.
        return [(at + -at % period if at > tick.before else at, end) for at, end in found]

    def _close(self, sampler: Sampler, until: int) -> Iterator[Events]:
        for block in sampler.close(until):
            times = times_of(block[0][1])
            if self._heartbeat is None or (alive := self._heartbeat.alive(times)).all():
                yield list(block)
                continue
            for start, stop in pairwise([0, *np.flatnonzero(np.diff(alive)) + 1, len(alive)]):
                if alive[start]:
                    yield [(unit, select(samples, slice(start, stop))) for unit, samples in block]
                    continue
                # Before its first beat is due, nothing says that the heartbeat has stopped.
                until = int(times[stop - 1]) + 1
                early = until <= self._listening_since + self._heartbeat.timeout
                gap = Gap(until, fillable=early and not self._heartbeat_stopped)
                yield [(unit, gap) for unit, _ in block]

    def _listen(self, heartbeat: Heartbeat, tick: Tick, closed: int) -> None:
        if tick.step == "jump":
            self._listening_since = tick.now
        heartbeat.forget(closed)
        self.beating = bool(heartbeat.alive(np.array([tick.now]))[0])
        overdue = tick.now - self._listening_since > self._config.heartbeat_timeout
        self._heartbeat_stopped = not self.beating and (overdue or self._heartbeat_stopped)


def describe_offset(offset: int) -> str:
    if abs(offset) < SECOND:
        return "within a second of this box's"
    return f"{describe_duration(abs(offset))} {'ahead of' if offset > 0 else 'behind'} this box's"
