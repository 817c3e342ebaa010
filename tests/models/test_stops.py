"""What recurs is normal: stops, standby pumps, load states, set points and campaigns."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter

from offnorm.models.scores import Reason
from tests.support.toy_plants import (
    PERIOD,
    added,
    batches,
    continuous,
    in_turn,
    labelled,
    scored,
    timed,
    train,
    with_tag,
)

NIGHT, START_UP = 150, 12


def recurring(model):
    """How often each came, and the rows at which it began."""
    return {
        each.what: (each.count, [start // PERIOD for start, _ in each.times])
        for each in model.summary.recurring
    }


def days(count, seed, start_up=START_UP):
    """Each is a night, in which five tags are at zero, a start-up, and 350 rows of running."""
    blocks = []
    for day in range(count):
        rows = continuous(NIGHT + start_up + 350, 100 * seed + day)
        load = np.r_[np.zeros(NIGHT), np.linspace(0, 1, start_up), np.ones(350)]
        rows.values[:, :5] *= load[:, None]
        blocks.append(rows)
    return in_turn(*blocks)


@pytest.fixture(scope="module")
def nightly():
    return train(days(6, seed=1))


def test_nights_are_listed_and_idle_and_the_start_up_is_excused(nightly):
    count, starts = recurring(nightly)["A stop, which is idle"]
    assert (count, starts) == (6, [day * (NIGHT + START_UP + 350) for day in range(6)])
    scores = scored(nightly, days(3, seed=2))
    assert not scores.alarm.any()
    assert (scores.reason[:NIGHT] == Reason.NOT_RUNNING).all()
    assert (scores.reason[NIGHT + 2 * START_UP : NIGHT + 350] == Reason.SCORED).all()


def test_a_start_up_that_takes_far_longer_than_any_before_alarms(nightly):
    assert scored(nightly, days(1, seed=2, start_up=200)).alarm[: NIGHT + 100].any()


def test_stops_do_not_raise_the_threshold_for_a_frozen_tag(nightly):
    assert nightly.profile.longest_run.max() == 1


@pytest.mark.parametrize("tags", [1, 8], ids=["one tag", "a dead feed"])
def test_zeros_that_are_no_known_stop_alarm(nightly, tags):
    rows = continuous(200, seed=2)
    rows.values[100:, :tags] = 0.0
    assert scored(nightly, rows).alarm[130:].all()


def test_a_stop_is_remembered_by_a_model_retrained_without_one(nightly):
    again = train(continuous(1000, seed=3, start=10_000), previous=nightly)
    assert (scored(again, days(1, seed=2)).reason[:NIGHT] == Reason.NOT_RUNNING).all()


def test_a_first_stop_is_learned_at_retraining(model):
    rows = days(3, seed=1)
    again = train(replace(rows, times=rows.times + 10_000 * PERIOD), previous=model)
    assert len(again.modes) == 1
    assert not scored(again, days(2, seed=2)).alarm.any()


def pumps(turns, seed, rows=500):
    """Pumps A and B take turns. Each has a current, and B a status."""
    plant = continuous(turns * rows, seed)
    b_runs = np.arange(len(plant)) // rows % 2
    current = plant.values[:, 0] - 12 + np.random.default_rng(seed).normal(0, 0.2, len(plant))
    for tag, column in {"A": current * (1 - b_runs), "B": current * b_runs, "run": b_runs}.items():
        plant = with_tag(plant, tag, column)
    return plant


def with_labels(rows):
    return labelled(rows, mode=np.where(rows.values[:, -1], "B", "A"))


@pytest.mark.parametrize("prepared", [with_labels, lambda rows: rows], ids=["labelled", "found"])
def test_a_standby_pump_is_normal_and_is_blamed_if_it_starts_with_a_fault(prepared):
    model = train(prepared(pumps(6, seed=1)))
    assert sorted(recurring(model).values()) == [(3, [0, 1000, 2000]), (3, [500, 1500, 2500])]
    assert not scored(model, prepared(pumps(4, seed=2))).alarm.any()
    scores = scored(model, prepared(added(pumps(2, seed=2), "B", 10, slice(500, None))))
    (row,) = np.flatnonzero(scores.announced)
    assert 500 <= row < 520
    assert model.tags[scores.top_tag[row]] == "B"
    assert scores.alarm[row:].all()


def changing(lengths, seed, reach=1.0):
    """Between modes A and B and back, each change taking so many rows from its signal."""
    way, labels = [np.zeros(500)], ["A"] * 500
    for turn, rows in enumerate(lengths):
        start, end = (0, reach) if turn % 2 == 0 else (reach, 0)
        way.append(np.r_[np.linspace(start, end, rows), np.full(500, end)])
        labels += ["BA"[turn % 2]] * (rows + 500)
    a, b = (continuous(len(labels), seed, mode).values for mode in (0, 1))
    return timed(a + (b - a) * np.concatenate(way)[:, None], mode=labels)


def test_a_change_of_mode_may_take_what_such_changes_took_and_no_longer():
    model = train(changing([60, 50, 55], seed=1))
    assert not scored(model, changing([60, 60], seed=2)).alarm.any()
    assert 550 < scored(model, changing([60], seed=2, reach=0.5)).alarm.argmax() < 600


def test_a_change_that_fills_much_of_its_mode_is_allowed_in_full():
    assert not scored(train(changing([220], seed=1)), changing([220], seed=2)).alarm.any()


def test_one_change_with_a_fault_in_it_does_not_set_what_they_may_take():
    rows = added(changing([20] * 9, seed=1), "t3", 10, slice(1540, 1840))
    assert train(rows).mode_change_rows < 70


def test_modes_that_a_long_ramp_joins_are_two():
    assert len(train(replace(changing([300], seed=1), controls={})).modes) == 2


def test_load_states_that_come_and_go_are_one_mode_and_are_listed():
    def loaded(seed):
        return in_turn(*(continuous(100, 100 * seed + k, mode=k % 2) for k in range(30)))

    model = train(loaded(1))
    assert len(model.modes) == 1
    assert [recurring(model)[f"State {k}"][0] for k in (1, 2)] == [15, 15]
    assert not scored(model, loaded(2)).alarm.any()
    assert scored(model, added(loaded(2), "t3", 4, slice(2050, None))).alarm[2100:].all()


def driven(count, seed):
    """With a set point that steps, which t1 follows with a lag of ten rows."""
    rng = np.random.default_rng(seed)
    set_point = rng.permutation(np.resize([0.0, 5, 10], count // 200)).repeat(200)
    response = set_point.copy()
    for row in range(1, count):
        response[row] = 0.9 * response[row - 1] + 0.1 * set_point[row]
    return with_tag(added(continuous(count, seed), "t1", response), "feed", set_point)


@pytest.mark.parametrize("context", [(), ("feed",)])
def test_a_tag_may_follow_a_set_point_late(context):
    model = train(driven(4000, seed=1), context=context)
    assert model.modes[0].context.poles[0, 1] == 0.9
    later = driven(2000, seed=2)
    assert not scored(model, later).alarm.any()
    assert scored(model, added(later, "t1", 3, slice(1900, None))).alarm[-1]


def test_a_tag_may_follow_a_set_point_quickly_and_the_weather_slowly():
    def outdoors(count, seed):
        rows = driven(count, seed)
        weather = 5 * np.sin(np.arange(count) / 23 + seed)
        soaked = lfilter([0.05], [1, -0.95], weather)
        return with_tag(added(rows, "t2", rows.values[:, -1] + soaked), "weather", weather)

    model = train(outdoors(4000, seed=1), context=("weather",))
    assert model.modes[0].context.poles[:, 2].tolist() == [0, 0.95]
    assert not scored(model, outdoors(2000, seed=2)).alarm[100:].any()


def test_a_set_point_as_context_does_not_hide_the_modes():
    rows = pumps(6, seed=1)
    rows = with_tag(rows, "feed", np.repeat([0, 1, 3, 2, 0, 3], [400, 350, 600, 500, 650, 500]))
    assert len(train(rows, context=("feed",)).modes) == 2


def test_the_newest_batches_are_a_new_campaign_and_older_odd_ones_are_not():
    usual, odd = batches(20, seed=1), batches(5, seed=2, recipe=1, first=50)
    later = batches(5, seed=3, recipe=1)
    model = train(in_turn(usual, odd))
    assert recurring(model)["A new campaign"] == (1, [len(usual)])
    assert scored(model, later).announced.sum() <= 1
    assert scored(train(in_turn(odd, usual)), later).announced.sum() >= 5


def test_an_upset_does_not_reach_back_across_a_gap():
    later = added(continuous(1000, seed=2, start=5000), "t2", 20, slice(30))
    (upset,) = train(continuous(1000, seed=1), later).summary.set_aside
    assert (upset.history, upset.first) == (1, 0)
