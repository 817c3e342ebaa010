"""Times as people write them."""

from datetime import UTC, datetime, timedelta, timezone
from itertools import pairwise
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from offnorm.agent.errors import InputError
from offnorm.agent.tables.times import grid
from offnorm.agent.times import SECOND
from tests.support.files import (
    MINUTE,
    START,
    assert_is_the_history,
    history,
    micros,
    moments,
    read,
    save,
)

HEAD, *BODY = history()
BERLIN = ZoneInfo("Europe/Berlin")


def stamped(write, head=("time",)):
    rows = zip(moments(60), BODY, strict=True)
    return [[*head, *HEAD[1:]], *([*np.atleast_1d(write(t)), *row[1:]] for t, row in rows)]


def serial(time):
    return (time - datetime(1899, 12, 30, tzinfo=UTC)) / timedelta(days=1)


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d %H:%M",
        "%Y/%m/%d %H:%M:%S.000",
        "%Y%m%dT%H%M%SZ",
        "%Y%m%d%H%M%S",
        "%d.%m.%Y %H:%M:%S,000",
        "%d/%m/%Y %H:%M",
        "%d/%m/%y %H:%M",
        "%m/%d/%Y %I:%M:%S %p",
        "%d-%b-%y %H:%M:%S",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%B %d, %Y %H:%M",
    ],
)
def test_a_written_form(tmp_path, form):
    assert_is_the_history(read(save(tmp_path, history(form=form))))


@pytest.mark.parametrize(
    "write",
    [
        lambda t: t.astimezone(timezone(timedelta(hours=5.5))).isoformat(),
        lambda t: t.astimezone(timezone(timedelta(hours=-3.5))).strftime("%Y-%m-%d %H:%M%z"),
        lambda t: t.strftime("%Y-%m-%d %I:%M ") + ("a.m." if t.hour < 12 else "p.m."),
        lambda t: int(t.timestamp()),
        lambda t: int(t.timestamp()) * 1000,
        lambda t: f"{serial(t):.5f}",
    ],
)
def test_offsets_and_numbers(tmp_path, write):
    assert_is_the_history(read(save(tmp_path, stamped(write))))


@pytest.mark.parametrize("date", [lambda t: t.strftime("%d.%m.%Y"), lambda t: str(int(serial(t)))])
def test_date_and_time_in_two_columns(tmp_path, date):
    rows = stamped(lambda t: [date(t), t.strftime("%H:%M:%S")], ("Date", "Time"))
    assert_is_the_history(read(save(tmp_path, rows)))


@pytest.mark.parametrize("form", ["%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M"])
def test_midnight_settles_the_order_of_day_and_month(tmp_path, form):
    start = START.replace(day=4)
    found = read(save(tmp_path, history(form=form, start=start)))
    assert found.times.tolist() == micros(moments(60, start=start))


def test_one_day_that_reads_two_ways_needs_the_option(tmp_path):
    path = save(tmp_path, history(10, form="%d/%m/%Y %H:%M"))
    with pytest.raises(InputError, match=r"2026-03-12 or as 2026-12-03.*--date-order dmy"):
        read(path)
    assert read(path, date_order="dmy").times.tolist() == micros(moments(10))


@pytest.mark.parametrize("cell", ["2026-02-30 10:00", "2026-03-12 25:00", "22:15", "########"])
def test_a_damaged_time_is_named_by_its_line(tmp_path, cell):
    with pytest.raises(InputError, match=f"line 7: '{cell}' is not a time"):
        read(save(tmp_path, [HEAD, *BODY[:5], [cell, *BODY[5][1:]], *BODY[6:]]))


def test_values_without_a_time_are_reported(tmp_path):
    notes = []
    found = read(save(tmp_path, [HEAD, *BODY, ["", 1, 2, 3, 4], [""] * 5]), notes)
    assert_is_the_history(found)
    assert [note.partition(": ")[2] for note in notes] == [
        "passed over rows whose time is empty: 1, from line 62"
    ]


def local(times, newest_first=False):
    rows = [[t.astimezone(BERLIN).strftime("%Y-%m-%d %H:%M"), at] for at, t in enumerate(times)]
    return [["time", "x"], *(rows[::-1] if newest_first else rows)]


@pytest.mark.parametrize("newest_first", [False, True])
@pytest.mark.parametrize("minutes", [1, 15, 30, 60])
def test_the_hour_that_comes_twice(tmp_path, minutes, newest_first):
    times = moments(300, timedelta(minutes=minutes), datetime(2026, 10, 24, 22, tzinfo=UTC))
    path = save(tmp_path, local(times, newest_first))
    with pytest.raises(InputError, match=r"2026-10-25 02:00:00 comes twice.*--timezone"):
        read(path)
    found = read(path, timezone="Europe/Berlin")
    assert found.times.tolist() == micros(times)
    assert found.columns["x"].tolist() == list(range(300))


def test_the_hour_that_comes_twice_in_a_file_sorted_by_local_time(tmp_path):
    times = moments(100, start=datetime(2026, 10, 24, 22, tzinfo=UTC))
    head, *rows = local(times)
    path = save(tmp_path, [head, *sorted(rows)])
    with pytest.raises(InputError, match="02:00:00 comes twice"):
        read(path)
    found = read(path, timezone="Europe/Berlin")
    assert found.times.tolist() == micros(times)
    assert found.columns["x"].tolist() == list(range(100))


@pytest.mark.parametrize(("name", "called"), [("Tijd", "'Tijd'"), ("", "1")])
def test_times_that_cannot_be_read_are_not_taken_for_no_times(tmp_path, name, called):
    rows = stamped(lambda t: t.strftime("%d. Mär %Y %H:%M"), [name])
    with pytest.raises(InputError, match=f"column {called} holds '12. M"):
        read(save(tmp_path, rows))


def test_a_spreadsheets_days_in_a_first_column_with_no_name(tmp_path):
    assert_is_the_history(read(save(tmp_path, stamped(serial, [""]))))


def test_the_hour_that_is_skipped(tmp_path):
    start = datetime(2026, 3, 29, tzinfo=UTC)
    path = save(tmp_path, local(moments(60, start=start)))
    assert read(path, timezone="Europe/Berlin").times.tolist() == micros(moments(60, start=start))
    path = save(tmp_path, history(form="%Y-%m-%d %H:%M", start=start))
    with pytest.raises(InputError, match="2026-03-29 02:00:00 never came"):
        read(path, timezone="Europe/Berlin")


def test_a_zone_leaves_times_alone_that_name_their_own(tmp_path):
    assert_is_the_history(read(save(tmp_path, history()), timezone="America/Chicago"))


def test_seconds_that_a_spreadsheet_dropped_come_back(tmp_path):
    spacing = {"step": timedelta(seconds=5), "start": START + timedelta(seconds=20)}
    found = read(save(tmp_path, history(form="%Y-%m-%d %H:%M", **spacing)))
    assert found.times.tolist() == micros(moments(60, **spacing))


def test_two_units_in_one_file_are_not_taken_for_one(tmp_path):
    with pytest.raises(InputError, match="2 rows share each time"):
        read(save(tmp_path, [HEAD, *BODY, *history(seed=1)[1:]]))


def test_two_time_columns_need_a_choice(tmp_path):
    rows = stamped(lambda t: [str(t - timedelta(minutes=3)), str(t)], ("from", "to"))
    with pytest.raises(InputError, match="--time-column"):
        read(save(tmp_path, rows))
    assert_is_the_history(read(save(tmp_path, rows), time_column="to"))


def test_a_time_column_for_each_tag_is_refused(tmp_path):
    rows = ([a[0], a[1], b[0], b[2]] for a, b in pairwise(BODY))
    with pytest.raises(InputError, match="each tag has a time column of its own"):
        read(save(tmp_path, [["time", "flow", "level time", "level"], *rows]))


def test_the_period_shows_through_jitter_and_gaps():
    random = np.random.default_rng(0)
    times = np.delete(np.arange(500) * 3 * MINUTE, random.choice(500, 25))
    assert (
        grid.own_period(times + random.integers(-2 * SECOND, 2 * SECOND, len(times))) == 3 * MINUTE
    )
    with pytest.raises(InputError, match=r"uneven.*--period"):
        grid.own_period(np.cumsum(random.integers(SECOND, MINUTE, 500)))
