"""Tags as plants have them: codes, wild values, counters, angles, states and analysers."""

from dataclasses import replace

import numpy as np
import pytest

from offnorm.models.errors import ModelError
from offnorm.models.settings import Kind
from offnorm.models.training.filling import filled
from tests.support.toy_plants import (
    above,
    added,
    batches,
    continuous,
    scored,
    smooth_noise,
    train,
    with_tag,
)


def spoiled(rows, value, share, seed=0):
    """With the value, or one of the values, in a share of the cells."""
    hit = np.random.default_rng(seed).random(rows.values.shape) < share
    return replace(rows, values=np.where(hit, value, rows.values))


def written(rows, tag, value, where):
    values = rows.values.copy()
    values[where, rows.tags.index(tag)] = value
    return replace(rows, values=values)


def kind(model, tag):
    return model.kinds.kinds[model.tags.index(tag)]


def note(model, words):
    (found,) = [each for each in model.summary.notes if words in each]
    return found


def blamed(model, rows):
    """The tag that an alarm which stands in the last row blames most."""
    scores = scored(model, rows)
    assert scores.alarm[-1]
    return model.tags[np.bincount(scores.top_tag[scores.top_tag >= 0]).argmax()]


def assert_as_keen(model, clean, factor=1.5):
    assert all(
        model.summary.sensitivity[t] < factor * b for t, b in clean.summary.sensitivity.items()
    )


@pytest.mark.parametrize(
    ("code", "share"),
    [
        (-9999, 0.0001),
        (-9999, 0.003),
        (-9999, 0.2),
        (9999, 0.01),
        (-8888, 0.003),
        (-1, 0.05),
        (1e10, 0.1),
    ],
)
def test_a_code_counts_as_missing_at_any_share(model, code, share):
    coded = train(spoiled(continuous(3000, seed=1), code, share))
    assert_as_keen(coded, model)
    assert f"({code:.10g})" in note(coded, "Codes")
    later = continuous(400, seed=2)
    np.testing.assert_array_equal(
        scored(coded, written(later, "t3", code, slice(100, 200))).index,
        scored(coded, written(later, "t3", np.nan, slice(100, 200))).index,
    )


def test_a_code_may_fill_most_of_a_tag(model):
    coded = train(written(continuous(3000, seed=1), "t3", -7777, slice(2000)))
    assert blamed(coded, added(continuous(200, seed=2), "t3", 3, slice(100, None))) == "t3"


def test_codes_in_batches_do_no_harm():
    rows = batches(20, seed=1)
    assert_as_keen(train(spoiled(rows, -9999, 0.003)), train(rows))


def test_a_code_in_a_state_tag_is_found():
    rng = np.random.default_rng(0)
    valve = np.where(rng.random(2000) < 0.01, -8888, rng.integers(0, 2, 50).repeat(40))
    assert kind(train(with_tag(continuous(2000, seed=1), "valve", valve)), "valve") == Kind.STATE


def test_a_usual_code_is_a_reading_where_the_tag_really_goes():
    rows = added(continuous(1000, seed=1), "t0", 949)
    model = train(written(rows, "t0", 999, slice(None, None, 100)))
    assert not any("Codes" in each for each in model.summary.notes)


def test_a_person_may_name_the_codes_or_say_that_there_are_none(model):
    named = train(continuous(1000, seed=1), codes=(("t0", (50.0,)), ("t1", ())))
    row = np.array([[50.0, -9999, -9999, 50, 50, 50, 50, 50]])
    assert np.flatnonzero(named.kinds.is_code(row)).tolist() == [0, 2]
    with pytest.raises(ModelError, match="'other'"):
        train(continuous(300, seed=1), codes=(("other", ()),))


def test_a_tag_that_is_added_takes_no_codes_from_the_others():
    kinds = train(continuous(300, seed=1), codes=(("t7", (5.0,)),)).kinds.under(np.array([7, -1]))
    assert kinds.is_code(np.array([[5.0, 5.0]])).tolist() == [[True, False]]


@pytest.mark.parametrize("share", [0.003, 0.05])
def test_wild_values_and_dropouts_are_not_learned(model, share):
    rows = continuous(3000, seed=1)
    for value in (0.0, np.random.default_rng(0).normal(0, 1e6, rows.values.shape)):
        wild = train(spoiled(rows, value, share))
        assert_as_keen(wild, model)
        assert note(wild, "Wild values")


def test_a_transmitter_that_raved_for_a_fifth_of_the_history_is_still_watched(model):
    garbage = np.random.default_rng(0).uniform(1e9, 1e12, 600)
    assert_as_keen(train(written(continuous(3000, seed=1), "t2", garbage, slice(900, 1500))), model)


def test_wild_values_that_were_learned_do_not_hide_that_a_tag_is_blind():
    rows = continuous(3000, seed=1)
    for start in range(100, 3000, 200):
        rows = added(rows, "t2", 1500, slice(start, start + 10))
    model = train(rows)
    assert model.summary.sensitivity["t2"] > 200
    assert note(model, "huge bias").endswith(": t2.")


def test_a_pump_that_seldom_runs_is_not_wild():
    def pumped(seed):
        rng, runs = np.random.default_rng(seed), np.arange(3000) % 300 >= 285
        speed = np.where(runs, rng.normal(1450, 5, 3000), rng.normal(0, 0.01, 3000))
        return with_tag(continuous(3000, seed), "speed", speed)

    assert not scored(train(pumped(1)), pumped(2)).alarm.any()


def test_a_hole_is_filled_without_breaking_a_tight_relation_even_at_a_break():
    x = smooth_noise(np.random.default_rng(0), (1000, 3), 0.5)
    x[:, 1] = 2 * x[:, 0] + 1
    holed = np.where(np.random.default_rng(1).random(x.shape) < 0.05, np.nan, x)
    holed[[0, 499, 500, 999], 0] = np.nan
    found = filled(holed, np.arange(1000) % 500 == 0)
    assert np.abs(found[:, 1] - 2 * found[:, 0] - 1).max() < 0.05
    assert found[np.isnan(holed[:, 2]), 2].std() == pytest.approx(1, abs=0.3)


def totalised(rows, reset=None, start=0.0):
    """With the total of t0, which goes back to zero every so many rows."""
    pieces = np.split(rows.values[:, 0], range(reset or len(rows), len(rows), reset or len(rows)))
    total = np.concatenate([np.cumsum(piece) for piece in pieces])
    return with_tag(
        rows, "total", start + total + np.random.default_rng(0).normal(0, 0.05, len(rows))
    )


@pytest.mark.parametrize("reset", [None, 144])
def test_a_totaliser_is_watched_as_a_rate(reset):
    model = train(totalised(continuous(2000, seed=1), reset))
    assert note(model, "Counters").endswith(": total.")
    later = totalised(continuous(1000, seed=2), reset, start=0 if reset else 1e7)
    assert not scored(model, later).alarm.any()
    stuck = written(later, "total", later.values[900, -1], slice(900, None))
    assert blamed(model, stuck) == "total"


def test_a_counter_with_codes_and_gaps_is_still_one():
    rows = written(totalised(continuous(2000, seed=1)), "total", 9999, slice(7, None, 90))
    model, later = train(rows), totalised(continuous(600, seed=2))
    assert kind(model, "total") == Kind.COUNTER
    later = written(later, "total", 9999999, slice(100, 130))[np.arange(600) % 50 < 47]
    assert not scored(model, later).alarm.any()


@pytest.mark.parametrize("draining", [1, 10])
def test_a_tank_that_drains_and_refills_is_no_counter(draining):
    cycle = np.r_[np.linspace(20, 80, 100), np.linspace(80, 20, draining + 2)[1:-1]][
        : 99 + draining
    ]
    level = np.tile(cycle, 20)[:2000] + np.random.default_rng(0).uniform(0, 0.2, 2000)
    assert kind(train(with_tag(continuous(2000, 1), "level", level)), "level") == Kind.MEASUREMENT


def windy(count, seed, turn=360.0):
    """With a direction near north, which follows t0."""
    rows = continuous(count, seed)
    degrees = 10 * (rows.values[:, 0] - 50) + np.random.default_rng(seed).normal(0, 2, count)
    return with_tag(rows, "vane", degrees % 360 * turn / 360)


@pytest.mark.parametrize("turn", [360.0, 2 * np.pi])
def test_an_angle_wraps(turn):
    model, later = train(windy(2000, 1, turn)), windy(1000, 2, turn)
    assert note(model, "Angles").endswith(": vane.")
    assert not scored(model, later).alarm.any()
    twisted = written(later, "vane", (later.values[900:, -1] + turn / 12) % turn, slice(900, None))
    assert blamed(model, twisted) == "vane"


def analysed(count, seed, bias=0.0):
    """With an analyser that reports t0 every 12 rows."""
    rows, row = continuous(count, seed), np.arange(count)
    result = rows.values[:, 0] + np.random.default_rng(seed).normal(0, 0.05, count)
    return with_tag(rows, "purity", (result + bias * (row >= count - 100))[row // 12 * 12])


def test_a_slow_analyser_is_judged_when_it_updates():
    model = train(analysed(3000, seed=1))
    assert note(model, "analysers").endswith(": purity.")
    assert not scored(model, analysed(1500, seed=2)).alarm.any()
    # The bias is half of the analyser's own spread, so a held value would hide it.
    assert (
        blamed(model, analysed(400, 2, bias=0.5 * continuous(400, 2).values[:, 0].std()))
        == "purity"
    )


def test_a_person_may_correct_a_kind_and_retraining_takes_it_up():
    rows = totalised(continuous(2000, seed=1), 144)
    counter = train(rows)
    later = totalised(continuous(2000, seed=2, start=2000), 144)
    corrected = train(later, previous=counter, kinds=(("total", "measurement"),))
    assert (kind(counter, "total"), kind(corrected, "total")) == (Kind.COUNTER, Kind.MEASUREMENT)
    assert above(corrected, rows) < 0.02


def test_any_split_into_blocks_prepares_the_tags_alike():
    def odd(count, seed):
        rows = totalised(analysed(count, seed), 144)
        return spoiled(with_tag(rows, "vane", windy(count, seed).values[:, -1]), -9999, 0.01)

    model, later = train(odd(2000, 1)), odd(200, 2)
    assert model.kinds.kinds[-3:] == (Kind.ANALYSER, Kind.COUNTER, Kind.ANGLE)
    state, index = model.start(), []
    for row in range(len(later)):
        scores, state = model.score(later[row : row + 1], state)
        index.append(scores.index[0])
    np.testing.assert_allclose(index, scored(model, later).index, rtol=1e-6)


@pytest.mark.parametrize("value", [50.0, 0.0], ids=["within its range", "at zero"])
def test_one_flat_day_does_not_raise_the_threshold_for_a_frozen_tag(value):
    rows = written(continuous(3000, seed=1), "t2", value, slice(1000, 1144))
    assert train(rows).profile.longest_run[2] == 1


def test_a_flat_day_of_all_tags_does_not_raise_it_either():
    rows = continuous(3000, seed=1)
    rows.values[1000:1144] = rows.values[1000]
    assert train(rows).profile.longest_run.max() == 1


def test_a_valve_may_rest_at_its_end_stop():
    rows = continuous(3000, seed=1)
    valve = np.minimum(3 * smooth_noise(np.random.default_rng(0), 3000, 0.99), 4)
    rests = np.diff(np.flatnonzero(valve < 4)).max() - 1
    assert train(with_tag(rows, "valve", valve)).profile.longest_run[-1] == rests
