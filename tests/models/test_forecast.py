"""What `train` says to expect is what the plant then gets."""

import pytest

from offnorm.models.forecast import with_forecast
from tests.support.toy_plants import added, batches, continuous, in_turn, scored, train


def forecast(*histories):
    return with_forecast(train(*histories), histories).summary.forecast


def troubled(count, seed):
    """Every 600 rows the next tag is upset, so that no kind of upset recurs much."""
    rows = continuous(count, seed)
    for turn, start in enumerate(range(300, count, 600)):
        rows = added(rows, f"t{turn % 8}", 8, slice(start, start + 30))
    return rows


def test_upsets_that_training_sets_aside_count_as_the_false_alarms_to_come():
    history = troubled(9000, seed=1)
    model = with_forecast(train(history), [history])
    assert model.summary.false_rate < 0.005
    stated, scores = model.summary.forecast, scored(model, troubled(12_000, seed=2))
    assert scores.announced.sum() >= 20
    # The run forward meets only six upsets, so each chance alarm adds a sixth.
    assert stated.alarms / stated.rows == pytest.approx(scores.announced.mean(), rel=0.4)
    assert stated.in_alarm / stated.rows == pytest.approx(scores.alarm.mean(), rel=0.3)


def test_a_quiet_plant_is_promised_quiet_and_gets_it():
    history = continuous(5000, seed=1)
    stated = forecast(history)
    assert (stated.rows, stated.alarms, stated.in_alarm) == (2000, 0, 0)
    assert scored(train(history), continuous(5000, seed=2)).announced.sum() <= 1


def test_each_mode_is_tried_on_its_own_later_rows():
    stated = forecast(in_turn(continuous(1500, seed=1), continuous(1000, seed=2, mode=1)))
    assert (stated.rows, stated.alarms) == (1000, 0)


def test_batches_are_tried_whole():
    stated = forecast(batches(20, seed=1))
    assert (stated.batches, stated.rows) == (8, 8 * 60)


def test_too_short_a_history_promises_nothing():
    assert forecast(continuous(120, seed=1)) is None
