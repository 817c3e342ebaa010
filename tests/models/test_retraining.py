"""Going on from a previous model, and the questions that the gate asks."""

from dataclasses import replace

import numpy as np
import pytest

from offnorm.models.amend import forget, rebaseline, without_mode
from offnorm.models.errors import ModelError
from offnorm.models.review import creep, feed_mismatch, injected_faults, share_caught
from tests.support.toy_plants import (
    PERIOD,
    above,
    added,
    batches,
    continuous,
    in_turn,
    scored,
    timed,
    train,
    with_tag,
)

LATER = 10_000


def ids(model):
    return [mode.id for mode in model.modes]


def test_modes_keep_their_ids_and_one_that_did_not_run_is_kept(two_modes):
    history = in_turn(continuous(600, 5, mode=2), continuous(600, 6, mode=1))
    model = train(history, previous=two_modes)
    assert ids(model) == [1, 2, 3]
    assert model.modes[0].sections is two_modes.modes[0].sections
    for mode in range(3):
        scores = scored(model, continuous(200, 7, mode))
        assert (scores.mode == mode + 1).all()
        assert not scores.alarm.any()
    assert creep(two_modes, model).new_modes == (3,)


def test_a_little_new_history_adds_to_the_old_and_no_row_counts_twice():
    history = continuous(500, seed=1)
    first = train(history)
    assert train(continuous(150, 2, start=LATER), previous=first).summary.rows == 650
    assert train(history, previous=first).summary.rows == 500
    assert train(previous=first).summary.rows == 500


def test_a_mode_that_did_not_run_survives_new_settings_and_a_new_tag(two_modes):
    def wider(rows):
        return with_tag(rows, "new", np.random.default_rng(0).normal(7, 1, len(rows)))

    history = wider(continuous(1500, 5, start=LATER))
    model = train(history, previous=two_modes, monitors=("pca",))
    assert ids(model) == [1, 2]
    assert above(model, wider(continuous(300, 6, mode=1))) < 0.03
    assert above(model, added(wider(continuous(300, 6)), "new", 9)) > 0.9


@pytest.mark.parametrize("context", [(), ("weather",)])
def test_a_mode_that_did_not_run_scores_as_before_when_a_tag_is_added(context):
    def outdoors(rows):
        return with_tag(rows, "weather", np.random.default_rng(1).normal(size=len(rows)))

    def wider(rows):
        new, rows = np.random.default_rng(0).normal(7, 1, len(rows)), outdoors(rows)
        return replace(rows, tags=("new", *rows.tags), values=np.column_stack([new, rows.values]))

    settings = {"context": context, "monitors": ("pca",)}
    before = train(outdoors(in_turn(continuous(900, 1), continuous(900, 2, mode=1))), **settings)
    after = train(wider(continuous(900, 5, start=LATER)), previous=before, **settings)
    rows = continuous(200, 6, mode=1)
    was = scored(before, outdoors(rows)).index
    np.testing.assert_allclose(scored(after, wider(rows)).index, was)
    assert [0 in mode.watched for mode in after.modes] == [True, False]
    again = train(wider(continuous(900, 7, mode=1, start=2 * LATER)), previous=after, **settings)
    assert 0 in again.modes[1].watched
    assert creep(after, again).shift["new"] == 0


@pytest.mark.parametrize("size", [1.0, 3.0, 15.0])
def test_accepted_rows_teach_a_new_state_and_a_later_fault_is_still_caught(model, size):
    def state(count, seed):
        return added(continuous(count, seed, start=LATER), "t2", size)

    assert scored(model, state(300, 6)).alarm[-1]
    taught = train(previous=model, accepted=[state(100, 5)])
    assert not taught.summary.set_aside
    assert not scored(taught, state(1000, 6)).alarm[20:].any()
    assert above(taught, continuous(1000, 7)) < 0.02
    assert above(taught, added(state(200, 8), "t5", 4)) > 0.9
    assert creep(model, taught).new_modes == ()


def test_an_accepted_batch_teaches_a_new_recipe(batch_model):
    taught = train(previous=batch_model, accepted=[batches(3, 5, recipe=1)])
    assert len(taught.modes) == 2
    assert above(taught, batches(5, 6, recipe=1)) < 0.05
    assert above(taught, added(batches(2, 7, recipe=1), "t5", 8)) > 0.8


def test_creep_is_in_the_anchors_deviations(model):
    rows = continuous(3000, 5, start=LATER)
    deviation = rows.values[:, 1].std()
    rows.values[:, 4] = 50 + 2 * (rows.values[:, 4] - 50)
    found = creep(model, train(added(rows, "t1", 3 * deviation)))
    assert found.worst == ("t1", pytest.approx(3, abs=0.3))
    assert found.growth["t4"] == pytest.approx(1, abs=0.2)
    assert found.shift["t0"] < 0.3


def test_what_the_context_explains_is_no_creep():
    def season(seed, low):
        rate = np.random.default_rng(seed).uniform(low, low + 4, 1500)
        return with_tag(added(continuous(1500, seed), "t0", 3 * rate), "rate", rate)

    winter, spring = (train(season(k, 3 * k), context=("rate",)) for k in (0, 1))
    assert creep(winter, spring).worst[1] < 0.5


def test_injected_faults_tell_a_blunt_model_from_a_sharp_one(model):
    clean = continuous(300, seed=5)
    blunt = train(timed(50 + 8 * (continuous(1000, seed=6).values - 50)))
    assert share_caught(model, injected_faults(model, clean)) > 0.9
    assert share_caught(blunt, injected_faults(model, clean)) < 0.1


def test_a_feed_unlike_the_history_is_noticed(model, batch_model):
    live = continuous(150, seed=5)
    assert feed_mismatch(model, live) == feed_mismatch(batch_model, batches(3, 5)) == ()
    assert feed_mismatch(model, added(live, "t3", 273)) == ("t3",)
    assert feed_mismatch(model, added(live, "t3", 273)[:20]) == ()
    smooth = np.apply_along_axis(np.convolve, 0, continuous(2000, 1).values, [0.2] * 5, "valid")
    assert feed_mismatch(train(timed(smooth)), live) == live.tags


def test_a_new_baseline_clears_the_alarm_in_every_mode(two_modes):
    model, shift = rebaseline(two_modes, "t2", added(continuous(60, 5), "t2", 4))
    assert shift == pytest.approx(4, abs=0.2)
    for mode in (0, 1):
        assert above(model, added(continuous(300, 6, mode), "t2", 4)) < 0.03
    with pytest.raises(ModelError, match="needs 20"):
        rebaseline(two_modes, "t2", added(continuous(60, 5), "t2", np.nan))


def test_a_retired_mode_is_abnormal_and_its_id_is_not_given_again(two_modes):
    model = without_mode(two_modes, 2)
    assert above(model, continuous(50, 5, mode=1)) == 1
    assert ids(train(continuous(500, 5, mode=2), previous=model)) == [1, 3]
    with pytest.raises(ModelError, match="only one"):
        without_mode(model, 1)
    with pytest.raises(ModelError, match="no mode 2"):
        without_mode(model, 2)


def test_a_forgotten_period_is_not_passed_on(model, batch_model):
    assert train(previous=forget(model, [(0, 999 * PERIOD)])).summary.rows == 2000
    assert train(previous=forget(batch_model, [(0, PERIOD)])).summary.batches == 29
    assert forget(model, [(0, LATER * PERIOD)]) is None


def test_a_model_of_another_period_passes_nothing_on(two_modes):
    other = replace(two_modes, period=5 * PERIOD)
    assert len(train(continuous(300, 5), previous=other).modes) == 1


def test_near_modes_stay_apart_and_accepted_rows_count_once(model):
    accepted = [added(continuous(100, 5, start=LATER), "t2", 4)]
    taught = train(previous=model, accepted=accepted)
    assert train(previous=taught, accepted=accepted).summary.rows == taught.summary.rows
    both = added(continuous(2000, 6, start=2 * LATER), "t2", 4, slice(1000, None))
    later = train(both, previous=taught, accepted=accepted)
    assert ids(later) == [1, 2]
    assert later.modes[1].rows > taught.modes[1].rows
    assert creep(taught, later).worst[1] < 0.5
