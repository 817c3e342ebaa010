"""Real history is dirty, and some cannot be learned from at all."""

from dataclasses import replace

import numpy as np
import pytest

from offnorm.models.errors import ModelError
from offnorm.models.fit import fit
from offnorm.models.needs import MAX_TAGS, rows_needed
from offnorm.models.rows import Rows
from offnorm.models.scores import Reason
from offnorm.models.settings import Settings
from offnorm.models.training.learning import learn_mode
from tests.support.toy_plants import (
    PERIOD,
    above,
    added,
    batches,
    continuous,
    labelled,
    scored,
    smooth_noise,
    timed,
    train,
    with_tag,
)


def aside(model):
    flags = np.zeros(5000, dtype=bool)
    for entry in model.summary.set_aside:
        flags[entry.first : entry.last + 1] = True
    return flags


@pytest.mark.parametrize(("size", "rows"), [(4, 150), (30, 10), (8, 500), (4, 700)])
def test_a_fault_in_the_history_is_set_aside_and_still_caught(size, rows):
    model = train(added(continuous(2000, seed=1), "t2", size, slice(700, 700 + rows)))
    assert aside(model)[700 : 700 + rows].all()
    assert aside(model).sum() < rows + 40
    assert model.summary.set_aside[0].start == model.summary.set_aside[0].first * PERIOD
    assert above(model, added(continuous(200, seed=2), "t2", 2)) > 0.9


@pytest.mark.parametrize("noise", [0.0, 0.01], ids=["frozen", "at zero"])
def test_a_shutdown_is_no_mode_even_if_it_is_most_of_the_history(noise):
    rows = continuous(3000, seed=1)
    rows.values[500:2300] = np.random.default_rng(0).normal(0, noise, (1800, 8))
    model = train(rows)
    assert len(model.modes) == 1
    assert aside(model)[500:2300].all()
    scores = scored(model, rows[600:700])
    # A feed that is frozen is no stop.
    assert (scores.reason == Reason.NOT_RUNNING).all() if noise else (scores.index > 1).all()


def test_stops_blind_rows_and_gaps_are_reported():
    rows = labelled(continuous(1000, seed=1), running=["1"] * 900 + ["0"] * 100)
    rows.values[100:120] = np.nan
    rows.times[500:] += 100 * PERIOD
    summary = train(rows).summary
    assert [(a.why, a.rows) for a in summary.set_aside] == [
        ("most tags were missing", 20),
        ("the unit was not running", 100),
    ]
    assert summary.rows == 880
    assert any("Gaps" in note for note in summary.notes)
    assert not summary.long_enough


def odd(count, seed, start=0):
    rows, rng, row = continuous(count, seed), np.random.default_rng(seed), np.arange(count)
    for name, column in {
        "constant": np.full(count, 0.1),
        "empty": np.full(count, np.nan),
        "copy": rows.values[:, 0],
        "total": start + np.cumsum(rng.uniform(0, 1, count)),
        "analyser": rows.values[row // 10 * 10, 1],
        "switch": rng.integers(0, 2, count)[row // 60],
        "drawn": np.interp(row, row[::8], rng.standard_normal(len(row[::8]))),
    }.items():
        rows = with_tag(rows, name, column)
    return rows


def test_odd_tags_are_pointed_out_and_do_no_harm():
    model = train(odd(3000, seed=1))
    noted = {note.split(": ")[-1]: note for note in model.summary.notes}
    assert "never moved" in noted["constant."]
    assert "missing" in noted["empty."]
    assert "Copies" in noted["copy."]
    assert "Counters" in noted["total."]
    assert "analysers" in noted["analyser."]
    assert "States" in noted["switch."]
    assert "Interpolated" in noted["drawn."]
    later = odd(2000, seed=2, start=5000)
    assert above(model, later) < 0.015
    assert above(model, added(later, "constant", 9)) == above(model, later)
    assert (scored(model, added(later[:200], "t4", 1.5)).top_tag[50:] == 4).mean() > 0.9
    assert list(model.profile.moved[8:11]) == [False, False, True]
    assert list(model.profile.longest_run[[0, 12]]) == [1, 10]


def test_one_wild_tag_does_not_blind_the_model(model):
    wild = np.r_[np.zeros(1500), np.cumsum(np.random.default_rng(0).standard_cauchy(1500))]
    other = train(with_tag(continuous(3000, seed=1), "wild", wild))
    assert other.summary.sensitivity["t3"] < 2 * model.summary.sensitivity["t3"]


def test_a_tag_still_drifting_when_the_history_ends_gets_room_and_a_note():
    rows = added(continuous(1200, seed=1), "t0", np.linspace(0, 15, 1200))
    model = train(rows[:500])
    assert any("wander" in note and "t0" in note for note in model.summary.notes)
    assert above(model, rows[500:]) < 0.05


def test_progress_rises_to_the_end():
    shares = []
    fit([continuous(300, 1)], Settings(), period=None, progress=lambda _, done: shares.append(done))
    assert shares == sorted(shares)
    assert (shares[0], shares[-1]) == (0, 1)


def test_the_stated_least_history_is_enough():
    assert train(continuous(rows_needed(8), seed=1)).summary.rows == rows_needed(8)


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        (continuous(99, 1), {}, "too few rows"),
        (continuous(0, 1), {}, "too few rows"),
        (batches(7, 1), {}, "too few batches"),
        (labelled(continuous(200, 1), batch=list(map(str, range(200)))), {}, "under 8 rows"),
        (timed(np.ones((500, 8))), {}, "stood still"),
        (timed(np.full((500, 8), np.nan)), {}, "stood still"),
        (labelled(continuous(500, 1), running="0"), {}, "too few rows"),
        (continuous(500, 1), {"context": ("rate",)}, "'rate' is not among"),
        (continuous(500, 1), {"steps": ("hold",)}, "no step tag"),
        (batches(9, 1), {"steps": ("cool",)}, "'cool' never occurs"),
        (replace(continuous(500, 1), tags=("a",) * 8), {}, "two tags are named 'a'"),
        (Rows(tuple(map(str, range(MAX_TAGS + 1))), np.zeros((1, MAX_TAGS + 1))), {}, "split"),
        (continuous(500, 1), {"monitors": ("svm",)}, "unknown monitor 'svm'"),
        (continuous(500, 1), {"false_rate": 0}, "false_rate is 0"),
    ],
)
def test_what_cannot_be_learned_is_refused_with_the_cause(rows, settings, message):
    with pytest.raises(ModelError, match=message):
        train(rows, **settings)


def test_a_model_that_would_catch_nothing_is_refused(monkeypatch):
    def deaf(*arguments):
        mode, resting = learn_mode(*arguments)
        return replace(mode, sensitivity=1e4 * mode.sensitivity), resting

    monkeypatch.setattr("offnorm.models.fit.learn_mode", deaf)
    with pytest.raises(ModelError, match="blind"):
        train(continuous(300, seed=1))


def test_scoring_names_a_missing_column(model):
    rows = continuous(5, seed=2)
    with pytest.raises(ModelError, match="'t0'"):
        scored(model, replace(rows, tags=("other", *rows.tags[1:])))


@pytest.mark.parametrize(("wander", "learned"), [(0, False), (3, True)])
def test_a_move_that_lasts_to_the_end_is_learned_only_in_a_plant_that_wanders(wander, learned):
    slow = wander * smooth_noise(np.random.default_rng(0), (3000, 8), 0.999)
    rows = added(timed(continuous(3000, seed=1).values + slow), "t2", 80, slice(2300, None))
    summary = train(rows).summary
    assert any("lasting move of t2" in each.what for each in summary.recurring) == learned
    assert (summary.rows == 3000) == learned


def dosed(count, seed):
    """With a pump that runs for six rows about once in a hundred, and the flow that it gives."""
    rng = np.random.default_rng(seed)
    runs = 5 * np.convolve(rng.random(count) < 0.01, np.ones(6))[:count]
    pump, flow = runs + 0.05 * rng.standard_normal((2, count))
    return with_tag(with_tag(continuous(count, seed), "pump", pump), "flow", flow)


def test_habitual_bursts_are_learned_and_named_and_still_watched():
    model, later = train(dosed(2000, seed=1)), dosed(3000, seed=2)
    assert not model.summary.set_aside
    (bursts,) = model.summary.recurring
    assert bursts.what in ("Bursts of pump", "Bursts of flow", "Bursts of pump, flow")
    assert bursts.count >= 10
    history = dosed(2000, seed=1).values[:, -2]
    assert all(history[a // PERIOD : b // PERIOD].max() > 4 for a, b in bursts.times)
    assert above(model, later) < 0.01
    assert above(model, added(later[:300], "t2", 2)) > 0.9
    assert above(model, added(later[:300], "flow", 2)) > 0.9


def test_a_fault_that_came_back_a_few_times_is_no_habit():
    rows = continuous(2000, seed=1)
    for start in (200, 700, 1200, 1700):
        rows = added(rows, "t2", 10, slice(start, start + 30))
    assert above(train(rows), added(continuous(200, seed=2), "t2", 2)) > 0.9


def test_a_fault_that_swings_is_no_habit():
    swings = 12 * np.sin(np.arange(500) / 6)
    model = train(added(continuous(2000, seed=1), "t2", swings, slice(700, 1200)))
    assert aside(model)[700:1200].mean() > 0.95
    assert above(model, added(continuous(200, seed=2), "t2", 2)) > 0.9


def test_a_drift_that_hides_under_a_tags_quick_moves_gets_room():
    rows = added(continuous(5000, seed=1), "t2", np.linspace(0, 1.2, 5000).clip(max=0.9))
    model = train(rows[:2000])
    assert above(model, rows[2000:]) < 0.01
    assert above(model, added(rows[2000:2300], "t2", 6)) > 0.9
