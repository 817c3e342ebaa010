"""Choosing columns and rows, and putting readings on a grid."""

from datetime import timedelta

import numpy as np
import pytest

from offnorm.agent.config.unit import UnitConfig
from offnorm.agent.errors import InputError
from offnorm.agent.tables.feed import Reading
from offnorm.agent.tables.history import Choice, read_history
from offnorm.agent.tables.times.spans import Span
from offnorm.agent.times import SECOND, format_time, from_datetime
from offnorm.models.rows import Rows
from tests.support.files import (
    MINUTE,
    START,
    TAGS,
    assert_is_the_history,
    history,
    micros,
    moments,
    read,
    save,
    values,
)

HEAD, *BODY = history()
T0 = from_datetime(START)
LONG = [[row[0], tag, cell] for row in BODY for tag, cell in zip(TAGS, row[1:], strict=True)]
BATCHES = [["Batch ID", *HEAD], *([at // 20 + 1, *row] for at, row in enumerate(BODY))]
BY_BATCH = Reading(controls={"batch": "batch_id"})


def learn(folder, content, reading=None, **choice):
    return read_history([save(folder, content)], reading or Reading(), Choice(**choice)).parts[0]


def at(seconds):
    return format_time(T0 + seconds * SECOND)


@pytest.mark.parametrize(
    "rows",
    [
        [["DateTime", "TagName", "Value"], *LONG],
        [["DateTime", "TagName", "Value"], *LONG[::-1]],
        [["DateTime", "TagName", "Value"], *sorted(LONG, key=lambda row: row[1])],
        [["when", "what", "how much"], *LONG],
        [["tag", "ts", "about", "value", "unit"], *([n, t, "a b", v, "m"] for t, n, v in LONG)],
    ],
)
def test_one_row_per_time_tag_and_value(tmp_path, rows):
    assert_is_the_history(read(save(tmp_path, rows)))


def test_two_units_with_the_same_tags_are_not_taken_for_one(tmp_path):
    rows = [[t, unit, tag, float(x) + unit] for t, tag, x in LONG for unit in (1, 2)]
    with pytest.raises(InputError, match="tag 'flow' has several values at a time"):
        read(save(tmp_path, [["time", "line", "tag", "value"], *rows]))
    assert_is_the_history(read(save(tmp_path, [["time", "tag", "value"], *LONG, *LONG])))


@pytest.mark.parametrize("long", [True, False])
def test_the_time_from_one_tag_to_the_next_is_not_the_period(tmp_path, long):
    names = [f"t{tag}" for tag in range(12)]
    rows = [["time", "tag", "value"] if long else ["time", *names]]
    for scan, tag in np.ndindex(20, 12):
        cells = (
            [names[tag], scan / 2] if long else [scan / 2 if x == tag else "" for x in range(12)]
        )
        rows.append([at(60 * scan + tag + 1), *cells])
    with pytest.raises(InputError, match=r"read in turn.*--period"):
        learn(tmp_path, rows)
    assert learn(tmp_path, rows, period=MINUTE).values.tolist() == [[x / 2] * 12 for x in range(20)]


def test_sampling_holds_a_slow_tag_but_not_one_that_has_gone(tmp_path):
    rows = [[*HEAD, "lab"]]
    for row, (time, flow, *rest) in enumerate(BODY):
        rows.append([time, flow if row < 20 else "", *rest, "" if row % 30 else row + 0.5])
    found = learn(tmp_path, rows, period=6 * MINUTE)
    assert np.isnan(found.values[:, 0]).tolist() == [False] * 10 + [True] * 21
    assert found.values[:, 4].tolist() == [0.5] * 15 + [30.5] * 16


def test_a_batch_column_beside_tags_and_values(tmp_path):
    rows = [["time", "tag", "value", "batch_id"], *([*r, i // 80] for i, r in enumerate(LONG))]
    found = learn(tmp_path, rows, BY_BATCH)
    assert found.tags == tuple(TAGS)
    assert found.controls["batch"].tolist() == ["0"] * 20 + ["1"] * 20 + ["2"] * 20


READINGS = [(3, "a", 1), (7, "b", 10), (10, "a", 2), (11, "a", 3), (24, "b", "Bad"), (37, "b", 20)]


@pytest.mark.parametrize(
    "rows",
    [
        [["time", "tag", "value"], *([at(t), tag, x] for t, tag, x in READINGS)],
        [
            ["time", "a", "b"],
            *([at(t), *([x, ""] if n == "a" else ["", x])] for t, n, x in READINGS),
        ],
    ],
)
def test_uneven_readings_hold_their_last_value_at_or_before_each_slot(tmp_path, rows):
    with pytest.raises(InputError, match="--period"):
        learn(tmp_path, rows)
    found = learn(tmp_path, rows, period=10 * SECOND)
    assert (found.times - T0).tolist() == [s * SECOND for s in (10, 20, 30, 40)]
    np.testing.assert_array_equal(found.values, [[2, 10], [3, 10], [3, np.nan], [3, 20]])


def test_a_grid_over_many_blocks_agrees_with_a_plain_search(tmp_path):
    seconds = np.cumsum(np.random.default_rng(0).integers(0, 9, 60_000))
    rows = [["time", "x"], *([at(int(t)), f"{i}.250000000000"] for i, t in enumerate(seconds))]
    unit = UnitConfig(source="plc", period="2s", tags={"x": "i=1"})
    found = learn(tmp_path, rows, Reading(unit=unit), period=2 * SECOND)
    last = np.searchsorted(seconds * SECOND, found.times - T0, side="right") - 1
    assert np.array_equal(found.values[:, 0], last + 0.25)
    assert (np.diff(found.times) == 2 * SECOND).all()


def test_a_long_silence_is_a_gap_and_not_a_flat_line(tmp_path):
    later = history(start=START + timedelta(days=2))[1:]
    found = learn(tmp_path, [HEAD, *BODY, *later], period=6 * MINUTE)
    assert len(found) == 62


def test_a_faster_file_is_sampled_and_a_slower_one_refused(tmp_path):
    found = learn(tmp_path, history(59), period=6 * MINUTE)
    assert np.array_equal(found.values, values(59)[::2])
    with pytest.raises(InputError, match="its rows are 3m apart, not 1m"):
        learn(tmp_path, history(), period=MINUTE)


def test_files_must_agree_on_the_period(tmp_path):
    slow = save(tmp_path, history(step=timedelta(minutes=6)), "slow.csv")
    with pytest.raises(InputError, match=r"slow\.csv: its rows are 6m apart.*--period 6m"):
        read_history([save(tmp_path, history()), slow], Reading(), Choice())


def test_row_numbers_text_and_ignored_columns_are_no_tags(tmp_path):
    rows = [["No", *HEAD, "Remark"], *([at, *row, "fine"] for at, row in enumerate(BODY))]
    notes = []
    found = learn(tmp_path, rows, Reading(note=notes.append), ignore=["LEVEL"])
    assert found.tags == ("flow", "draft", "speed")
    assert "'Remark'" in notes[0]
    assert "'No'" in notes[1]


def test_a_mistyped_column_gets_the_near_miss(tmp_path):
    with pytest.raises(InputError, match="no column 'levle'; is it 'level'"):
        learn(tmp_path, history(), ignore=["levle"])


def test_a_range_and_a_period_left_out(tmp_path):
    span = Span.between("2026-03-12T23:30", "2026-03-13T01:00", "Europe/Berlin")
    upset = Span.parse("2026-03-12T23:00Z/2026-03-12T23:30Z", "Europe/Berlin")
    found = learn(tmp_path, history(), span=span, excluded=[upset])
    assert found.times.tolist() == micros(moments(60)[10:20] + moments(60)[30:40])


def test_batch_ids_are_never_learned_as_a_tag_unasked(tmp_path):
    with pytest.raises(InputError, match="--batch-column 'Batch ID'"):
        learn(tmp_path, BATCHES)
    assert learn(tmp_path, BATCHES, ignore=["Batch ID"]).tags == tuple(TAGS)


def test_a_label_spelt_in_several_ways_is_one_label(tmp_path):
    steps = ["Heat Up", "heat\u00a0up", "heat up.", *["heat up"] * 27, *["cool"] * 30]
    rows = [[*HEAD, "phase"], *([*row, step] for row, step in zip(BODY, steps, strict=True))]
    found = learn(tmp_path, rows, Reading(controls={"step": "phase"}))
    assert found.controls["step"].tolist() == ["heat up"] * 30 + ["cool"] * 30


@pytest.mark.parametrize(
    ("ids", "idle", "expected"),
    [
        ([0, 7, 0, 8], None, ["", "7", "", "8"]),
        ([0, 1, 2, 3], None, ["0", "1", "2", "3"]),
        ([2, "", 0, 1], None, ["2", "", "0", "1"]),
        ([2, 0, 1, 3], "", ["2", "0", "1", "3"]),
        ([5, 0, 3, 7], None, ["5", "0", "3", "7"]),
        ([2, 9, 0, 9], "9", ["2", "", "0", ""]),
    ],
)
def test_a_zero_after_a_batch_is_idle_unless_told_otherwise(tmp_path, ids, idle, expected):
    content = [BATCHES[0], *([ids[at // 10], *row] for at, row in enumerate(BODY[:40]))]
    rows = learn(tmp_path, content, Reading(controls=BY_BATCH.controls, idle=idle))
    assert rows.controls["batch"][::10].tolist() == expected


def parts(folder, head, *bodies, reading=None):
    paths = [save(folder, [head, *body], f"{at}.csv") for at, body in enumerate(bodies)]
    return read_history(paths, reading or Reading(), Choice()).parts


def test_rows_that_two_files_share_are_learned_once(tmp_path):
    assert np.array_equal(Rows.join(parts(tmp_path, HEAD, BODY[:40], BODY[30:])).values, values(60))
    assert [len(part) for part in parts(tmp_path, HEAD, BODY, history(seed=1)[1:])] == [60, 60]
    untimed = [row[1:] for row in BODY]
    assert len(parts(tmp_path, TAGS, untimed, untimed)) == 1
    found = parts(tmp_path, BATCHES[0], BATCHES[1:41], BATCHES[21:], reading=BY_BATCH)
    assert [len(part) for part in found] == [40, 20]


@pytest.mark.parametrize("order", [1, -1])
def test_a_batch_that_runs_on_into_the_next_file_is_named(tmp_path, order):
    halves = [BATCHES[1:31], BATCHES[31:]][::order]
    with pytest.raises(InputError, match="each have a part of batch '2'"):
        parts(tmp_path, BATCHES[0], *halves, reading=BY_BATCH)


def test_a_batch_that_overlapping_files_each_cut_is_named(tmp_path):
    with pytest.raises(InputError, match="each have a part of batch '2'"):
        parts(tmp_path, BATCHES[0], BATCHES[1:36], BATCHES[26:], reading=BY_BATCH)


def test_two_vessels_may_use_the_same_batch_id_at_once(tmp_path):
    one, other = ([[1, *row] for row in body] for body in (BODY[:40], history(seed=1)[11:]))
    assert [len(p) for p in parts(tmp_path, BATCHES[0], one, other, reading=BY_BATCH)] == [40, 50]


def test_files_with_no_times_may_use_the_same_batch_id(tmp_path):
    paths = [
        save(tmp_path, [["batch_id", *TAGS], *([1, *row] for row in values(9, n))], f"{n}.csv")
        for n in (0, 1)
    ]
    assert len(read_history(paths, BY_BATCH, Choice(period=MINUTE)).parts) == 2


def test_parts_of_the_time_are_no_tags(tmp_path):
    rows = [[t.day, t.hour, t.minute, *row[1:]] for t, row in zip(moments(60), BODY, strict=True)]
    assert learn(tmp_path, [["Day", "Hour", "Minute", *TAGS], *rows]).tags == tuple(TAGS)


def test_a_measurement_may_be_named_like_a_part_of_the_time(tmp_path):
    tags = ["First", "Second", *TAGS[2:]]
    assert learn(tmp_path, [[HEAD[0], *tags], *BODY]).tags == tuple(tags)


def test_a_cut_takes_whole_batches(tmp_path):
    found = learn(tmp_path, BATCHES, BY_BATCH, span=Span(T0 + MINUTE), excluded_batches=["3"])
    assert found.controls["batch"].tolist() == ["2"] * 20


def test_batches_that_overlap_in_time_stay_whole(tmp_path):
    rows = [["batch_id", *HEAD], *([batch, *row] for batch in "AB" for row in BODY)]
    assert learn(tmp_path, rows, BY_BATCH).controls["batch"].tolist() == ["A"] * 60 + ["B"] * 60


def test_a_unit_gives_tags_their_columns_ranges_and_idle_batch(tmp_path):
    tags = {"FT101": {"node": "i=1", "column": "flow", "range": [12, 99]}, "level": "i=2"}
    unit = UnitConfig(source="plc", period="3m", tags=tags, batch_tag="i=3", idle_batch=2)
    found = learn(tmp_path, BATCHES, Reading(unit=unit), period=unit.period)
    expected = values(60)[:, :2]
    expected[expected[:, 0] < 12, 0] = np.nan
    assert found.tags == ("FT101", "level")
    np.testing.assert_array_equal(found.values, expected)
    assert found.controls["batch"].tolist() == ["1"] * 20 + [""] * 20 + ["3"] * 20
