"""One source, from the socket to samples. It owns the link's health and never gives up."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from asyncua import ua
from cryptography import x509

from offnorm.agent.config.source import SourceConfig
from offnorm.agent.config.unit import UnitConfig
from offnorm.agent.errors import InputError
from offnorm.agent.pipeline.health import Problem
from offnorm.agent.pipeline.heartbeat import Heartbeat
from offnorm.agent.pipeline.sampler import times_of
from offnorm.agent.pipeline.samples import Samples
from offnorm.agent.security.certificates import Pki
from offnorm.agent.source.counters import Counters
from offnorm.agent.source.errors import LINK_ERRORS, SecurityRefused, Silence, SourceError, explain
from offnorm.agent.source.feed import Feed, Gap
from offnorm.agent.source.history import History, HistoryError
from offnorm.agent.source.items import Items
from offnorm.agent.source.labels import TagInfo, read_info
from offnorm.agent.source.nodes import Nodes
from offnorm.agent.source.outlet import Outlet
from offnorm.agent.source.publishing import Publisher
from offnorm.agent.source.session import Session
from offnorm.agent.source.ticket import Ticket
from offnorm.agent.tasks import together
from offnorm.agent.times import format_time, from_datetime, wall_clock

log = logging.getLogger(__name__)

_FIRST_PAUSE = 0.1
_MAX_RESUMES = 3  # that bring nothing, before the session is given up
_MAX_HISTORY_TRIES = 3
_REVIEW_INTERVAL = 1.0
_LONGEST_TURN = 0.05  # seconds of catching up before the event loop's other work gets its turn


@dataclass
class _Link:
    """What lasts as long as one session."""

    session: Session
    items: Items
    publisher: Publisher
    expires: int | None  # the server's certificate
    resumes: int = 0
    described: bool = False


class Collector:
    """`resume_after` has the time of each unit's last stored sample, if it has one."""

    def __init__(
        self,
        name: str,
        config: SourceConfig,
        units: Mapping[str, UnitConfig],
        data_dir: Path,
        on_samples: Callable[[str, Samples], None],
        resume_after: Mapping[str, int],
    ) -> None:
        self.name = name
        self.counters = Counters()
        self._config = config
        self._pki = Pki(data_dir)
        self._ticket = Ticket(name, config.url, data_dir)
        self._nodes = Nodes(name, config, units, data_dir)
        self._periods = {name: unit.period for name, unit in units.items()}
        self._feed = Feed(config, self._nodes, self._periods, self.counters)
        self._outlet = Outlet(
            self._periods, resume_after, config.backfill, on_samples, self.counters
        )
        self._link: _Link | None = None
        self._events: Iterator[tuple[str, Samples | Gap]] = iter(())
        self._up = asyncio.Event()
        self._outage: Problem | None = None
        self._warnings: list[Problem] = []
        self._reviewed = 0.0
        self._first_subscribed: int | None = None
        self._info: dict[int, TagInfo] = {}

    @property
    def clock(self) -> int | None:
        return self._feed.clock.now

    @property
    def delivering(self) -> bool:
        """Whether the samples handed on so far reach to the present."""
        return (
            self._up.is_set()
            and self._link is not None
            and self._link.items.any_live
            and self._feed.beating
            and not self._feed.clock.stopped
            and self._outlet.caught_up
        )

    def problems(self) -> list[Problem]:
        return ([self._outage] if self._outage else []) + self._warnings

    def tag_status(self, unit: str) -> dict[str, str]:
        """The status of each tag that is not good. An outage is no tag's fault."""
        if self._link is None:
            return {}
        items, numeric = self._link.items, self._nodes.wiring[unit].tags
        return {
            tag: fault
            for tag, item in self._nodes.named(unit).items()
            if (fault := items.fault(item, text_will_do=tag not in numeric))
        }

    def tag_info(self, unit: str) -> dict[str, TagInfo]:
        tags = self._nodes.wiring[unit].tags
        return {tag: self._info[item] for tag, item in tags.items() if item in self._info}

    async def read_history(self, unit: str, span: int) -> AsyncIterator[Samples]:
        """The unit's samples in the `span` before this collector first subscribed, oldest first."""
        await self._up.wait()
        assert self._first_subscribed is not None
        end = self._first_subscribed
        start, tries = max(end - span, 0), 0
        while True:
            try:
                async for samples in self._history(unit, start, end):
                    start, tries = int(times_of(samples)[-1]) + 1, 0
                    yield samples
                    await asyncio.sleep(0)
                return
            except LINK_ERRORS as error:
                tries += 1
                if tries == _MAX_HISTORY_TRIES or isinstance(error, HistoryError):
                    self._outlet.report(explain(error))
                    return
            await asyncio.sleep(_FIRST_PAUSE)
            await self._up.wait()

    async def run(self) -> None:
        """Until cancelled."""
        pause = _FIRST_PAUSE
        try:
            while True:
                began, served = time.monotonic(), self.counters.samples
                try:
                    await self._serve(await self._connect())
                except Exception as error:
                    longest = await self._lose(error)
                    pause = _FIRST_PAUSE if self.counters.samples > served else 2 * pause
                    pause = longest if longest > SourceError.pause else min(pause, longest)
                await asyncio.sleep(began + pause - time.monotonic())
        finally:
            self._up.clear()
            await self._end_session()

    async def _connect(self) -> _Link:
        if link := self._link:
            try:
                await link.session.resume()
                link.resumes += 1
                await link.items.check_namespaces()
                if link.resumes <= _MAX_RESUMES:
                    return link
            except (SourceError, ua.UaError) as error:
                log.debug("%s: the session cannot be resumed: %s", self.name, explain(error))
            await self._end_session()
        session = Session(self._config, self._pki, self._ticket)
        try:
            await session.open()
            items = Items(session, self._nodes, self._config.sampling)
            await items.subscribe()
        except BaseException:
            await session.close()
            raise
        expires = None
        if session.server_certificate:
            certificate = x509.load_der_x509_certificate(session.server_certificate)
            expires = from_datetime(certificate.not_valid_after_utc)
        self._link = _Link(session, items, Publisher(session, items, self.counters), expires)
        return self._link

    async def _serve(self, link: _Link) -> None:
        """Until one of its parts fails."""
        try:
            await together(
                self._publish(link),
                self._outlet.fill(self._history),
                link.items.maintain(),
                self._describe(link),
            )
        finally:
            link.publisher.stop()

    async def _publish(self, link: _Link) -> None:
        while True:
            await self._hand_on()  # first, whatever a cut interrupted
            delivery = await link.publisher.next()
            link.resumes = 0
            self._events = chain.from_iterable(self._feed.take(delivery, link.items.rates))
            await self._hand_on()
            await link.items.keep_pace()
            if not self._up.is_set():
                self.counters.reconnects += self._first_subscribed is not None
                if self._first_subscribed is None:
                    self._first_subscribed = self.clock
                self._outage, self._reviewed = None, 0.0
                self._up.set()
            # While blind, and just after, the reason must be up to date.
            if not self.delivering or time.monotonic() > self._reviewed + _REVIEW_INTERVAL:
                self._review(link)

    async def _hand_on(self) -> None:
        due = time.monotonic() + _LONGEST_TURN
        for unit, event in self._events:
            self._outlet.put(unit, event)
            if time.monotonic() > due:
                await asyncio.sleep(0)
                due = time.monotonic() + _LONGEST_TURN

    async def _describe(self, link: _Link) -> None:
        await self._up.wait()
        if not link.described:
            link.described = True  # once, in case it is what upsets the server
            nodes = {i: node for i, node in enumerate(link.items.resolved) if node is not None}
            with suppress(*LINK_ERRORS):
                info = await read_info(link.session, list(nodes.values()))
                self._info |= zip(nodes, info, strict=True)

    def _history(self, unit: str, start: int, end: int) -> AsyncIterator[Samples]:
        if self._link is None:
            raise ConnectionError("the connection is closed")
        item, timeout = self._nodes.heartbeat, self._config.heartbeat_timeout
        return History(
            self._link.session,
            self._link.items.resolved,
            self._nodes.wiring[unit],
            self._periods[unit],
            None if item is None else Heartbeat(item, timeout),
            self._feed.astray,
        ).samples(start, end)

    async def _lose(self, error: Exception) -> float:
        """Note an outage, and keep the session if it may yet be resumed. Returns the pause."""
        self._up.clear()
        if isinstance(error, InputError):  # a secret or our own certificate cannot be read
            error = SecurityRefused(str(error))
        if not isinstance(error, LINK_ERRORS) and self._outage is None:
            log.error("%s: unexpected failure", self.name, exc_info=error)
        kind = error if isinstance(error, SourceError) else SourceError
        message = explain(error)
        if kind.kind == SourceError.kind:
            message = f"no link to {self._config.url} ({message}); offnorm keeps trying"
        self._outage = Problem(kind.kind, message)
        if self._link and isinstance(error, OSError | Silence):
            self._link.session.drop()
            if isinstance(error, Silence) and self._link.resumes:
                self._link.resumes = _MAX_RESUMES  # it was no cut: the subscription is dead
        else:
            await self._end_session()
        return kind.pause

    async def _end_session(self) -> None:
        link, self._link, self._events = self._link, None, iter(())
        self._feed.forget()
        if link:
            await link.session.close()

    def _review(self, link: _Link) -> None:
        self._reviewed, wall = time.monotonic() if self.delivering else 0.0, wall_clock()
        self._warnings = self._feed.problems(wall) + link.items.problems() + self._outlet.problems()
        if link.expires is not None and link.expires < wall:
            message = f"the server's certificate expired at {format_time(link.expires)}; renew it"
            self._warnings.append(Problem("certificate_expired", message))
