"""Says when a unit's retraining is due. This is all that imports APScheduler."""

import logging
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, tzinfo
from time import monotonic

from apscheduler.schedulers.asyncio import AsyncIOScheduler
from apscheduler.triggers.base import BaseTrigger
from apscheduler.triggers.combining import OrTrigger
from apscheduler.triggers.cron import CronTrigger
from tzlocal import get_localzone

from offnorm.agent.config.schedule import WEEKDAYS, Cron
from offnorm.agent.times import SECOND, from_datetime, to_datetime, wall_clock

_CLOCK_STEP_S = 30.0


class Trigger(BaseTrigger):  # type: ignore[misc]
    """Always looks ahead from now, so that any number of missed runs come to one.

    APScheduler's own reading of a crontab line differs from cron's, so it is given plain lists.
    """

    def __init__(self, schedule: Cron | int, zone: tzinfo) -> None:
        self._schedule = schedule
        if isinstance(schedule, Cron):
            lists = {"minute": schedule.minutes, "hour": schedule.hours, "month": schedule.months}
            times = {field: ",".join(map(str, values)) for field, values in lists.items()}
            days = {"day": ",".join(map(str, schedule.days))}
            weekdays = {"day_of_week": ",".join(WEEKDAYS[day] for day in schedule.weekdays)}
            ways = [days, weekdays] if schedule.either_day else [days | weekdays]
            self._cron = OrTrigger([CronTrigger(**times, **way, timezone=zone) for way in ways])

    def next_after(self, time: int) -> int:
        return from_datetime(self.get_next_fire_time(None, to_datetime(time)))

    def get_next_fire_time(self, _: datetime | None, now: datetime) -> datetime:
        schedule = self._schedule
        if isinstance(schedule, int):
            return now.astimezone(UTC) + timedelta(microseconds=schedule)
        while True:
            after = now.astimezone(UTC) + timedelta(microseconds=1)
            now = self._cron.get_next_fire_time(None, after)
            # When the clocks go back, cron does not repeat a run that names its hour.
            if not now.fold or len(schedule.hours) == 24:
                return now.astimezone(UTC)


class Scheduler:
    def __init__(self, on_due: Callable[[str], None]) -> None:
        logging.getLogger("apscheduler").setLevel(logging.ERROR)
        self._on_due = on_due
        self._zone = _local_zone()
        self._scheduler = AsyncIOScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None})
        self._scheduler.start()
        self._offset = _clock_offset()

    def plan(self, unit: str, schedule: Cron | int, last_run: int) -> None:
        """A run that fell due since `last_run`, on the wall clock, happens at once."""
        trigger, now = Trigger(schedule, self._zone), wall_clock()
        due = to_datetime(trigger.next_after(min(last_run, now)))
        self._scheduler.add_job(
            self._run, trigger, [unit], id=unit, next_run_time=due, replace_existing=True
        )

    async def _run(self, unit: str) -> None:
        """A coroutine, so that it runs on the event loop and not in a thread."""
        self._on_due(unit)

    def cancel(self, unit: str) -> None:
        if self._scheduler.get_job(unit):
            self._scheduler.remove_job(unit)

    def next_run(self, unit: str) -> int | None:
        job = self._scheduler.get_job(unit)
        return None if job is None else from_datetime(job.next_run_time)

    def clock_stepped(self) -> bool:
        """Since the last call. The scheduler sleeps through a step, so plan again after one."""
        before, self._offset = self._offset, _clock_offset()
        return abs(self._offset - before) > _CLOCK_STEP_S


def _local_zone() -> tzinfo:
    try:
        return get_localzone()
    except (LookupError, ValueError):
        # A zone with no name, such as TZ=CET-1CEST, must not keep the agent from starting.
        return datetime.now(UTC).astimezone().tzinfo or UTC


def _clock_offset() -> float:
    return wall_clock() / SECOND - monotonic()
