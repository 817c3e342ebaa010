"""What a report shows of one file: its trends, its alarms, and what could not be judged."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from pydantic import BaseModel

from offnorm.agent.pipeline.blame import contributions
from offnorm.agent.pipeline.changes import views_of
from offnorm.agent.pipeline.outlook import UNSCORED
from offnorm.agent.pipeline.records import Blame
from offnorm.agent.store.cells import Cells, range_peaks, score_peaks
from offnorm.agent.tables.feed import Feed
from offnorm.agent.tables.scoring import score_feed
from offnorm.agent.text import printable
from offnorm.agent.times import from_datetime
from offnorm.agent.web.views import LARGEST_RATIO, ScoreCells, TagTrend, band_peaks
from offnorm.models.gaussian import spans
from offnorm.models.model import Model
from offnorm.models.rows import IDLE, UNKNOWN, Flags, Floats, Ints, Labels, Rows
from offnorm.models.scores import Reason, Scores

MOST_CELLS = 2000
# Fewer, since every tag is followed until it is known which were to blame.
MOST_TAG_CELLS = 700
_MOST_ALARMS = 200
_TAGS_BLAMED = 6
TAGS_DRAWN = 4
# In a file without times, row n stands at n milliseconds.
_ROW = 1000


class FileAlarm(BaseModel):
    """Times are milliseconds. `blame` is that of the row that raised it."""

    id: int
    onset: float
    raised: float
    cleared: float | None = None
    peak: float = 0.0
    batch: str | None
    blame: list[Blame]


class FileChange(BaseModel):
    """`since` is in milliseconds, and `message` has its size as it was last seen."""

    tag: str
    since: float
    was_an_alarm: bool
    message: str


class FileReport(BaseModel):
    """unscored: rows by the reason. missing: by tag, the rows that were scored without it.

    changed: the start and end of each time for which the unit was changed, in milliseconds.
    """

    name: str
    timed: bool
    rows: int
    scored: int
    above: int
    changed: list[tuple[float, float]]
    changes: list[FileChange] = []
    unscored: dict[str, int]
    missing: dict[str, int]
    alarm_count: int
    alarms: list[FileAlarm]
    cells: ScoreCells
    tags: list[TagTrend]


class Trend:
    """Cells that widen as the file goes on, since its length may not be known before its end."""

    def __init__(self, period: int, most: int) -> None:
        self._width, self._most = period, most
        self._parts: list[Cells] = []
        self._batches: dict[int, str] = {}

    def add(self, more: Cells, batches: Labels | None = None) -> None:
        self._parts.append(more)
        if batches is not None:
            self._batches |= zip(more.start.tolist(), batches, strict=True)
        if sum(map(len, self._parts)) > 2 * self._most:
            self._merge()

    def _merge(self) -> None:
        cells = Cells.join(self._parts).merged(self._width)
        while len(cells) > self._most:
            self._width *= 2
            cells = cells.merged(self._width)
        self._parts = [cells]
        if self._batches:
            self._batches = {time: self._batches[time] for time in cells.start.tolist()}

    @property
    def cells(self) -> Cells:
        self._merge()
        return self._parts[0]

    @property
    def batches(self) -> list[str | None]:
        """The batch at the start of each cell."""
        return [self._batches.get(time) for time in self.cells.start.tolist()]


class Stretches:
    """The times for which a flag was set, in milliseconds. Past a limit, the last one grows."""

    def __init__(self, period: int) -> None:
        self.found: list[tuple[float, float]] = []
        self._period, self._open = period, False

    def add(self, times: Ints, flags: Flags) -> None:
        for first, stop in spans(flags):
            start, end = times.item(first) / 1000, (times.item(stop - 1) + self._period) / 1000
            if (self._open and not first) or len(self.found) >= _MOST_ALARMS:
                start = self.found.pop()[0]
            self.found.append((start, end))
        self._open = bool(flags[-1])


class _Tally:
    """What is kept of one file, in memory that does not grow with its length."""

    def __init__(self, model: Model, period: int) -> None:
        self._model, self._period = model, period
        self._scores = Trend(period, MOST_CELLS)
        self._values, self._band = Trend(period, MOST_TAG_CELLS), Trend(period, MOST_TAG_CELLS)
        self._changed = Stretches(period)
        self._reasons = Counter[int]()
        self._blamed: Floats = np.zeros(len(model.tags))
        self._missing: Ints = np.zeros(len(model.tags), np.int64)
        self._above = self._alarm_count = self._stood_until = 0
        self._alarms: list[FileAlarm] = []
        self._standing: FileAlarm | None = None

    def add(self, rows: Rows, scores: Scores) -> None:
        told, period = scores.explanation, self._period
        assert told is not None
        times = rows.times
        if times is None:
            times = (self._reasons.total() + 1 + np.arange(len(rows))) * _ROW
        peaks = score_peaks(scores.index, scores.statistics, scores.limits)
        self._scores.add(
            Cells.of_samples(times, period, peaks, scores.mode), rows.controls.get("batch")
        )
        self._values.add(Cells.of_samples(times, period, range_peaks(rows.values, rows.values)))
        self._band.add(Cells.of_samples(times, period, band_peaks(told.expected, told.spread)))
        self._reasons.update(scores.reason.tolist())
        self._missing += np.isnan(rows.values[scores.reason == Reason.SCORED]).sum(axis=0)
        top = scores.top_tag[scores.top_tag >= 0]
        self._above += len(top)
        self._blamed += np.bincount(top, minlength=len(self._blamed))
        self._changed.add(times, scores.changed)
        self._follow_alarm(rows, times, scores)

    def _follow_alarm(self, rows: Rows, times: Ints, scores: Scores) -> None:
        edges = [0, *(np.flatnonzero(np.diff(scores.alarm)) + 1).tolist(), len(rows)]
        for first, stop in pairwise(edges):
            if not scores.alarm[first]:
                if self._standing is not None:
                    self._standing.cleared, self._standing = self._stood_until / 1000, None
                continue
            alarm = self._standing = self._standing or self._raise(rows, times, scores, first)
            peak = np.fmax.reduce(scores.index[first:stop], initial=alarm.peak)
            # Not until the next row: a file may leave out the days between batches.
            self._stood_until = int(times[stop - 1]) + self._period
            alarm.peak = min(float(peak), LARGEST_RATIO)

    def _raise(self, rows: Rows, times: Ints, scores: Scores, row: int) -> FileAlarm:
        self._alarm_count += 1
        batch = rows.controls["batch"][row] if "batch" in rows.controls else IDLE
        alarm = FileAlarm(
            id=self._alarm_count,
            onset=(times[row] - scores.onset[row] * self._period) / 1000,
            raised=times[row] / 1000,
            batch=None if batch in (IDLE, UNKNOWN) else batch,
            blame=[],
        )
        if len(self._alarms) < _MOST_ALARMS:
            shares = contributions(rows.tags, {}, rows.values, scores, row)
            alarm.blame = shares[:_TAGS_BLAMED]
            self._alarms.append(alarm)
        return alarm

    def report(self, name: str, *, timed: bool) -> FileReport:
        cells, tags = self._scores.cells, self._model.tags
        values, band = self._values.cells, self._band.cells
        drawn = np.argsort(-self._blamed, kind="stable")[:TAGS_DRAWN].tolist()
        return FileReport(
            name=name,
            timed=timed,
            rows=self._reasons.total(),
            scored=self._reasons[Reason.SCORED],
            above=self._above,
            changed=self._changed.found,
            unscored={UNSCORED[Reason(r)][1]: count for r, count in self._reasons.items() if r},
            missing={tag: n for tag, n in zip(tags, self._missing.tolist(), strict=True) if n},
            alarm_count=self._alarm_count,
            alarms=self._alarms,
            cells=ScoreCells.of(cells, self._model.statistics, self._scores.batches),
            tags=[TagTrend.of(tags[j], "", j, values, band) for j in drawn if self._blamed[j]],
        )


def _changes(
    model: Model, feed: Feed, period: int, changed: Sequence[tuple[float, float]]
) -> list[FileChange]:
    """Scores say only that the unit is changed. So go through again, and stop to look inside."""
    timed = feed.times is not None
    model = model.at_period(period) if timed else model
    looks = np.array([(start * 1000, end * 1000 - 2 * period) for start, end in changed]).ravel()
    state, found = model.start(), dict[tuple[str, float], FileChange]()
    for rows, _ in feed:
        times = (state.slot + 2 + np.arange(len(rows))) * _ROW if rows.times is None else rows.times
        stops = np.unique([0, *np.searchsorted(times, looks, "right"), len(rows)]).tolist()
        for first, stop in pairwise(stops):
            _, state = model.score(rows[first:stop], state)
            for each in views_of(state.changes, model.tags, period, {}):
                since = (from_datetime(each.since) + (0 if timed else _ROW)) / 1000
                found[each.tag, since] = FileChange(
                    tag=each.tag, since=since, was_an_alarm=each.was_an_alarm, message=each.message
                )
    return list(found.values())[:_MOST_ALARMS]


def report_file(model: Model, feed: Feed) -> FileReport:
    """Scores the file from a fresh state, as `offnorm score` does."""
    period = _ROW
    if feed.times is not None:
        steps = np.diff(feed.times)
        period = model.period or (max(int(np.median(steps)), 1) if len(steps) else _ROW)
    tally = _Tally(model, period)
    for rows, scores, _ in score_feed(model, feed, explain=True):
        if len(rows):
            tally.add(rows, scores)
    report = tally.report(printable(str(feed.table.path)), timed=feed.times is not None)
    if report.changed:
        report.changes = _changes(model, feed, period, report.changed)
    return report
