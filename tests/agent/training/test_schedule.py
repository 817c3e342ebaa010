import asyncio
import os
import subprocess
import sys
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from offnorm.agent.config.schedule import parse_schedule
from offnorm.agent.times import DAY, SECOND, wall_clock
from offnorm.agent.training.scheduler import Scheduler, Trigger


def runs(line, count, start="2026-03-04T12:00", zone=UTC):
    """The next runs, in the zone's own time. The start is a Wednesday."""
    trigger, found = Trigger(parse_schedule(line), zone), []
    now = datetime.fromisoformat(start).replace(tzinfo=zone)
    for _ in range(count):
        now = trigger.get_next_fire_time(None, now)
        found.append(now.astimezone(zone).strftime("%a %d %H:%M"))
    return found


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("0 3 * * 0", ["Sun 08 03:00", "Sun 15 03:00"]),
        ("0 3 * * 7", ["Sun 08 03:00", "Sun 15 03:00"]),
        ("0 3 * * SUN", ["Sun 08 03:00"]),
        ("0 3 * * 1-5", ["Thu 05 03:00", "Fri 06 03:00", "Mon 09 03:00"]),
        ("0 3 * * sun-thu", ["Thu 05 03:00", "Sun 08 03:00", "Mon 09 03:00"]),
        ("0 3 * * sat-sun", ["Sat 07 03:00", "Sun 08 03:00", "Sat 14 03:00"]),
        ("0 3 * * */3", ["Sat 07 03:00", "Sun 08 03:00", "Wed 11 03:00"]),
        ("0 3 10 * fri", ["Fri 06 03:00", "Tue 10 03:00", "Fri 13 03:00"]),
        ("0 3 */2 * fri", ["Fri 13 03:00", "Fri 27 03:00"]),
        ("10-50/20 12 * mar *", ["Wed 04 12:10", "Wed 04 12:30", "Wed 04 12:50", "Thu 05 12:10"]),
        ("0 12 * * *", ["Thu 05 12:00"]),
        ("0 0 29 2 *", ["Tue 29 00:00"]),
        ("0 0 30 2 mon", ["Mon 01 00:00"]),
        ("@daily", ["Thu 05 00:00", "Fri 06 00:00"]),
        ("@weekly", ["Sun 08 00:00"]),
        ("6h", ["Wed 04 18:00", "Thu 05 00:00"]),
    ],
)
def test_a_line_means_what_it_means_to_cron(line, expected):
    assert runs(line, len(expected)) == expected


def test_a_change_of_the_clocks_neither_drops_nor_doubles_a_run():
    berlin = ZoneInfo("Europe/Berlin")
    assert runs("30 2 * * *", 2, "2026-03-28T12:00", berlin) == ["Sun 29 03:30", "Mon 30 02:30"]
    assert runs("30 2 * * *", 2, "2026-10-24T12:00", berlin) == ["Sun 25 02:30", "Mon 26 02:30"]
    hourly = runs("30 * * * *", 3, "2026-10-25T01:45", berlin)
    assert hourly == ["Sun 25 02:30", "Sun 25 02:30", "Sun 25 03:30"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 3 30 2 *", "never run"),
        ("0 3 * *", "five fields"),
        ("weekly", "five fields"),
        ("60 3 * * *", "minute is '60'"),
        ("0 3 * * sunday", "sun to sat"),
        ("0 3 * * fri-mon", "backwards"),
        ("*/0 3 * * *", "write it like"),
        ("0 3 1,,2 * *", "write it like"),
        ("100ms", "too often"),
    ],
)
def test_a_wrong_line_is_refused_with_its_cause(line, cause):
    with pytest.raises(ValueError, match=cause):
        parse_schedule(line)


def test_a_zone_with_no_name_is_no_reason_not_to_run():
    code = (
        "from offnorm.agent.training.scheduler import _local_zone as z; print(z().utcoffset(None))"
    )
    environment = os.environ | {"TZ": "XYZ-3"}
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, env=environment)
    assert done.stdout == b"3:00:00\n", done.stderr


async def test_the_runs_missed_while_the_box_was_off_happen_once():
    due = asyncio.Queue()
    scheduler, now = Scheduler(due.put_nowait), wall_clock()
    scheduler.plan("on time", parse_schedule("6h"), now - 60 * SECOND)
    scheduler.plan("clock set back", parse_schedule("6h"), now + 400 * DAY)
    scheduler.plan("missed", parse_schedule("6h"), now - 400 * DAY)
    assert await due.get() == "missed"
    assert due.empty()
    for unit in ("on time", "clock set back", "missed"):
        assert now + DAY // 5 < scheduler.next_run(unit) < now + DAY // 3
