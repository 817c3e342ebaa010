"""Plants that never stand still: what is followed, what is held, and what becomes a change."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from offnorm.models.scoring.following import Following, as_fault, handed_over, resume
from offnorm.models.settings import NEVER
from tests.support.toy_plants import (
    PERIOD,
    added,
    continuous,
    in_turn,
    labelled,
    scored,
    smooth_noise,
    timed,
    train,
    with_tag,
)

LEARNED = 6000


def seasons(seed):
    """Every tag wanders by itself, several times as far as its quick moves."""
    slow = 3 * smooth_noise(np.random.default_rng(seed), (2 * LEARNED, 8), 0.9995)
    return timed(continuous(2 * LEARNED, seed).values + slow)


@pytest.fixture(scope="module")
def wandering():
    rows = seasons(1)
    return train(rows[:LEARNED], settle_after=NEVER), rows[LEARNED:]


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_plant_that_wanders_raises_no_alarm(seed):
    rows = seasons(seed)
    assert not scored(train(rows[:LEARNED]), rows[LEARNED:]).alarm.any()


def test_a_step_is_one_alarm_that_stands_until_it_is_over(wandering):
    model, rows = wandering
    scores = scored(model, added(rows[:1200], "t3", 8, slice(300, 700)))
    assert 300 < scores.announced.argmax() < 320
    assert scores.announced.sum() == 1
    assert scores.alarm[320:700].all()
    assert not scores.alarm[800:].any()
    assert (scores.top_tag[320:700] == 3).mean() > 0.9


def test_a_ramp_is_caught_before_it_ends(wandering):
    model, rows = wandering
    ramp = np.clip((np.arange(600) - 300) / 60, 0, 1)
    assert 300 < scored(model, added(rows[:600], "t5", 10 * ramp)).announced.argmax() < 360


def test_a_second_fault_is_announced_while_the_first_stands(wandering):
    model, rows = wandering
    rows = added(added(rows[:900], "t3", 8, slice(300, None)), "t6", -8, slice(600, None))
    scores = scored(model, rows)
    assert scores.top_tag[scores.announced].tolist() == [3, 6]


def test_a_slow_move_out_of_the_approved_range_is_a_change_and_no_alarm(wandering):
    model, rows = wandering
    scores, state = model.score(added(rows, "t2", np.linspace(0, 15, LEARNED)), model.start())
    assert not scores.alarm.any()
    assert scores.changed[-1]
    assert 2 in [each.departure.tag for each in state.changes.items]


def test_a_step_in_a_short_gap_is_caught(wandering):
    model, rows = wandering
    rows = added(rows[:500], "t3", 12, slice(300, None))
    rows = replace(rows, times=rows.times + (np.arange(500) >= 300) * 8 * PERIOD)
    assert scored(model, rows).alarm[320:].all()


@pytest.mark.parametrize("start", range(300, 305))
@pytest.mark.parametrize("length", [5, 12])
def test_a_spike_leaves_no_alarm_standing(wandering, start, length):
    model, rows = wandering
    for tag in ("t3", "t6"):
        spiked = added(rows[:600], tag, 15, slice(start, start + length))
        assert not scored(model, spiked).alarm[450:].any()


def test_a_fault_that_is_half_mended_stays_in_alarm(wandering):
    model, rows = wandering
    rows = added(added(rows[:1200], "t3", 20, slice(300, None)), "t3", -11, slice(900, None))
    assert scored(model, rows).alarm[320:].all()


def test_lasting_noise_stays_in_alarm(wandering):
    model, rows = wandering
    noise = np.random.default_rng(0).normal(0, 3, 2000) * (np.arange(2000) >= 300)
    assert scored(model, added(rows[:2000], "t3", noise)).alarm[350:].all()


def test_a_fault_is_not_taken_for_the_end_of_another_tags_change():
    rows = seasons(2)
    later = added(rows[LEARNED : LEARNED + 800], "t6", 12, slice(700, None))
    scores = scored(train(rows[:LEARNED]), later)
    assert scores.changed[699]
    assert scores.alarm[720:].all()


def following_a_step(wandering):
    model, rows = wandering
    rows = added(rows[:700], "t3", 10, slice(300, None))
    return model, rows, Following.of(model, model.score(rows[:500], model.start())[1])


@pytest.mark.parametrize(("tag", "stands"), [("t5", True), ("t3", False)])
def test_accepting_a_tag_ends_only_its_own_alarm(wandering, tag, stands):
    model, rows, following = following_a_step(wandering)
    state = handed_over(model, rows[:500], following.accepting([tag]), vouched=True)
    assert model.score(rows[500:], state)[0].alarm[-1] == stands


def test_a_confirmed_fault_whose_tag_is_taken_out_of_service_is_a_change(wandering):
    model, rows, _ = following_a_step(wandering)
    following = Following.of(model, as_fault(model.score(rows[:500], model.start())[1]))
    state = resume(model, rows[:500], following.under(model, excused=["t3"]))
    assert 3 in [c.departure.tag for c in model.score(rows[500:], state)[1].changes.items]


def stopped_between(rows, start, stop):
    return labelled(
        rows, running=["1"] * start + ["0"] * (stop - start) + ["1"] * (len(rows) - stop)
    )


def test_a_fault_that_outlasts_a_stop_is_raised_again(wandering):
    model, rows = wandering
    scores = scored(model, stopped_between(added(rows[:900], "t3", 8, slice(300, None)), 450, 500))
    assert not scores.alarm[450:500].any()
    assert scores.alarm[530:].all()


def test_a_fault_that_was_mended_in_a_stop_is_not_raised_again(wandering):
    model, rows = wandering
    scores = scored(model, stopped_between(added(rows[:900], "t3", 8, slice(300, 480)), 450, 500))
    assert scores.alarm[449]
    assert not scores.alarm[450:].any()


def test_a_confirmed_fault_does_not_settle_after_a_stop(model):
    model = model.with_alarm(settle_after=100 * PERIOD)
    rows = stopped_between(added(continuous(900, seed=2), "t2", 8, slice(100, None)), 200, 220)
    state = as_fault(model.score(rows[:150], model.start())[1])
    scores, _ = model.score(rows[150:], state)
    assert scores.alarm[100:].all()
    assert not scores.changed.any()


def test_a_curved_relation_is_watched_along_the_whole_curve():
    def turbine(count, seed):
        rng = np.random.default_rng(seed)
        wind = 8 + 3 * smooth_noise(rng, count, 0.95)
        power = 100 / (1 + np.exp(8 - wind)) + rng.standard_normal(count)
        return timed(np.column_stack([wind, power, rng.standard_normal(count)]), tuple("wpx"))

    model, later = train(turbine(12_000, 1)), turbine(4000, 2)
    assert scored(model, later).announced.sum() <= 1
    starts = range(200, 3800, 400)
    caught = [
        scored(
            model, added(later[start - 200 : start + 60], "p", -25, slice(200, None))
        ).alarm.any()
        for start in starts
    ]
    assert np.mean(caught) > 0.75


def test_a_tag_that_has_shown_one_slope_may_take_another():
    def compressed(slopes, seed):
        return with_tag(continuous(len(slopes), seed), "line", np.cumsum(slopes))

    rows = compressed(np.r_[np.full(3000, 0.001), np.full(500, 0.005)], 1)
    rows.values[:, 8] += 1e-7 * np.sin(np.arange(len(rows)))
    assert not scored(train(rows[:3000], kinds=(("line", "measurement"),)), rows[3000:]).alarm.any()


def test_the_end_of_a_fault_that_began_just_after_a_start_is_no_second_alarm(model):
    assert scored(model, added(continuous(300, 2), "t2", 8, slice(10, 40))).announced.sum() == 1


@pytest.mark.parametrize("loss", ["gap", "tag"])
def test_time_that_was_not_seen_does_not_settle_an_alarm(model, loss):
    rows = added(continuous(700, seed=2), "t2", 8, slice(100, None))
    if loss == "gap":
        rows.times[200:] += 5000 * PERIOD
    else:
        rows.values[200:600, 2] = np.nan
    scores = scored(model.with_alarm(settle_after=(700 if loss == "gap" else 300) * PERIOD), rows)
    assert scores.alarm[110:].all()


def test_a_tag_that_has_grown_noisy_settles_into_one_change_of_its_noise(model):
    noise = np.random.default_rng(0).normal(0, 4, 900) * (np.arange(900) >= 100)
    model = model.with_alarm(settle_after=120 * PERIOD)
    scores, state = model.score(added(continuous(900, seed=2), "t1", noise), model.start())
    assert scores.announced.sum() == 1
    assert [(c.departure.tag, c.departure.noise) for c in state.changes.items] == [(1, True)]


def two_steps():
    rows = added(continuous(1200, seed=2), "t1", 8, slice(100, None))
    return added(rows, "t4", -9, slice(600, None))


def test_two_changes_each_have_their_own_size(model):
    model = model.with_alarm(settle_after=120 * PERIOD)
    changes = model.score(two_steps(), model.start())[1].changes.items
    assert [each.departure.now for each in changes] == pytest.approx([8, -9], abs=0.3)
    assert [each.since for each in changes] == pytest.approx([100, 600], abs=5)


@pytest.mark.parametrize("size", [1, 37])
def test_any_split_follows_alarms_changes_and_stops_like_the_whole(model, size):
    model, rows = (
        model.with_alarm(settle_after=120 * PERIOD),
        stopped_between(two_steps(), 650, 670),
    )
    whole, state, pieces = scored(model, rows), model.start(), []
    for start, stop in pairwise([*range(0, len(rows), size), len(rows)]):
        scores, state = model.score(rows[start:stop], state)
        pieces.append(scores)
    for name in ("index", "alarm", "announced", "changed"):
        joined = np.concatenate([getattr(each, name) for each in pieces])
        np.testing.assert_allclose(joined, getattr(whole, name), rtol=1e-7)
    assert whole.changed.any()


def test_an_alarm_on_the_way_to_a_known_mode_ends_there(two_modes):
    near, far = continuous(900, seed=3), continuous(900, seed=3, mode=1)
    share = np.clip((np.arange(900) - 200) / 150, 0, 1)[:, None]
    rows = in_turn(replace(near, values=near.values + share * (far.values - near.values)))
    scores = scored(two_modes, rows)
    assert scores.alarm.any()
    assert not scores.alarm[600:].any()
