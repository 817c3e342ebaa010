"""What the default monitors catch, what they let pass, and when the alarm stands."""

from dataclasses import replace

import numpy as np
import pytest

from offnorm.models.rows import UNKNOWN
from offnorm.models.scores import Reason
from offnorm.models.scoring.following import with_open_alarm
from tests.support.toy_plants import (
    PERIOD,
    above,
    added,
    continuous,
    labelled,
    raised,
    scored,
    smooth_noise,
    timed,
    train,
    with_tag,
)


def test_a_long_normal_run_rarely_alarms(model):
    scores = scored(model, continuous(20_000, seed=2))
    assert (scores.index > 1).mean() < 0.006
    assert raised(scores.alarm) <= len(scores) / 3000


def test_the_dial_sets_the_false_rate():
    history, later = continuous(4000, seed=1), continuous(8000, seed=2)
    assert 0.02 < above(train(history, false_rate=0.05), later) < 0.06
    assert above(train(history, false_rate=0.0005), later) < 0.001


def test_a_short_history_does_not_cry_wolf():
    later = continuous(2000, seed=0)
    assert max(above(train(continuous(150, seed)), later) for seed in range(1, 6)) < 0.02


def test_a_bias_well_inside_the_tags_range_is_caught_for_as_long_as_it_lasts(model):
    scores = scored(model, added(continuous(1500, seed=2), "t3", 0.4, slice(100, None)))
    assert scores.alarm[300:].mean() > 0.99
    assert (scores.top_tag[300:] == 3).mean() > 0.75


def test_a_drifting_sensor_stays_in_alarm(model):
    scores = scored(model, added(continuous(3000, seed=2), "t1", np.linspace(0, 10, 3000)))
    assert scores.alarm[500:].all()


@pytest.mark.parametrize("memory", [0.0, 0.9], ids=["noisier", "swinging"])
def test_more_variation_about_the_same_mean_is_caught(model, memory):
    extra = 0.45 * smooth_noise(np.random.default_rng(0), 800, memory)
    assert scored(model, added(continuous(800, seed=2), "t5", extra)).alarm[200:].mean() > 0.8


def test_one_wild_value_raises_no_alarm(model):
    scores = scored(model, added(continuous(300, seed=2), "t0", 500, 100))
    assert scores.index[100] > 1
    assert not scores.alarm.any()


def test_a_plain_fault_is_one_alarm_with_its_onset_that_ends_soon_after_it(model):
    rows = added(continuous(500, seed=2), "t2", 8, slice(100, 200))
    scores = scored(model, rows, explain=True)
    assert raised(scores.alarm) == 1
    assert scores.alarm.argmax() == 100 + model.settings.on_delay - 1
    assert 95 <= 150 - scores.onset[150] <= 100
    assert not scores.alarm[225:].any()
    assert scores.explanation.expected[150, 2] == pytest.approx(50, abs=0.3)


def test_the_delays_count_samples(model):
    rows = added(continuous(400, seed=2), "t2", 8, slice(100, 200))
    slow = model.with_alarm(on_delay=30, off_delay=60)
    alarm = scored(slow, rows).alarm
    assert alarm.argmax() == 129
    assert alarm[129:259].all()
    state = slow.score(rows[:110], slow.start())[1]
    assert state.alarm_pending
    assert not state.alarm_open


def test_an_alarm_holds_while_its_tag_is_missing_and_clears_when_it_is_back_and_well(model):
    rows = added(continuous(600, seed=2), "t2", 8, slice(50, 100))
    alarm = scored(model, added(rows, "t2", np.nan, slice(100, 300))).alarm
    assert alarm[60:300].all()
    assert not alarm[450:].any()


@pytest.mark.parametrize("loss", ["gap", "blind", "unknown", "tag"])
def test_losing_rows_does_not_clear_the_alarm_of_a_faint_fault(model, loss):
    rows = labelled(added(continuous(700, seed=2), "t3", 0.45), running="1")
    if loss == "gap":
        rows.times[400:] += 500 * PERIOD
    elif loss == "unknown":
        rows.controls["running"][300:400] = UNKNOWN
    else:
        rows.values[300:500, 3 if loss == "tag" else slice(None)] = np.nan
    assert scored(model, rows).alarm[250:].all()


@pytest.mark.parametrize("healthy", ["t0", "t1", "t3", "t4", "t5", "t6", "t7"])
def test_a_healthy_tag_that_is_back_just_after_anothers_fault_raises_nothing(model, healthy):
    rows = added(continuous(500, seed=2), "t2", 8, slice(100, 200))
    scores = scored(model, added(rows, healthy, np.nan, slice(195, 255)))
    assert scores.announced.sum() == 1
    assert not scores.alarm[250:].any()


def test_a_stop_ends_the_alarm(model):
    rows = labelled(added(continuous(60, 2), "t2", 8), running=["1"] * 40 + ["0"] * 20)
    scores = scored(model, rows)
    assert scores.alarm[39]
    assert not scores.alarm[40:].any()
    assert (scores.reason[40:] == Reason.NOT_RUNNING).all()


def test_after_a_gap_scoring_starts_afresh(model):
    rows = continuous(200, seed=2)
    rows.times[100:] += 50 * PERIOD
    np.testing.assert_allclose(scored(model, rows).index[100:], scored(model, rows[100:]).index)


def test_a_restored_alarm_waits_for_its_tag(model):
    state = with_open_alarm(model, model.start(), ["t2", "a tag since removed"])
    assert state.condition.blamed == (2,)
    rows = continuous(50, seed=2)
    assert model.score(added(rows, "t2", np.nan), state)[1].alarm_open
    assert not model.score(rows, state)[1].alarm_open


def test_too_few_tags_are_not_scored(model):
    rows = continuous(20, seed=2)
    rows.values[5:10, :4] = rows.values[10:15, :5] = np.nan
    scores = scored(model, rows)
    assert list(np.flatnonzero(np.isnan(scores.index))) == [10, 11, 12, 13, 14]
    assert (scores.reason[10:15] == Reason.TOO_FEW_TAGS).all()


def test_scattered_missing_values_in_history_and_feed_keep_the_limits_and_the_sight():
    def holed(rows, seed):
        gone = np.random.default_rng(seed).random(rows.values.shape) < 0.1
        return replace(rows, values=np.where(gone, np.nan, rows.values))

    model = train(holed(continuous(2000, seed=1), 1))
    assert above(model, continuous(2000, seed=2)) < 0.01
    assert above(model, holed(continuous(1000, seed=2), 2)) < 0.01
    assert above(model, holed(added(continuous(300, seed=2), "t3", 3), 2)) > 0.8


def driven(count, seed, rate):
    rows = continuous(count, seed)
    effect = np.outer(rate, np.linspace(-3, 3, 8)) + np.outer(rate**2, np.full(8, 0.2))
    return with_tag(replace(rows, values=rows.values + effect), "rate", rate)


@pytest.fixture(scope="module")
def with_context():
    return train(driven(3000, 1, 4 * np.sin(np.arange(3000) / 300)), context=("rate",))


def test_context_explains_the_others_beyond_its_range_and_when_missing(with_context):
    assert len(with_context.modes) == 1
    assert above(with_context, driven(1000, 2, np.linspace(-4.5, 4.5, 1000))) < 0.02
    assert above(with_context, driven(400, 2, np.repeat([-3.0, 3.0], 200))) < 0.02
    assert above(with_context, added(driven(500, 2, np.full(500, 3.0)), "rate", np.nan)) < 0.02


def test_context_sharpens_the_watch_and_is_never_blamed(with_context):
    rows = driven(300, 2, np.linspace(0, 3, 300))
    scores = scored(with_context, added(rows, "t0", 1.5), explain=True)
    assert (scores.top_tag[50:] == 0).mean() > 0.9
    assert np.abs(scores.explanation.expected[:, 0] - rows.values[:, 0]).mean() < 1.2
    scores = scored(with_context, added(rows, "rate", 3), explain=True)
    assert scores.alarm.any()
    assert not scores.explanation.contributions[:, -1].any()


def test_a_unit_of_hundreds_of_tags_is_watched_in_sections():
    def wide(count, seed):
        values = np.hstack([continuous(count, 100 * seed + k).values for k in range(32)])
        return replace(continuous(count, 0), tags=tuple(map(str, range(256))), values=values)

    model = train(wide(800, 1))
    assert len(model.modes[0].sections) == 3
    assert above(model, wide(300, 2)) < 0.03
    for tag in (3, 250):
        assert (scored(model, added(wide(60, 2), str(tag), 6)).top_tag[10:] == tag).mean() > 0.9


def test_a_slightly_curved_relation_survives_a_wide_swing():
    def curved(cause, seed):
        noise = np.random.default_rng(seed).normal(0, 0.05, len(cause))
        rows = with_tag(continuous(len(cause), seed), "cause", cause)
        return with_tag(rows, "effect", cause + 0.006 * cause**2 + noise)

    model = train(curved(smooth_noise(np.random.default_rng(0), 4000, 0.9), 1))
    swing = np.minimum(np.arange(400) / 30, 2.9)
    assert not scored(model, curved(swing, 2)).alarm.any()


def test_a_short_history_leaves_room_for_a_slow_swing_between_quick_tags():
    def loops(count, seed):
        rng = np.random.default_rng(seed)
        error = rng.standard_normal((count, 4))
        integral = 0.1 * smooth_noise(rng, (count, 4), 0.995)
        valve = error + integral + 0.05 * rng.standard_normal((count, 4))
        return timed(np.hstack([error, valve]))

    models, later = [train(loops(500, seed)) for seed in range(8)], loops(3000, 99)
    assert np.mean([above(model, later) for model in models]) < 0.025
    assert min(above(model, added(later[:300], "t5", 1.5)) for model in models) > 0.9


def test_a_short_history_of_one_tag_still_catches_a_plain_bias():
    def lone(count, seed):
        return timed(smooth_noise(np.random.default_rng(seed), (count, 1), 0.7), ("t0",))

    biased = added(lone(300, 99), "t0", 3)
    assert np.mean([above(train(lone(500, seed)), biased) for seed in range(5)]) > 0.9
