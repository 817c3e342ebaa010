from dataclasses import replace

import numpy as np
import pytest

from offnorm.models.errors import ModelError
from offnorm.models.rows import IDLE, UNKNOWN
from offnorm.models.scores import Reason
from offnorm.models.training.clusters import clusters
from tests.support.toy_plants import (
    PERIOD,
    above,
    added,
    batches,
    in_turn,
    labelled,
    raised,
    scored,
    train,
    with_tag,
)


def relabelled(rows, where, **controls):
    rows = replace(rows, controls={role: labels.copy() for role, labels in rows.controls.items()})
    for role, label in controls.items():
        rows.controls[role][where] = label
    return rows


def test_batches_of_uneven_length_rarely_alarm(batch_model):
    scores = scored(batch_model, batches(200, seed=2, uneven=3))
    assert (scores.index > 1).mean() < 0.01
    assert raised(scores.alarm) <= 6


def test_the_envelope_follows_the_trajectory(batch_model):
    told = scored(batch_model, batches(1, seed=2), explain=True).explanation
    assert told.expected[[0, 10, 20, 40], 7] == pytest.approx([50, 60, 68, 60], abs=1)
    assert told.spread[:, 7].max() < 2.5


def test_a_batch_that_overruns_is_still_watched(batch_model):
    rows = batches(1, seed=2, lengths=(25, 48))
    assert not scored(batch_model, rows).alarm.any()
    scores = scored(batch_model, added(rows, "t1", 8, slice(65, None)))
    assert scores.alarm[70:].all()
    assert (scores.top_tag[70:] == 1).all()


def test_a_plain_overrun_alarms_and_blames_no_tag(batch_model):
    scores = scored(batch_model, batches(2, seed=2, lengths=(25, 70)), explain=True)
    late = slice(25 + 57, 95)
    assert batch_model.statistics[-1] == "batch.overrun"
    assert scores.alarm[late].all()
    assert (scores.top_tag[late] == -1).all()
    assert not scores.explanation.contributions[late].any()
    assert not scores.alarm[95:160].any()
    np.testing.assert_allclose(scores.index, (scores.statistics / scores.limits).max(axis=1))


def test_a_count_of_batches_raises_nothing_as_it_grows():
    model = train(with_tag(batches(20, seed=1), "count", np.arange(1200) // 60))
    later = with_tag(batches(5, seed=2), "count", 500 + np.arange(300) // 60)
    assert not scored(model, later).alarm.any()


@pytest.mark.parametrize(("each", "gap", "found"), [(12, 3.8, 1), (12, 8, 2), (200, 3.8, 2)])
def test_few_batches_need_a_wider_gap_to_be_two_recipes(each, gap, found):
    crowd = np.linspace(-1, 1, each)
    outline = np.outer(np.r_[crowd, crowd + gap], np.ones(20))
    assert len(set(clusters(outline, 4, in_time=False))) == found


def test_an_alarm_ends_with_its_batch_and_idle_rows_are_not_scored(batch_model):
    rows = relabelled(added(batches(3, seed=2), "t1", 8, slice(20, 60)), slice(60, 120), batch=IDLE)
    scores = scored(batch_model, rows)
    assert scores.alarm[30:60].all()
    assert not scores.alarm[60:].any()
    assert (scores.reason[60:120] == Reason.IDLE).all()
    assert scores.position[120] == 0


@pytest.mark.parametrize("hole", ["rows lost", "labels unknown"])
def test_a_hole_keeps_the_position_and_raises_nothing(batch_model, hole):
    rows, kept = batches(1, seed=2), np.r_[0:8, 16:60]
    if hole == "rows lost":
        scores = scored(batch_model, rows[kept])
    else:
        scores = scored(batch_model, relabelled(rows, slice(8, 16), batch=UNKNOWN))
    assert list(scores.position[scores.reason == 0]) == [*range(8), *range(16, 25), *range(35)]
    assert not scores.alarm.any()


def test_a_batch_joined_late_is_scored_from_its_next_step(batch_model):
    scores = scored(batch_model, relabelled(batches(1, seed=2)[9:], 0, batch=UNKNOWN))
    assert (scores.reason[1:16] == Reason.POSITION_UNKNOWN).all()
    assert list(scores.position[16:]) == list(range(35))
    assert not scores.alarm.any()


def test_a_batch_joined_late_is_not_learned_from():
    summary = train(relabelled(batches(10, seed=1)[9:], 0, batch=UNKNOWN)).summary
    assert summary.batches == 9
    assert (summary.set_aside[1].first, summary.set_aside[1].last) == (1, 50)


def test_a_batch_that_pauses_is_one_batch_and_goes_on_from_where_it_stood():
    rows = batches(10, seed=1)
    paused = in_turn(rows[:10], rows[:7], rows[10:])
    paused = labelled(paused, running=["1"] * 10 + ["0"] * 7 + ["1"] * 590)
    model = train(paused)
    assert model.summary.batches == 10
    assert scored(model, paused).position[17] == 10


def test_only_the_named_steps_are_watched():
    model = train(batches(12, seed=1), steps=("hold",))
    scores = scored(model, added(batches(1, seed=2), "t1", 50, slice(0, 25)))
    assert (scores.reason[:25] == Reason.UNWATCHED_STEP).all()
    assert not scores.alarm.any()


def test_a_step_never_seen_is_learning(batch_model):
    scores = scored(batch_model, relabelled(batches(1, seed=2), slice(50, 60), step="clean"))
    assert (scores.reason[50:] == Reason.LEARNING).all()


def test_without_steps_or_times_position_counts_rows():
    def bare(rows):
        return replace(rows, times=None, controls={"batch": rows.controls["batch"]})

    model = train(bare(batches(20, seed=1, uneven=1)))
    assert above(model, bare(batches(10, seed=2, uneven=1))) < 0.03
    assert list(scored(model, batches(1, seed=2)).position) == list(range(60))


def test_a_gap_between_batches_does_not_hide_the_next_start(batch_model):
    rows = batches(2, seed=2)
    rows.times[60:] += 1000 * PERIOD
    assert (scored(batch_model, rows).reason == Reason.SCORED).all()


def test_abnormal_batches_in_the_history_are_set_aside():
    rows = added(added(batches(24, seed=1), "t2", 8, slice(320, 360)), "t2", 8, slice(620, 660))
    model = train(rows)
    assert [(a.first, a.last) for a in model.summary.set_aside] == [(300, 359), (600, 659)]
    assert above(model, added(batches(1, seed=2), "t2", 8)) > 0.9


def test_a_batch_model_needs_its_controls(batch_model):
    rows = batches(1, seed=2)
    with pytest.raises(ModelError, match="step"):
        scored(batch_model, replace(rows, controls={"batch": rows.controls["batch"]}))


@pytest.mark.parametrize("tags", [slice(None), 3])
def test_a_long_hole_in_batches_that_drift_apart_raises_nothing(tags):
    def drifting(count, seed):
        slopes = np.random.default_rng(seed).normal(0, 0.2, count)
        return added(batches(count, seed), "t3", np.outer(slopes, np.arange(60)).ravel())

    model, rows = train(drifting(30, seed=1)), drifting(10, seed=2)
    rows.values[np.isin(np.arange(600) % 60, range(5, 35)), tags] = np.nan
    assert not scored(model, rows).alarm.any()


def test_batches_too_long_to_learn_are_refused(monkeypatch):
    monkeypatch.setattr("offnorm.models.training.groups._SECTION_CELLS", 1000)
    with pytest.raises(ModelError, match="longer period"):
        train(batches(9, seed=1))


def test_a_dose_that_comes_at_no_fixed_time_raises_nothing_and_a_flood_does():
    def dosed(count, seed):
        rng, flow = np.random.default_rng(seed), np.zeros((count, 60))
        for batch in flow[::3]:
            start = rng.integers(5, 50)
            batch[start : start + 5] = rng.uniform(1, 2)
        return with_tag(batches(count, seed), "acid", flow.ravel())

    model, later = train(dosed(18, seed=1)), dosed(30, seed=2)
    assert not scored(model, later).alarm.any()
    assert scored(model, added(later[:60], "acid", 15, slice(20, None))).alarm[30:].all()
