"""The checks that every monitor passes, on both kinds of unit."""

from dataclasses import fields, replace
from functools import cache
from itertools import pairwise

import numpy as np
import pytest

from offnorm.models.errors import ModelError
from offnorm.models.file import dumps, loads
from offnorm.models.monitors.table import MONITORS
from offnorm.models.rows import UNKNOWN, Rows
from tests.support.toy_plants import (
    PERIOD,
    above,
    added,
    batches,
    continuous,
    in_turn,
    labelled,
    scored,
    train,
)

every = pytest.mark.parametrize(
    ("name", "batch"),
    [(name, False) for name in MONITORS] + [(n, True) for n in MONITORS if n != "contrasts"],
)
LEAD_IN = 120
"""Normal rows before a fault, since a contrast needs a past to compare with."""


def normal(batch, seed, mode=0):
    return batches(16, seed, mode, uneven=2) if batch else continuous(1000, seed, mode)


def learn(name, batch):
    return train(normal(batch, 1), normal(batch, 2, mode=1), monitors=(name,))


learned = cache(learn)


def eventful(batch):
    """Two modes, a fault, a glitch, missing tags, blind rows, unknown controls and gaps."""
    rows = in_turn(normal(batch, 3)[:170], normal(batch, 4, mode=1)[60:190])
    rows = added(added(rows, "t2", 20, slice(30, 75)), "t6", 40, 110)
    rows = added(added(rows, "t2", np.nan, slice(45, 52)), "t5", np.nan, slice(150, 200))
    rows.values[90:93] = np.nan
    rows.times[60:] += 9 * PERIOD
    rows.times[140:] += 2 * PERIOD
    rows.times[250:] -= 30 * PERIOD
    return labelled(rows, running=["1"] * 220 + [UNKNOWN] * 3 + ["0"] * 4 + ["1"] * 73)


def parts(scores):
    told = scores.explanation
    own = [getattr(scores, field.name) for field in fields(scores)][:-1]
    return [*own, told.contributions, told.expected, told.spread, *told.by_monitor.values()]


@every
@pytest.mark.parametrize("size", [1, 7])
def test_any_split_scores_like_the_whole(name, batch, size):
    model, rows = learned(name, batch), eventful(batch)
    whole = scored(model, rows, explain=True)
    assert whole.alarm.any()
    assert set(whole.mode) == {-1, 1, 2}
    state, pieces = model.start(), []
    for start, stop in pairwise([*range(0, len(rows), size), len(rows)]):
        scores, state = model.score(rows[start:stop], state, explain=True)
        pieces.append(parts(scores))
    for expected, found in zip(parts(whole), zip(*pieces, strict=True), strict=True):
        np.testing.assert_allclose(np.concatenate(found), expected, rtol=1e-7, atol=1e-9)


@every
def test_no_score_depends_on_a_later_row(name, batch):
    model, rows = learned(name, batch), eventful(batch)
    other = added(rows, "t1", 30, slice(100, None))
    np.testing.assert_allclose(scored(model, other).index[:100], scored(model, rows).index[:100])


@every
def test_scoring_changes_neither_the_state_nor_the_rows(name, batch):
    model, rows = learned(name, batch), eventful(batch)
    _, state = model.score(rows[:40], model.start())
    first, again = (model.score(rows[40:], state)[0] for _ in range(2))
    np.testing.assert_array_equal(first.index, again.index)
    np.testing.assert_array_equal(rows.values, eventful(batch).values)


@every
def test_saving_changes_nothing_and_refitting_repeats(name, batch):
    model, rows = learned(name, batch), eventful(batch)
    data = dumps(model)
    assert dumps(learn(name, batch)) == data == dumps(loads(data))
    np.testing.assert_allclose(scored(loads(data), rows).index, scored(model, rows).index, 1e-9)


@every
def test_tags_are_matched_by_name(name, batch):
    model, rows = learned(name, batch), eventful(batch)
    values = np.column_stack([rows.values[:, ::-1], np.ones(len(rows))])
    shuffled = replace(rows, tags=(*rows.tags[::-1], "extra"), values=values)
    np.testing.assert_allclose(scored(model, shuffled).index, scored(model, rows).index)


@every
def test_limits_hold_on_new_rows_with_and_without_a_tag(name, batch):
    model, rows = learned(name, batch), normal(batch, 5)
    assert above(model, rows) < 0.02
    assert above(model, added(rows, "t3", np.nan)) < 0.02


@every
def test_a_bias_is_caught_and_named(name, batch):
    model = learned(name, batch)
    start = 15 if batch else LEAD_IN
    rows = added(normal(batch, 6)[: start + 40], "t4", 8, slice(start, None))
    scores, caught = scored(model, rows, explain=True), slice(start + 15, None)
    assert not scores.alarm[:start].any()
    assert scores.alarm[caught].all()
    assert (scores.top_tag[caught] == 4).mean() > 0.9
    assert scores.explanation.by_monitor[name][caught].mean(axis=0).argmax() == 4
    np.testing.assert_allclose(scores.index, (scores.statistics / scores.limits).max(axis=1))


@every
def test_the_stated_sensitivity_is_true(name, batch):
    model, rows = learned(name, batch), normal(batch, 7)[:520]
    bias, after = model.summary.sensitivity["t1"], slice(LEAD_IN, None)
    assert (scored(model, added(rows, "t1", 2 * bias, after)).index[after] > 1).mean() > 0.75
    assert (scored(model, added(rows, "t1", bias / 4, after)).index[after] > 1).mean() < 0.15


@every
def test_absurd_values_give_a_finite_index(name, batch):
    model, rows = learned(name, batch), normal(batch, 8)[:50]
    rows.values[25:41, 0] = 1e29, -1e300, np.inf, *[-1e20] * 13
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        index = scored(model, rows).index
    assert np.isfinite(index).all()
    assert (index[25:41] > 1).any()


@pytest.mark.parametrize("name", MONITORS)
def test_one_tag_is_enough(name):
    def only(rows):
        return Rows(("t0",), rows.values[:, :1], rows.times)

    model = train(only(continuous(600, 1)), monitors=(name,))
    assert above(model, only(continuous(600, 2))) < 0.03
    biased = only(added(continuous(LEAD_IN + 150, 2), "t0", 15, slice(LEAD_IN, None)))
    assert (scored(model, biased).index[LEAD_IN:] > 1).mean() > 0.9


def test_the_contrasts_monitor_is_refused_for_batches():
    with pytest.raises(ModelError, match="for continuous units"):
        learn("contrasts", batch=True)
