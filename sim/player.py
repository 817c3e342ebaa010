"""Plays a feed through the server: keeps the clock, sets the pace, and makes events happen."""

import asyncio
import logging
import math
import time
from collections import Counter, deque
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace

from offnorm.sim.errors import SimError
from offnorm.sim.events import INSTRUMENT_FAULTS, LINK_FAULTS, Event
from offnorm.sim.feeds import NO_DATA, OUT_OF_SERVICE, TICK, Feed, Frame, blank
from offnorm.sim.instruments import Instruments
from offnorm.sim.plant import Plant, require
from offnorm.sim.server.archive import Archive, to_datetime
from offnorm.sim.server.methods import add_methods
from offnorm.sim.server.server import LOOPBACK, PlantServer, serve

log = logging.getLogger(__name__)

RUN_OUT = 3
"""Periods that the clock runs on at speed after the end, so that clients close the last sample."""
_STEP_SECONDS = 0.05  # how often the clock moves between rows
_CATCH_UP_SECONDS = 0.25  # time lost to a slow client beyond this is not made up
_BREATH_SECONDS = 0.001  # after each step's worth of work, for the server to answer in
_NOTICE_SECONDS = 2.0  # at top speed, a client gets this long to notice a link go, and return

Step = tuple[int, bool, Event | Callable[[], None]]
"""At this time an event starts (True) or ends (False), or a cue is called."""


class Player:
    """speed:    plant seconds per second; infinity is as fast as the slowest client takes rows.
    hold:     keep the first row until a client has subscribed.
    cues:     what to call when, counted from the start as events are.
    history:  this much of the feed has already happened when the server starts.
    duration: how long to play from then; None is to the end of the feed.
    """

    server: PlantServer

    def __init__(
        self,
        feed: Feed,
        speed: float,
        *,
        hold: bool,
        events: Sequence[Event] = (),
        cues: Sequence[tuple[int, Callable[[], None]]] = (),
        history: int = 0,
        duration: int | None = None,
        seed: int = 0,
    ) -> None:
        self.feed = feed
        self._speed = speed
        self.instruments = Instruments(feed.tags, seed)
        self.archive = Archive(len(feed.tags), feed.labels)
        self.finished = asyncio.Event()
        self._hold = hold
        self._standing: Counter[int] = Counter()  # process faults; a scenario's may overlap
        self._link_faults: Counter[str] = Counter()
        self._anchor = (0, 0.0)  # a plant time, and the monotonic time at which it was due
        self._delivered = 0
        self._breathed = 0.0
        for event in events:
            self._check(event)

        assert feed.due is not None
        self.start = feed.due + history
        while feed.due is not None and feed.due < self.start:
            self.archive.append(feed.take())
        if feed.due is None:
            raise SimError(f"{feed.name} ends within its history; ask for less --history")
        self.end = math.inf if duration is None else self.start + duration
        steps: list[Step] = [(self.start + at, True, cue) for at, cue in cues]
        steps += [(self.start + event.at, True, event) for event in events]
        steps += [(self.start + e.at + e.duration, False, e) for e in events if e.duration]
        self._agenda = deque(sorted(steps, key=lambda step: step[:2]))
        # Clients are shown the first row while they subscribe, so it is taken ahead of its time.
        for event in events:
            if event.at == 0 and event.kind == "fault":
                self._plant().start_fault(event.number)
        self._first = feed.take()
        idle = {feed.batch_label: ""} if feed.batch_label and not history else {}
        waiting = {**self._first.labels, **idle}
        self.archive.append(replace(self._first, time=self._first.time - TICK, labels=waiting))

    @asynccontextmanager
    async def serving(self, port: int, host: str = LOOPBACK) -> AsyncIterator[str]:
        """Serve and play while the block lasts. Gives the server's address."""
        feed = self.feed
        async with serve(feed.name, feed.tags, feed.labels, self.archive, host, port) as server:
            self.server = server
            await add_methods(server, self)
            playing = asyncio.create_task(self._play())
            owner = asyncio.current_task()
            assert owner is not None
            playing.add_done_callback(lambda task: task.cancelled() or owner.cancel())
            try:
                yield server.url
            finally:
                if not playing.cancel():
                    playing.result()

    def set_speed(self, speed: float) -> None:
        self._speed, self._anchor = speed, (self.archive.now, time.monotonic())

    def start_fault(self, number: int) -> None:
        self._plant().start_fault(number)
        self._standing[number] += 1

    def clear_fault(self, number: int) -> None:
        self._plant().clear_fault(number)
        del self._standing[number]

    def change_mode(self, number: int) -> None:
        self._plant().change_mode(number)

    def start_instrument_fault(self, tag: str, kind: str, size: float) -> None:
        self.instruments.start(Event(kind, tag=tag, size=size), self.archive.now)

    def clear_instrument_fault(self, tag: str) -> None:
        self.instruments.repair(tag)

    def _plant(self) -> Plant:
        if self.feed.plant is None:
            raise SimError(
                f"{self.feed.name} is a recording, so it has no process faults or modes; "
                "instrument and link faults do apply to it"
            )
        return self.feed.plant

    def _check(self, event: Event) -> None:
        if event.kind == "fault":
            require("fault", event.number, self._plant().faults)
        elif event.kind == "mode":
            require("mode", event.number, self._plant().modes)
        elif event.kind in INSTRUMENT_FAULTS:
            self.instruments.check(event)

    async def _play(self) -> None:
        feed, archive, subscriptions = self.feed, self.archive, self.server.subscriptions
        if self._hold:
            log.info("%s: holding the first row until a client subscribes", feed.name)
            await subscriptions.subscribed()
        self._anchor, self._delivered = (archive.now, time.monotonic()), archive.now
        await self._happen(self._first.time)
        await self._run_to(self._first.time)
        self._show(self._first)
        while feed.due is not None:
            if feed.due >= self.end:
                await self._run_to(archive.time(archive.end - 1) + feed.period)
                self._show(blank(feed, archive.now + TICK, OUT_OF_SERVICE))
                break
            await self._happen(feed.due)
            await self._run_to(feed.due)
            if archive.end % subscriptions.window == 0:
                # The clock is no measure of the backlog where rows are closer than the period.
                await subscriptions.deliver(self._delivered)
            frame = feed.take()
            if frame.leap:
                await subscriptions.deliver(archive.now)
            self._show(frame)
            if frame.leap and feed.due is not None:
                archive.now = feed.due - TICK
                await subscriptions.deliver(archive.now)
                self._anchor = (archive.now, time.monotonic())
        await self._run_out()

    async def _run_out(self) -> None:
        feed, archive = self.feed, self.archive
        self.end = archive.now
        self._link_faults.clear()
        self.server.mend_link()
        await self._run_to(archive.now + RUN_OUT * feed.period)
        await self.server.subscriptions.deliver(archive.now)
        ending = feed.ending or "the last row has been sent"
        log.info("%s: %s; the tags are out of service", feed.name, ending)
        self.finished.set()
        # In real time from here, or clients would store empty samples as fast as they can.
        self.set_speed(min(self._speed, 1.0))
        while True:
            await self._run_to(archive.now + feed.period + TICK)

    def _show(self, frame: Frame) -> None:
        if self._link_faults["restart"]:
            # A server that is down records nothing, so its history has a hole too.
            nothing = blank(self.feed, frame.time, NO_DATA)
            frame = replace(nothing, labels=dict.fromkeys(self.feed.labels))
        elif frame.values is not None:
            frame = replace(frame, values=self.instruments.read(frame.time, frame.values))
        self.archive.append(frame)

    async def _happen(self, until: int) -> None:
        while self._agenda and self._agenda[0][0] <= until:
            at, starts, event = self._agenda.popleft()
            await self._run_to(at)
            if not isinstance(event, Event):
                event()
                continue
            moment = f"{to_datetime(at):%Y-%m-%d %H:%M:%S}"
            log.info("%s: %s: %s %s", self.feed.name, moment, event, "starts" if starts else "ends")
            if event.kind in LINK_FAULTS:
                await self._set_link(event, starts)
            elif event.kind == "mode":
                self.change_mode(event.number)
            elif event.kind == "fault":
                self._set_fault(event.number, starts)
            elif event.kind in INSTRUMENT_FAULTS and starts:
                self.instruments.start(event, at)
            else:
                self.instruments.clear(event)

    def _set_fault(self, number: int, starts: bool) -> None:
        if starts:
            self.start_fault(number)
        elif self._standing[number] > 1:
            self._standing[number] -= 1
        else:
            self.clear_fault(number)

    async def _set_link(self, event: Event, starts: bool) -> None:
        self._link_faults[event.kind] += 1 if starts else -1
        if starts:
            await self.server.subscriptions.deliver(self.archive.now)
            self.server.cut_link()
            # Sessions time out as they would in that much plant time, whatever the speed.
            lasts = (event.duration or math.inf) if event.kind == "outage" else math.inf
            await self.server.expire_sessions(lasts / 1e6)
            if self._speed == math.inf:
                await asyncio.sleep(_NOTICE_SECONDS)
        elif not self._link_faults.total():
            self.server.mend_link()
            if self._speed == math.inf:
                await self.server.subscriptions.subscribed()
                await asyncio.sleep(_NOTICE_SECONDS)

    async def _run_to(self, moment: int) -> None:
        """Run the clock until just before `moment`, no faster than the speed and the clients."""
        archive, subscriptions = self.archive, self.server.subscriptions
        stride = subscriptions.window * self.feed.period
        if time.monotonic() - self._breathed > _STEP_SECONDS:
            # A plant that cannot keep up with the speed never waits, and would lock clients out.
            await asyncio.sleep(_BREATH_SECONDS)
            self._breathed = time.monotonic()
        while archive.now < moment - TICK:
            goal = min(moment - TICK, archive.now + stride)
            if goal - self._delivered > stride:
                # Whoever has heard nothing lately hears now, ahead of its publishing interval.
                await subscriptions.deliver(goal - stride)
                await asyncio.sleep(0)
                heard = [listener.sent_until for listener in subscriptions.listeners()]
                self._delivered = min(heard, default=archive.now)
            if self._speed < math.inf:
                goal = await self._pace(goal)
            elif not self._link_faults.total() and not subscriptions.listeners():
                await subscriptions.subscribed()
            archive.now = goal

    async def _pace(self, goal: int) -> int:
        """Wait for the clock's next step towards `goal`, and return where it then stands."""
        origin, began = self._anchor
        rate = self._speed * 1e6
        goal = min(goal, self.archive.now + math.ceil(_STEP_SECONDS * rate))
        wait = began + (goal - origin) / rate - time.monotonic()
        if wait > 0:
            await asyncio.sleep(wait)
        elif wait < -_CATCH_UP_SECONDS:
            self._anchor = (goal, time.monotonic())
        return goal
