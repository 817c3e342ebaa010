import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from offnorm.agent.pipeline.readings import Readings
from offnorm.agent.pipeline.sampler import MAX_ROWS, Sampler, Wiring
from offnorm.agent.pipeline.samples import Quality
from offnorm.models.rows import Rows

PERIOD = 10
UNITS = {"one": Wiring({"a": 0, "b": 2}, {}), "two": Wiring({"b": 2, "c": 3}, {})}


def readings(*records):
    """Each is (item, time, a number, text or None for a bad value)."""
    item, time, value = zip(*records, strict=True) if records else ([], [], [])
    return Readings(
        np.array(item, np.int64),
        np.array(time, np.int64),
        np.array([v if isinstance(v, float) else np.nan for v in value]),
        np.array([Quality.BAD if v is None else Quality.GOOD for v in value], np.uint8),
        np.array([v if isinstance(v, str) else None for v in value], object),
    )


def closed(sampler, until, unit="one"):
    return [dict(block)[unit] for block in sampler.close(until)]


record = st.tuples(st.integers(0, 3), st.integers(-30, 30), st.none() | st.floats(-9, 9))
message = st.tuples(st.lists(record, max_size=6), st.sampled_from([0, 0, 0, 1, 9, 10, 35]))


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(st.lists(message, min_size=1, max_size=50), st.integers(-25, 25))
def test_each_sample_holds_the_last_value_stamped_by_then(messages, start):
    sampler, clock, arrived, times = Sampler(PERIOD, UNITS, 4, start), start, [], []
    for records, stride in messages:
        records = [(item, clock + lag, value) for item, lag, value in records]
        arrived += records
        sampler.add(readings(*records))
        clock += stride
        for block in sampler.close(clock):
            times += block[0][1].rows.times.tolist()
            for unit, samples in block:
                for (row, column), value in np.ndenumerate(samples.rows.values):
                    item, time = UNITS[unit].items[column], samples.rows.times[row]
                    mine = [r for r in arrived if r[0] == item and r[1] <= time]
                    last = sorted(mine, key=lambda r: r[1])[-1][2] if mine else None
                    quality = Quality.GOOD if last is not None else Quality.BAD
                    assert samples.quality[row, column] == (quality if mine else Quality.ABSENT)
                    np.testing.assert_equal(value, np.nan if last is None else last)
    assert times == [t for t in range(start, clock + 1) if t % PERIOD == 0]


def test_of_two_values_with_one_stamp_the_later_arrival_wins():
    sampler = Sampler(PERIOD, UNITS, 4, 0)
    sampler.add(readings((0, 0, 1.0), (0, 0, 2.0), (2, 0, 3.0)))
    sampler.add(readings((2, 0, 4.0)))
    assert closed(sampler, 0)[0].rows.values.tolist() == [[2, 4]]


def test_a_long_period_keeps_little_and_a_long_stride_comes_in_blocks():
    sampler = Sampler(10_000, UNITS, 4, 1)
    for time in range(1, 1001):
        sampler.add(readings((0, time, float(time))))
    assert len(sampler._pending) < 50
    blocks = closed(sampler, 2500 * 10_000)
    assert [len(block.rows) for block in blocks] == [MAX_ROWS, MAX_ROWS, 500]
    assert (Rows.join([block.rows for block in blocks]).values[:, 0] == 1000).all()


def test_a_change_is_from_one_known_label_to_another():
    sampler = Sampler(PERIOD, {"one": Wiring({"a": 0}, {"batch": 1, "step": 2})}, 3, -1)
    sampler.add(readings((1, -1, ""), (1, 0, "A"), (2, -1, 1.0), (2, 5, 1.0)))
    sampler.add(readings((1, 18, ""), (1, 19, "A"), (1, 30, None), (1, 40, "B"), (2, 40, 2.5)))
    (samples,) = closed(sampler, 40)
    assert samples.rows.controls["batch"].tolist() == ["A", "A", "A", "?", "B"]
    assert samples.changed["batch"].tolist() == [True, False, True, False, False]
    assert samples.rows.controls["step"].tolist() == ["1", "1", "1", "1", "2.5"]
    assert samples.changed["step"].tolist() == [False, False, False, False, True]
