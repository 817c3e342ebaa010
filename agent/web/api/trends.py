"""A unit's past: its scores, its tags, its changes, one moment and one batch."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query, Response
from pydantic import BaseModel, Field
from sqlalchemy import Connection

from offnorm.agent.errors import InputError, near_miss
from offnorm.agent.pipeline.changes import BEGAN, ENDED
from offnorm.agent.pipeline.status import AlarmView
from offnorm.agent.store import queries
from offnorm.agent.store.batches import Batch, find_batch
from offnorm.agent.store.blocks import list_segments
from offnorm.agent.store.cells import cell_width
from offnorm.agent.store.trends import Scores, Tags, Window, batches_at, find_peak, read_trend
from offnorm.agent.times import DAY, LATEST, from_datetime, parse_duration, wall_clock
from offnorm.agent.web.context import TheContext, TheUnit
from offnorm.agent.web.views import Moment, ScoreCells, TagTrend

router = APIRouter(prefix="/units/{unit}", tags=["trends"])

_LONGEST = 366 * DAY
_FEWEST_SAMPLES, _USUAL_SAMPLES = 60, 500
_MOST_ALARMS = _MOST_SPELLS = 500
_MOST_TAGS = 12
Points = Annotated[int, Query(ge=10, le=4000, description="About how many cells to return.")]


@dataclass(frozen=True)
class Asked:
    unit: str
    period: int
    start: int | None
    end: int | None
    span: int | None

    def window(self, connection: Connection) -> Window:
        segments = list_segments(connection, self.unit)
        newest = segments[-1].end + segments[-1].layout.period if segments else wall_clock()
        end = newest if self.end is None else self.end
        oldest = min((each.start for each in segments), default=end)
        usual = min(max(end - oldest, _FEWEST_SAMPLES * self.period), _USUAL_SAMPLES * self.period)
        start = end - (self.span or min(usual, _LONGEST)) if self.start is None else self.start
        if not 0 < end - start <= _LONGEST:
            raise InputError("a range must end after it starts, and be at most 366 days long")
        # What is still to come, or still to be committed, is no gap.
        stored = max((each.end + each.layout.period for each in segments), default=end)
        return Window.of(segments, start, stored if start < stored < end else end)

    def width(self, window: Window, points: int) -> int:
        return cell_width(window.end - window.start, points, self.period)


async def _asked(
    unit: TheUnit,
    context: TheContext,
    start: Annotated[datetime | None, Query(description="Default: `span` before the end.")] = None,
    end: Annotated[datetime | None, Query(description="Left out. Default: the newest.")] = None,
    span: Annotated[
        str | None, Query(description='Such as "8h". Default: up to 500 samples.')
    ] = None,
) -> Asked:
    first, last = (None if time is None else from_datetime(time) for time in (start, end))
    await context.catch_up(unit, last)
    length = None if span is None else parse_duration(span)
    return Asked(unit.name, unit.layout.period, first, last, length)


TheRange = Annotated[Asked, Depends(_asked)]


class Trend(BaseModel):
    start: float = Field(description="Milliseconds since 1970, like `end`.")
    end: float
    cells: ScoreCells
    alarms: list[AlarmView] = Field(description="The newest 500 that stood in the range.")


class TagTrends(BaseModel):
    tags: list[TagTrend]


class Spell(BaseModel):
    """A time for which the unit was changed, in milliseconds since 1970."""

    start: float
    end: float | None = Field(description="Null while it lasts.")
    message: str = Field(description="The changes as they were at the start.")


class Spells(BaseModel):
    changed: list[Spell] = Field(description="The newest 500, oldest first.")


class BatchView(BaseModel):
    """Times are milliseconds since 1970."""

    label: str
    start: float
    end: float
    finished: bool
    next: float | None = Field(description="When the next batch began.")

    @classmethod
    def of(cls, batch: Batch | None) -> "BatchView | None":
        if batch is None:
            return None
        times = {"start": batch.start, "end": batch.end, "next": batch.next}
        return cls.model_validate(vars(batch) | {k: t and t / 1000 for k, t in times.items()})


class Batches(BaseModel):
    batch: BatchView | None
    previous: BatchView | None


@router.get("/trend", response_model=Trend)
async def get_trend(asked: TheRange, context: TheContext, points: Points = 1000) -> Response:
    """The index and each statistic over its limit, with peaks kept, and the alarms."""
    database = context.agent.store.database

    def work() -> Trend:
        with database.read() as connection:
            window, series = asked.window(connection), Scores(connection, asked.unit)
        cells = read_trend(database, window, series, asked.width(window, points))
        with database.read() as connection:
            batches = batches_at(connection, window, cells.start.tolist())
            alarms = queries.list_alarms(
                connection, asked.unit, since=window.start, until=window.end, newest=_MOST_ALARMS
            )
        view = ScoreCells.of(cells, series.names, batches)
        used = {name for model in set(view.model) for name in series.by_model.get(model, ())}
        view.ratios = {name: each for name, each in view.ratios.items() if name in used}
        views = [AlarmView.of(alarm) for alarm in alarms]
        return Trend(start=window.start / 1000, end=window.end / 1000, cells=view, alarms=views)

    return await context.heavy.answer(work)


@router.get("/tags", response_model=TagTrends)
async def get_tags(
    tag: Annotated[list[str], Query(max_length=_MOST_TAGS, description="Once for each tag.")],
    asked: TheRange,
    unit: TheUnit,
    context: TheContext,
    points: Points = 1000,
) -> Response:
    """Tags against their expected bands."""
    database, units = context.agent.store.database, unit.units()

    def work() -> TagTrends:
        with database.read() as connection:
            window = asked.window(connection)
        known = {*unit.layout.tags, *(t for each in window.segments for t in each.layout.tags)}
        if unknown := [name for name in tag if name not in known]:
            hint = near_miss(unknown[0][:200], unit.layout.tags)
            raise HTTPException(404, f"{unit.name} has no tag {unknown[0]!r}{hint}")
        width = asked.width(window, points)
        values = read_trend(database, window, Tags(tag), width)
        band = context.replay.band(window, tag, values, width)
        trends = [TagTrend.of(t, units.get(t, ""), j, values, band) for j, t in enumerate(tag)]
        return TagTrends(tags=trends)

    return await context.heavy.answer(work)


@router.get("/changed", response_model=Spells)
async def get_changed(unit: TheUnit, context: TheContext) -> Response:
    """When the unit has been changed. Its present changes are in the status."""

    def work(connection: Connection) -> Spells:
        spells: list[Spell] = []
        for event in queries.events_of_kinds(
            connection, unit.name, (BEGAN, ENDED), 2 * _MOST_SPELLS
        ):
            time = (event.time or 0) / 1000
            if spells and spells[-1].end is None:
                spells[-1].end = time
            if event.kind == BEGAN:
                spells.append(Spell(start=time, end=None, message=event.message))
        return Spells(changed=spells)

    return await context.query(work)


@router.get("/moment", response_model=Moment)
async def get_moment(asked: TheRange, unit: TheUnit, context: TheContext) -> Response:
    """The sample with the highest index in a range, and each tag's contribution to it."""
    database, units = context.agent.store.database, unit.units()

    settled = list(unit.watch.list.settled)

    def work() -> Moment:
        with database.read() as connection:
            window, series = asked.window(connection), Scores(connection, asked.unit)
        time = find_peak(database, window, series)
        moment = (
            None
            if time is None
            else context.replay.moment(window, time, units, series.by_model, settled)
        )
        if moment is None:
            raise HTTPException(404, "no sample is stored for that time")
        return moment

    return await context.heavy.answer(work)


@router.get("/batch", response_model=Batches)
async def get_batch(unit: TheUnit, context: TheContext, time: datetime | None = None) -> Response:
    """The batch that ran at a time or else before it, and the one before that. Default: now."""
    at = None if time is None else from_datetime(time)
    await context.catch_up(unit, at)

    def work() -> Batches:
        with context.agent.store.database.read() as connection:
            segments = list_segments(connection, unit.name)
            batch = find_batch(connection, segments, LATEST if at is None else at)
            previous = batch and find_batch(connection, segments, batch.start - 1)
        return Batches(batch=BatchView.of(batch), previous=BatchView.of(previous))

    return await context.heavy.answer(work)
