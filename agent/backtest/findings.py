"""What came of a back-test, counted as it goes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime

import numpy as np
from pydantic import BaseModel

from offnorm.agent.learning.versions import details_of
from offnorm.agent.pipeline.outlook import UNSCORED
from offnorm.agent.pipeline.records import Block, Event, Origin, Standing, Version
from offnorm.agent.pipeline.status import UnitState
from offnorm.agent.tables.catches import Catch, Catches
from offnorm.agent.tables.faults import KnownFault, during
from offnorm.agent.times import DAY, SECOND, to_datetime
from offnorm.models.rows import IDLE, UNKNOWN
from offnorm.models.scores import Reason
from offnorm.models.scoring.tracking import LONG_GAP

_NO_MODEL, _NO_DATA = "no model yet", "the files have no rows"


class ModelFate(BaseModel):
    """failed: the gate's questions that it failed. One that failed none may have been withdrawn.
    bias:    the smallest that it catches on the median tag, over what the first model needed.
    """

    version: int
    time: datetime
    origin: Origin
    promoted: bool
    rejected: bool
    failed: list[str]
    why: str
    rows: int
    bias: float | None


class Skip(BaseModel):
    time: datetime
    why: str


class ChangeNews(BaseModel):
    time: datetime
    message: str


class Health(BaseModel):
    """One kind of problem: how often it began, how long it stood in all, and its last message."""

    kind: str
    count: int = 0
    seconds: float = 0.0
    message: str = ""


class Findings(BaseModel):
    """Normal time is what was watched outside the known faults. The alarm figures are of that.

    not_watched_seconds: by the reason. Idle time is not among them.
    changes:             each time that the unit came to be changed.
    decisions:           what `--review-after` called normal or accepted; None without it.
    skipped:             trainings that gave no candidate.
    """

    start: datetime
    end: datetime
    rows: int
    period_seconds: float
    faults: list[Catch]
    false_alarms: int
    false_alarms_per_week: float | None
    normal_seconds: float
    share_in_alarm: float | None
    changed_seconds: float
    changes: list[ChangeNews]
    idle_seconds: float
    not_watched_seconds: dict[str, float]
    decisions: int | None
    models: list[ModelFate]
    skipped: list[Skip]
    health: list[Health]


class Tally:
    def __init__(self, faults: Sequence[KnownFault], period: int) -> None:
        self.rows = 0
        self._faults, self._period = faults, period
        self._catches = Catches(faults)
        self._start = self._last = self._false_alarms = self._normal = self._in_alarm = 0
        self._batch = IDLE
        self._idle = self._changed = 0
        self._changes: list[ChangeNews] = []
        self._not_watched = Counter[str]()
        self._promoted: dict[int, str] = {}
        self._health: dict[str, Health] = {}
        self._standing: dict[str, int] = {}

    def add_block(self, block: Block, announced: Mapping[int, Sequence[str]]) -> None:
        times, judged = block.times, block.judgement
        if not self.rows:
            self._start = self._last = int(times[0])
        self._count_gaps(block)
        self.rows, self._last = self.rows + len(times), int(times[-1])
        if judged is None:
            self._not_watched[_NO_MODEL] += len(times) * self._period
            return
        for reason, count in Counter(judged.reason[judged.reason > 0].tolist()).items():
            state, why = UNSCORED[Reason(reason)]
            if state is UnitState.IDLE:
                self._idle += count * self._period
            else:
                self._not_watched[why] += count * self._period
        self._changed += (
            int(judged.changed.sum()) * self._period if judged.changed is not None else 0
        )
        scored = judged.reason == Reason.SCORED.value
        normal = scored & ~during(self._faults, times)
        self._normal += int(normal.sum())
        self._in_alarm += int((normal & judged.alarm).sum())
        self._false_alarms += int((normal & np.isin(times, list(announced))).sum())
        self._catches.add(times, scored, judged.alarm, announced)

    def _count_gaps(self, block: Block) -> None:
        """A file may leave out the time between batches, which is idle."""
        steps = np.diff(block.times, prepend=self._last)
        gaps = np.where(steps > LONG_GAP * self._period, steps - self._period, 0)
        if (batches := block.rows.controls.get("batch")) is not None:
            before, self._batch = np.array([self._batch, *batches[:-1]], object), batches[-1]
            idle = ((batches != before) | (batches == IDLE)) & (batches != UNKNOWN)
            self._idle, gaps = self._idle + int(gaps[idle].sum()), gaps[~idle]
        self._not_watched[_NO_DATA] += int(gaps.sum())

    def add_event(self, event: Event) -> None:
        time = event.time or 0
        match event.kind:
            case "model.promoted":
                self._promoted[event.data["version"]] = event.message
            case "change.began":
                self._changes.append(ChangeNews(time=to_datetime(time), message=event.message))
            case "health.raised":
                kind = event.data["problem"]
                health = self._health.setdefault(kind, Health(kind=kind))
                health.count, health.message = (
                    health.count + (kind not in self._standing),
                    event.message,
                )
                self._standing.setdefault(kind, time)
            case "health.cleared":
                self._end_problem(event.data["problem"], time)

    def _end_problem(self, kind: str, time: int) -> None:
        self._health[kind].seconds += (time - self._standing.pop(kind)) / SECOND

    def findings(
        self, versions: Sequence[Version], skipped: Sequence[tuple[int, str]], decisions: int | None
    ) -> Findings:
        end, normal = self._last + self._period, self._normal * self._period
        for kind in list(self._standing):
            self._end_problem(kind, end)
        return Findings(
            start=to_datetime(self._start),
            end=to_datetime(end),
            rows=self.rows,
            period_seconds=self._period / SECOND,
            faults=self._catches.found,
            false_alarms=self._false_alarms,
            false_alarms_per_week=self._false_alarms * 7 * DAY / normal if normal else None,
            normal_seconds=normal / SECOND,
            share_in_alarm=self._in_alarm / self._normal if normal else None,
            changed_seconds=self._changed / SECOND,
            changes=self._changes,
            idle_seconds=self._idle / SECOND,
            not_watched_seconds={
                why: t / SECOND for why, t in self._not_watched.most_common() if t
            },
            decisions=decisions,
            models=[self._fate(version, versions[0]) for version in versions],
            skipped=[Skip(time=to_datetime(time), why=why) for time, why in skipped],
            health=list(self._health.values()),
        )

    def _fate(self, version: Version, first: Version) -> ModelFate:
        details, before = details_of(version), details_of(first).sensitivity
        ratios = [
            now / then
            for tag, then in before.items()
            if then and (now := details.sensitivity.get(tag))
        ]
        return ModelFate(
            version=version.id,
            time=to_datetime(version.created),
            origin=version.origin,
            promoted=version.id in self._promoted,
            rejected=version.standing is Standing.REJECTED,
            failed=[check.name for check in details.failed],
            why=self._promoted.get(version.id, version.note),
            rows=details.rows,
            bias=float(np.median(ratios)) if ratios else None,
        )
