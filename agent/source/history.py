"""A unit's past samples, from the server's raw history through the same sampler as live ones."""

from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from asyncua import ua

from offnorm.agent.pipeline.clock import silences
from offnorm.agent.pipeline.heartbeat import Heartbeat
from offnorm.agent.pipeline.readings import LONG_AGO, Readings
from offnorm.agent.pipeline.sampler import Sampler, Wiring, select, times_of
from offnorm.agent.pipeline.samples import Samples
from offnorm.agent.source.binary import Reader
from offnorm.agent.source.errors import SourceError, status_name
from offnorm.agent.source.session import Session, expect_results
from offnorm.agent.source.values import NO_VALUES, Values, decode_values
from offnorm.agent.times import to_datetime
from offnorm.models.rows import Flags, Ints

_PAGE = 5000  # values of one node
_NODES = 10  # in one request; servers have few continuation points
_WINDOW_VALUES = 200_000
_MOST_VALUES = 20 * _WINDOW_VALUES
_FIRST_WINDOW = 16  # periods
_IDLE_PAGES = 10
# History does not say when nobody was recording. If no tag of the unit has a value for this many
# periods, that is a gap: sooner before the server last started, when it may have been down.
_QUIET, _QUIET_BEFORE_START = 10, 2
_NOT_KEPT = (
    *("BadHistoryOperationUnsupported", "BadHistoryOperationInvalid", "BadServiceUnsupported"),
    *("BadNotReadable", "BadUserAccessDenied", "BadNotImplemented", "BadNotSupported"),
    *("BadNodeIdUnknown", "BadNodeIdInvalid"),
)


class HistoryError(SourceError):
    """The history cannot be read on, though the link may be sound."""


class _Page(NamedTuple):
    status: str
    token: bytes
    values: Values


class History:
    """`nodes` has each item's node, or None; `heartbeat` is this reader's own.

    History is filed by source time. So that of an `astray` item is another moment's, and left out.
    """

    def __init__(
        self,
        session: Session,
        nodes: Sequence[ua.NodeId | None],
        wiring: Wiring,
        period: int,
        heartbeat: Heartbeat | None,
        astray: Flags,
    ) -> None:
        self._session = session
        self._wiring = wiring
        self._period = period
        self._heartbeat = heartbeat
        self._count = len(nodes)
        self._astray = astray
        items = wiring.items + ([heartbeat.item] if heartbeat else [])
        self._nodes = {item: node for item in items if (node := nodes[item]) is not None}
        self._kept = set(self._nodes)  # until the server says that it keeps no history of one

    async def samples(self, start: int, end: int) -> AsyncIterator[Samples]:
        """Those from `start` and before `end`, oldest first."""
        sampler = Sampler(self._period, {"": self._wiring}, self._count, start)
        cursor, last = sampler.slot(start) - self._period, sampler.slot(end) - self._period
        if last <= cursor:
            return
        before = await self._last_values(cursor)
        if not (tags := self._kept & set(self._wiring.tags.values())):
            return
        astray = np.flatnonzero(self._astray).tolist()
        if tags.issubset(astray):
            raise HistoryError("the tags' times are not by the server's clock; set both by NTP")
        self._kept.difference_update(astray)
        self._nodes = {item: node for item, node in self._nodes.items() if not self._astray[item]}
        before = before.take(~self._astray[before.item])
        if self._heartbeat and self._heartbeat.item not in self._kept:
            self._heartbeat = None
        if self._heartbeat:
            since = max(cursor - self._heartbeat.timeout - self._period, 0)
            self._heartbeat.add(await self._window([self._heartbeat.item], since, cursor))
        sampler.add(before)
        sampler.add(await self._current_values())
        started = end if self._session.started is None else self._session.started

        heard = self._heard(before).max(initial=LONG_AGO)
        width = _FIRST_WINDOW * self._period
        while cursor < last:
            stop = min(cursor + width, last)
            readings = await self._window(sorted(self._kept), cursor, stop)
            sampler.add(readings)
            if self._heartbeat:
                self._heartbeat.add(readings)
            times = self._heard(readings)
            # A silence is judged once its end is known.
            newest = end if stop == last else int(times.max(initial=heard))
            for quiet, resume in silences(times, heard, newest, _QUIET_BEFORE_START * self._period):
                if quiet < started or resume - quiet > _QUIET * self._period:
                    for samples in self._close(sampler, min(sampler.slot(quiet), last)):
                        yield samples
                    sampler.skip_to(resume)
            for samples in self._close(sampler, min(newest, last)):
                yield samples
            heard, cursor = newest, stop
            growth = min(4, _WINDOW_VALUES / max(len(readings.item), 1))
            width = max(int(width * growth), self._period)

    def _heard(self, readings: Readings) -> Ints:
        return readings.time[np.isin(readings.item, list(self._wiring.tags.values()))]

    def _close(self, sampler: Sampler, until: int) -> Iterator[Samples]:
        for ((_, samples),) in sampler.close(until):
            if self._heartbeat:
                times = times_of(samples)
                samples = select(samples, self._heartbeat.alive(times))
                self._heartbeat.forget(int(times[-1]))
            if len(samples.rows):
                yield samples

    async def _last_values(self, time: int) -> Readings:
        """Each node's last value at or before `time`: read backwards, as few give bounds."""
        found = []
        for items in _batches(list(self._nodes)):
            details = _details(time + 1, 0, 2)
            pages = await self._read(details, dict.fromkeys(items, b""))
            await self._release(details, pages)
            found += [page.values for page in pages.values()]
        readings = _readings(found)
        return readings.take(readings.time <= time)

    async def _current_values(self) -> Readings:
        """A tag that has not changed since before the history begins may be in none of it."""
        values = await self._session.read_values(list(self._nodes.values()))
        values = values._replace(item=np.array(list(self._nodes)))
        return _readings([values.take(values.good & (values.source_time != LONG_AGO))])

    async def _window(self, items: Sequence[int], after: int, until: int) -> Readings:
        found: list[Values] = []
        for batch in _batches(items):
            await self._pages(batch, after, until, found)
        readings = _readings(found)
        return readings.take((readings.time > after) & (readings.time <= until))

    async def _pages(
        self, items: Sequence[int], start: int, until: int, found: list[Values]
    ) -> None:
        # A millisecond more, as servers round, and differ on whether the end is included.
        details = _details(start, until + 1000, _PAGE)
        tokens = dict.fromkeys(items, b"")
        reached, idle = dict.fromkeys(items, start), dict.fromkeys(items, 0)
        again = []
        while tokens:
            pages, tokens = await self._read(details, tokens), {}
            for item, page in pages.items():
                newest = int(_times(page.values).max(initial=LONG_AGO))
                idle[item] = 0 if newest > reached[item] else idle[item] + 1
                reached[item] = max(reached[item], newest)
                found.append(page.values)
                if page.status == "BadNoContinuationPoints" and len(items) > 1:
                    again.append(item)
                elif page.status.startswith("Bad") and page.status != "BadNoData":
                    if item in self._kept:
                        raise HistoryError(f"the server answered {page.status}")
                elif page.token:
                    tokens[item] = page.token
                elif len(page.values.item) >= _PAGE and not idle[item]:
                    again.append(item)  # cut short without a continuation point
            if max(idle.values()) > _IDLE_PAGES:
                await self._release(details, pages)
                raise HistoryError("the server sends page after page with nothing new")
            if sum(len(values.item) for values in found) > _MOST_VALUES:
                await self._release(details, pages)
                raise HistoryError(f"it holds over {_MOST_VALUES:,} values in a few periods")
        for item in again:
            await self._pages([item], reached[item], until, found)

    async def _read(
        self, details: ua.ReadRawModifiedDetails, tokens: Mapping[int, bytes], release: bool = False
    ) -> dict[int, _Page]:
        request = ua.HistoryReadRequest()
        request.Parameters.HistoryReadDetails = details
        request.Parameters.TimestampsToReturn = ua.TimestampsToReturn.Source
        request.Parameters.ReleaseContinuationPoints = release
        nodes = [
            ua.HistoryReadValueId(self._nodes[item], ContinuationPoint=token or None)
            for item, token in tokens.items()
        ]
        pages: list[_Page] = []
        try:
            async for batch, data in self._session.in_batches(request, "NodesToRead", nodes):
                pages += [] if release else _decode_pages(data, len(batch))
        except ua.UaStatusCodeError as error:
            if status_name(error.code) not in _NOT_KEPT:
                raise
            pages = [_Page(status_name(error.code), b"", NO_VALUES)] * len(nodes)
        found = {}
        for item, page in zip(tokens, pages, strict=False):
            if page.status in _NOT_KEPT:
                self._kept.discard(item)
            values = page.values._replace(item=np.full(len(page.values.item), item))
            found[item] = page._replace(values=values)
        return found

    async def _release(
        self, details: ua.ReadRawModifiedDetails, pages: Mapping[int, _Page]
    ) -> None:
        if tokens := {item: page.token for item, page in pages.items() if page.token}:
            with suppress(ua.UaStatusCodeError):
                await self._read(details, tokens, release=True)


def _batches(items: Sequence[int]) -> list[Sequence[int]]:
    return [items[first : first + _NODES] for first in range(0, len(items), _NODES)]


def _details(start: int, end: int, count: int) -> ua.ReadRawModifiedDetails:
    details = ua.ReadRawModifiedDetails()
    details.IsReadModified = details.ReturnBounds = False
    details.StartTime, details.EndTime = to_datetime(start), to_datetime(end)
    details.NumValuesPerNode = count
    return details


def _decode_pages(data: bytes, asked: int) -> list[_Page]:
    reader, pages = Reader(data), []
    reader.response_header()
    expect_results(reader.count(), asked)
    for _ in range(asked):
        status, token = status_name(reader.unsigned(4)), reader.string()
        _, body = reader.extension_object()
        values = decode_values(Reader(body), with_handles=False) if body else NO_VALUES
        pages.append(_Page(status, token, values))
    return pages


def _times(values: Values) -> Ints:
    return np.where(values.source_time != LONG_AGO, values.source_time, values.server_time)


def _readings(blocks: Sequence[Values]) -> Readings:
    values = Values.join(blocks)
    values = values.take(_times(values) != LONG_AGO)
    return values.readings(_times(values))
