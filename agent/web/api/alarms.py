"""Alarms, and the journal."""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, HTTPException, Path, Query, Response
from pydantic import BaseModel, Field
from sqlalchemy import Connection

from offnorm.agent.pipeline.status import AlarmView, EventView
from offnorm.agent.store import queries
from offnorm.agent.times import from_datetime
from offnorm.agent.web.context import TheContext

router = APIRouter(tags=["alarms"])

_MOST = 1000
Limit = Annotated[int, Query(ge=1, le=_MOST, description="How many of the newest to return.")]
IdInPath = Annotated[int, Path(ge=1, lt=2**53)]


class Alarms(BaseModel):
    alarms: list[AlarmView] = Field(description="Newest first.")


class AlarmStory(BaseModel):
    alarm: AlarmView
    events: list[EventView] = Field(description="Oldest first, with the comments.")


class Events(BaseModel):
    events: list[EventView] = Field(description="Newest first.")


@router.get("/alarms", response_model=Alarms)
async def list_alarms(
    context: TheContext,
    unit: str | None = None,
    start: datetime | None = None,
    end: datetime | None = None,
    limit: Limit = 100,
) -> Response:
    """The alarms that stood at any time from `start` to `end`."""
    since, until = (None if time is None else from_datetime(time) for time in (start, end))

    def work(connection: Connection) -> Alarms:
        found = queries.list_alarms(connection, unit, since=since, until=until, newest=limit)
        return Alarms(alarms=[AlarmView.of(alarm) for alarm in reversed(found)])

    return await context.query(work)


@router.get("/alarms/{alarm}", response_model=AlarmStory)
async def get_alarm(alarm: IdInPath, context: TheContext) -> Response:
    """One alarm, and all that was said and done about it."""

    def work(connection: Connection) -> AlarmStory:
        if (found := queries.find_alarm(connection, alarm)) is None:
            raise HTTPException(404, f"no alarm {alarm} is stored")
        events = queries.alarm_events(connection, found, _MOST)
        return AlarmStory(alarm=AlarmView.of(found), events=[EventView.of(e) for e in events])

    return await context.query(work)


@router.get("/events", response_model=Events)
async def list_events(
    context: TheContext,
    unit: str | None = None,
    kind: Annotated[str, Query(description='A kind or its beginning, such as "health."')] = "",
    limit: Limit = 100,
) -> Response:
    """The journal."""

    def work(connection: Connection) -> Events:
        found = queries.list_events(connection, unit, kind=kind, newest=limit)
        return Events(events=[EventView.of(event) for event in reversed(found)])

    return await context.query(work)
