import numpy as np
import pytest

from offnorm.agent.errors import InputError
from offnorm.agent.pipeline.health import Problem
from offnorm.agent.pipeline.health_board import HealthBoard, Scope
from offnorm.agent.pipeline.outlook import unit_status
from offnorm.agent.pipeline.records import Event, Memo
from offnorm.agent.pipeline.samples import Quality
from offnorm.agent.pipeline.stillness import frozen
from offnorm.agent.pipeline.tag_health import Debounced, run_lengths
from offnorm.agent.times import SECOND
from offnorm.models.fit import fit
from offnorm.models.settings import Settings
from tests.support.mixer import (
    PERIOD,
    Bench,
    as_samples,
    batch_labels,
    mixer_model,
    mixer_rows,
    version,
)

PLC = Scope(source="plc")
DOWN = Problem("link_down", "link lost")


def kinds(records):
    return [record.kind for record in records if isinstance(record, Event)]


def test_one_outage_is_one_event_each_way():
    records = []
    board = HealthBoard(records.append, None, 0)
    for second in range(100):
        board.update(PLC, [Problem("link_down", f"down for {second} s")], None, second * SECOND)
    board.update(PLC, [], None, 252 * SECOND)
    assert kinds(records) == ["health.raised", "health.cleared"]
    assert "4 min 12 s" in records[-2].message


def test_a_problem_is_announced_again_only_when_more_tags_join_it():
    records = []
    board = HealthBoard(records.append, None, 0)
    for tags in (("a",), ("a", "b"), ("b",), ("a", "b")):
        board.update(PLC, [Problem("tags_bad", "bad", tags)], None, 0)
    assert kinds(records) == ["health.raised"] * 2


def test_a_restart_does_not_raise_a_standing_problem_again():
    records = []
    HealthBoard(records.append, None, 0).update(PLC, [DOWN], None, 0)
    memo = next(record for record in records if isinstance(record, Memo)).value
    board = HealthBoard(records.append, memo, 100 * SECOND)
    board.update(PLC, [], None, 100 * SECOND)
    board.update(PLC, [DOWN], None, 102 * SECOND)
    assert kinds(records) == ["health.raised"]
    board.update(PLC, [], None, 103 * SECOND)
    assert kinds(records) == ["health.raised", "health.cleared"]


def test_run_lengths_carry_over():
    flags = np.array([[1, 0], [1, 1], [0, 1], [1, 1]], bool)
    assert run_lengths(flags, np.array([5, 5])).tolist() == [[6, 0], [7, 1], [0, 2], [1, 3]]


def test_a_moment_of_bad_quality_is_no_problem_and_a_moment_of_good_no_recovery():
    tag, seen = Debounced(1, delay=3), []
    for bad in "110111010000000":
        tag.follow(np.array([[bad == "1"]]))
        seen.append(str(int(tag.standing[0])))
    assert "".join(seen) == "000001111111000"


def problems(bench):
    return {problem.kind: problem.tags for problem in bench.unit.problems(dict)}


def test_a_frozen_tag_is_reported_until_it_moves_again():
    bench, rows = Bench(), mixer_rows(200)
    rows.values[120:160, 0] = rows.values[120, 0]
    bench.feed(rows[:130], 1)
    assert problems(bench) == {}
    bench.feed(rows[130:160], 1)
    assert problems(bench) == {"tags_frozen": ("flow",)}
    bench.feed(rows[160:], 1)
    assert problems(bench) == {}
    assert np.argwhere(frozen(rows.values, bench.model)).tolist() == [
        [n, 0] for n in range(121, 160)
    ]


def test_a_dead_controller_behind_a_gateway_shows_sooner_than_one_frozen_tag():
    bench, rows = Bench(), mixer_rows(140)
    rows.values[120:130] = rows.values[120]
    bench.feed(rows[:124], 1)
    assert problems(bench) == {}
    bench.feed(rows[124:130], 1)
    assert problems(bench) == {"tags_frozen": rows.tags}
    bench.feed(rows[130:], 1)
    assert problems(bench) == {}


def test_a_constant_tag_is_never_frozen_but_is_reported_when_it_moves():
    history, live = mixer_rows(600, seed=5), mixer_rows(150)
    history.values[:, 0], live.values[:, 0] = 7.1, np.float32(7.1)
    live.values[140:, 0] = 8
    bench = Bench()
    model = fit([history], Settings(), period=PERIOD, columns={}, previous=None)
    bench.unit.swap(version(model), model)
    bench.unit.accept_unwatched("engineer")
    bench.feed(live[:140], 10)
    assert problems(bench) == {}
    bench.feed(live[140:])
    assert problems(bench) == {"tags_moved": ("flow",)}


def test_a_feed_far_noisier_than_the_training_is_reported_and_still_scored():
    bench, rows = Bench(), mixer_rows(120)
    rows.values[:, 1] += np.random.default_rng(1).normal(0, 4, 120)
    bench.feed(rows, 10)
    assert problems(bench) == {"feed_mismatch": ("level",)}
    assert not np.isnan(bench.column("index")).any()
    bench.feed(mixer_rows(2 * mixer_model().memory + 400, first=120), 50)
    assert problems(bench) == {}


def test_a_tag_that_the_server_took_out_of_service_is_reported_until_a_person_does():
    bench, rows = Bench(), mixer_rows(30, flow=(0, 30, np.nan))
    samples = as_samples(rows[:10])
    samples.quality[:, 0] = Quality.OUT_OF_SERVICE
    bench.unit.feed(samples)
    assert problems(bench) == {"tags_bad": ("flow",)}
    bench.unit.take_tag_out("flow", 2**50, "shift B", "")
    bench.feed(rows[10:])
    assert problems(bench) == {}


def test_a_probe_that_is_pulled_between_batches_is_no_problem_until_a_batch_lacks_it():
    labels = batch_labels("AB", length=20, idle=10)
    bench = Bench(["batch"])
    rows = mixer_rows(60, controls={"batch": labels}, flow=(0, 20, np.nan))
    bench.feed(rows[:10], 1)
    assert problems(bench) == {}
    bench.feed(rows[10:20], 1)
    assert problems(bench) == {"tags_bad": ("flow",)}


@pytest.mark.parametrize(
    ("blind", "why"), [(["?"] * 10, "no value that can be used"), (["A"] * 10, "was not seen")]
)
def test_a_unit_that_cannot_be_scored_says_so_until_it_is_idle_or_scored(blind, why):
    bench = Bench(["batch"])
    rows = mixer_rows(20, controls={"batch": blind + batch_labels("B", length=7)})
    bench.feed(rows[:10], 1)
    (problem,) = bench.unit.problems(dict)
    assert (problem.kind, why in problem.message) == ("not_scored", True)
    bench.feed(rows[10:], 1)
    assert problems(bench) == {}


@pytest.mark.parametrize(
    ("sent", "shown"), [(("Fill", "Heat"), "idle"), (("1", "2"), "not_scored")]
)
def test_steps_that_go_by_other_names_than_in_training_are_not_idle_time(sent, shown):
    def batches(count, first, second):
        steps = ([first] * 15 + [second] * 18) * count
        return mixer_rows(33 * count, controls={"batch": batch_labels(range(count)), "step": steps})

    settings = Settings(monitors=("pca",), steps=("Heat",))
    model = fit([batches(20, "Fill", "Heat")], settings, period=PERIOD, columns={}, previous=None)
    bench = Bench(["batch", "step"], with_model=False, idle_batch="")
    bench.unit.swap(version(model), model)
    bench.feed(batches(4, *sent)[:-20], 7)
    assert unit_status(bench.unit, "plc", None, []).state == shown
    assert ("not_scored" in problems(bench)) == (shown == "not_scored")


def learned_from(history, **options):
    return Bench(model=fit([history], Settings(), period=PERIOD), **options)


@pytest.mark.parametrize("value", [7.1, np.nan])
def test_a_tag_that_is_not_watched_is_a_problem_until_a_person_accepts_that(value):
    history, live = mixer_rows(600, seed=5), mixer_rows(30)
    history.values[:, 0], live.values[:, 0] = value, 7.1
    bench = learned_from(history)
    bench.feed(live)
    assert (bench.status().state, problems(bench)) == ("degraded", {"tags_not_learned": ("flow",)})
    bench.unit.accept_unwatched("engineer")
    found = bench.status()
    assert (found.state, found.detail) == ("normal", "5 of 6 tags watched; 1 accepted as unwatched")
    with pytest.raises(InputError, match="no unwatched tag"):
        bench.unit.accept_unwatched("engineer")


@pytest.mark.parametrize(("tags", "value"), [([0], None), (range(6), None), (range(6), 0.0)])
def test_one_flat_day_in_the_history_does_not_hide_a_frozen_tag(tags, value):
    history, live, tags = mixer_rows(10_000, seed=5), mixer_rows(200), list(tags)
    history.values[3000:4440, tags] = history.values[3000, tags] if value is None else value
    live.values[140:, 0] = live.values[140, 0]
    bench = learned_from(history)
    bench.feed(live, 10)
    assert problems(bench) == {"tags_frozen": ("flow",)}


@pytest.mark.parametrize(("code", "named"), [(-9999, None), (np.float32(-0.1), {"level": [-0.1]})])
def test_a_missing_value_code_is_missing_and_no_alarm(code, named):
    bench, rows = Bench(codes=named), mixer_rows(200)
    rows.values[100:150, 1] = code
    bench.feed(rows[:150], 5)
    assert (bench.status().state, problems(bench)) == ("degraded", {"tags_bad": ("level",)})
    assert "level (a missing-value code)" in bench.status().detail
    assert (bench.unit.latest.quality[:, 1] == Quality.MISSING_CODE).all()
    bench.feed(rows[150:], 5)
    assert (bench.kinds, bench.status().state) == ([], "normal")


def with_stops(count, seed, *starts):
    """The drive and the flow are off, and the other tags go on."""
    rows = mixer_rows(count, seed=seed)
    for start in starts:
        rows.values[start : start + 200, [0, 4, 5]] = 0.0
    return rows


def test_a_stop_of_a_kind_seen_before_is_idle_with_no_configuration():
    bench = learned_from(with_stops(5000, 5, 1000, 2200, 3600))
    live, states = with_stops(700, 1, 200), []
    for start in range(0, 700, 50):
        bench.feed(live[start : start + 50], 5)
        states.append(bench.status().state)
        assert problems(bench) == {}
    assert (states[:8], states[-1]) == (["normal"] * 4 + ["idle"] * 4, "normal")
    assert bench.kinds == []
