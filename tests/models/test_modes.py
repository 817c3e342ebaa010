import numpy as np
import pytest

from offnorm.models.scores import Reason
from tests.support.toy_plants import (
    above,
    added,
    batches,
    continuous,
    in_turn,
    labelled,
    scored,
    timed,
    train,
)


def ramp(count, seed):
    a, b = (continuous(count, seed, mode).values for mode in (0, 1))
    return timed(a + (b - a) * np.linspace(0, 1, count)[:, None])


def test_one_steady_plant_is_one_mode(model):
    assert [mode.id for mode in model.modes] == [1]
    assert not model.summary.set_aside


def test_modes_in_a_line_are_found_and_the_ramp_between_them_is_set_aside():
    visits = [continuous(500, seed, mode) for seed, mode in enumerate([0, 1, 2, 3, 0])]
    model = train(in_turn(visits[0], ramp(100, 9), *visits[1:]))
    assert len(model.modes) == 4
    assert any(a.first < 520 and a.last > 545 for a in model.summary.set_aside)
    assert above(model, ramp(100, 8)[30:70]) == 1


def test_the_mode_is_followed_without_flicker_or_alarm(two_modes):
    rows = in_turn(*(continuous(300, 5 + k, k % 2) for k in range(3)))
    scores = scored(two_modes, rows)
    assert list(scores.mode) == [1] * 300 + [2] * 300 + [1] * 300
    assert not scores.alarm.any()


def test_a_fault_towards_another_mode_is_not_explained_away(two_modes):
    rows = in_turn(continuous(50, 5), continuous(100, 6, mode=0.7))
    scores = scored(two_modes, rows)
    assert (scores.mode == 1).all()
    assert scores.alarm[55:].all()


def test_a_state_like_no_mode_is_abnormal_from_the_first_row(two_modes):
    assert above(two_modes, continuous(50, 5, mode=-1)) == 1


def test_a_tag_that_stands_still_in_one_mode_is_still_watched_there():
    still = continuous(800, 1)
    still.values[:, 0] = 40.0
    model = train(in_turn(still, continuous(800, 2, mode=1)))
    later = continuous(300, 3)
    later.values[:, 0] = 40.0
    assert above(model, later) < 0.02
    assert above(model, added(later, "t0", 8)) > 0.9


@pytest.fixture(scope="module")
def named():
    first, second = (labelled(continuous(800, k, k), mode="AB"[k]) for k in (0, 1))
    return train(in_turn(first, second), mode_change_samples=250)


def test_a_label_says_which_mode_the_plant_should_be_in(named):
    assert [mode.label for mode in named.modes] == ["A", "B"]
    rows = continuous(100, 5, mode=1)
    assert above(named, labelled(rows, mode="B")) < 0.03
    assert above(named, labelled(rows, mode="A")) == 1
    assert (scored(named, rows).mode == 2).all()


def test_a_new_label_is_learning_and_no_fault(named):
    scores = scored(named, labelled(continuous(50, 5, mode=3), mode="C"))
    assert (scores.reason == Reason.LEARNING).all()
    assert not scores.alarm.any()


@pytest.fixture(scope="module")
def ramped():
    """Its history has one change of mode, of 100 rows, and no labels."""
    return train(in_turn(continuous(1200, 1), ramp(100, 9), continuous(1200, 2, mode=1)))


@pytest.mark.parametrize("which", ["named", "ramped"])
def test_a_planned_change_does_not_alarm_and_ends_once_the_plant_has_settled(which, request):
    model = request.getfixturevalue(which)
    rows = in_turn(continuous(70, 5), ramp(50, 6), continuous(300, 7, mode=1))
    assert scored(model, rows).alarm.any()
    scores = scored(model, labelled(rows, mode=["A"] * 50 + ["B"] * 370))
    assert not scores.alarm.any()
    assert (scores.reason[50:120] == Reason.CHANGING_MODE).all()
    assert (scores.reason[260:] == Reason.SCORED).all()


def test_a_planned_change_that_never_arrives_alarms_when_its_time_is_up(named):
    rows = in_turn(continuous(50, 5), continuous(300, 6, mode=0.5))
    rows = labelled(rows, mode=["A"] * 50 + ["B"] * 300)
    assert scored(named, rows).alarm.argmax() == 50 + 250 + named.settings.on_delay - 1


def test_recipes_are_found_among_batches_and_told_apart_online():
    model = train(in_turn(batches(14, 1), batches(14, 2, recipe=1, first=20)))
    assert len(model.modes) == 2
    for recipe in (0, 1):
        scores = scored(model, batches(4, 3, recipe))
        assert (scores.mode.reshape(4, -1)[:, 8:] == recipe + 1).all()
        assert not scores.alarm.any()
    assert above(model, batches(2, 3, recipe=0.5)) > 0.7
