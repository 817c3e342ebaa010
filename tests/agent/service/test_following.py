"""What a unit follows, through restarts, reloads and an engineer's decisions."""

import json
from functools import cache

import numpy as np
import pytest

from offnorm.agent.errors import InputError
from offnorm.agent.pipeline.outlook import unit_status
from offnorm.models.fit import fit
from offnorm.models.rows import Rows
from offnorm.models.settings import Settings
from tests.support.agent import offnorm
from tests.support.mixer import PERIOD, TAGS, mixer_model, mixer_rows
from tests.support.training import NAME, plant, training_bench
from tests.support.web import mixer_table, site

STEP = mixer_rows(1300, level=(100, 1000, 8))


def settling(folder, **keys):
    keys = {"model": mixer_model(), "settle_after": "2h", "retrain": "never"} | keys
    return plant(folder, **keys)


def status(bench):
    problems = bench.unit.problems(dict) + bench.trainer.problems(NAME)
    return unit_status(bench.unit, "plc", None, problems)


async def story(bench):
    events = await bench.events("")
    return [(e.kind, e.time) for e in events if e.kind.startswith(("alarm.", "change."))]


async def run_in_parts(config, rows, *restarts):
    for start, stop in zip((0, *restarts), (*restarts, len(rows)), strict=True):
        async with training_bench(config) as bench:
            await bench.feed(rows[start:stop])
            told, index = await story(bench), await bench.column("index")
    return told, index


def wandering(count, seed, first=0, **shifts):
    """The level drifts far on its own, so only a hold can keep a step in it in alarm."""
    rows = mixer_rows(count, seed=seed, first=first, **shifts)
    rows.values[:, 1] += 20 * np.sin((first + np.arange(count)) * 2 * np.pi / 6000)
    return rows


@cache
def wandering_model():
    return fit([wandering(12_000, 7, first=-12_000)], Settings(false_rate=1e-4), period=PERIOD)


async def test_restarts_change_nothing_of_an_alarm_that_settles_and_ends(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
    steady, index = await run_in_parts(settling(tmp_path / "a"), STEP)
    broken, again = await run_in_parts(settling(tmp_path / "b"), STEP, 170, 333, 950)
    kinds = ["alarm.raised", "alarm.cleared", "change.began", "change.ended"]
    assert ([kind for kind, _ in steady], broken) == (kinds, steady)
    np.testing.assert_allclose(again, index, rtol=0.02, atol=0.02)


async def test_a_held_alarm_outlives_a_restart_and_a_swap_long_after_its_move(tmp_path):
    rows = wandering(2700, 1, first=1200, level=(200, 2700, 15))
    config = settling(tmp_path, model=wandering_model(), settle_after="never")
    async with training_bench(config) as bench:
        await bench.feed(rows[:400])
    async with training_bench(config) as bench:
        await bench.feed(rows[400:900])
        await bench.load(settling(tmp_path, model=wandering_model(), settle_after="30d"))
        await bench.feed(rows[900:910])
        found = status(bench)
        held = found.statistics["contrasts.held"]
        assert (found.state, found.top_tags[0], held.value > 1) == ("alarm", "level", True)
        assert [kind for kind, _ in await story(bench)] == ["alarm.raised"]


async def test_a_confirmed_fault_alarms_again_after_a_stop_with_a_restart_in_it(tmp_path):
    rows = wandering(1200, 1, level=(200, 1200, 15))
    running = np.array(["1"] * 400 + ["0"] * 20 + ["1"] * 780, object)
    rows = Rows(TAGS, rows.values, rows.times, {"running": running})
    config = settling(tmp_path, model=wandering_model(), running_tag="ns=2;s=running")
    async with training_bench(config) as bench:
        await bench.feed(rows[:260])
        await bench.act("verdict", verdict="fault", fault="leak")
        await bench.feed(rows[260:410])
        assert status(bench).state == "idle"
    async with training_bench(config) as bench:
        await bench.feed(rows[410:])
        assert (status(bench).state, status(bench).top_tags[:1]) == ("alarm", ["level"])


async def test_a_gradual_change_needs_no_alarm_and_outlives_a_restart_until_accepted(tmp_path):
    rows = wandering(5500, 1)
    rows.values[:, 1] += np.minimum(0.02 * np.arange(len(rows)), 80)
    config = settling(tmp_path, model=wandering_model())
    async with training_bench(config) as bench:
        await bench.feed(rows[:2000])
    async with training_bench(config) as bench:
        await bench.feed(rows[2000:5000])
        found = status(bench)
        assert [(each.tag, each.was_an_alarm) for each in found.changes] == [("level", False)]
        assert (found.state, await bench.alarms()) == ("changed", [])
        await bench.act("accept")
        await bench.feed(rows[5000:])
        assert status(bench).state == "normal"
        assert [kind for kind, _ in await story(bench)] == ["change.began", "change.ended"]


async def test_a_change_outlives_a_reload_that_leaves_no_samples_to_warm_the_model(tmp_path):
    async with training_bench(settling(tmp_path)) as bench:
        await bench.feed(STEP[:400])
        await bench.load(settling(tmp_path, running_tag="ns=2;s=running"))
        rows = STEP[400:600]
        await bench.feed(
            Rows(TAGS, rows.values, rows.times, {"running": np.full(200, "1", object)})
        )
        assert (status(bench).state, len(await story(bench))) == ("changed", 3)


async def test_accepting_is_one_action_and_makes_the_new_level_the_normal_one(tmp_path):
    async with training_bench(settling(tmp_path)) as bench:
        await bench.feed(STEP[:600])
        with pytest.raises(InputError, match="level has changed too"):
            await bench.act("accept", tags=["flow"])
        await bench.act("accept")
        await bench.feed(STEP[600:800])
        assert (status(bench).state, bench.active.approved_by) == ("normal", "engineer")
    async with training_bench(settling(tmp_path)) as bench:
        await bench.feed(STEP[800:1000])
        assert status(bench).state == "normal"
        assert [kind for kind, _ in await story(bench)][2:] == ["change.began", "change.ended"]
        await bench.feed(STEP[1000:1020])
        assert (status(bench).state, status(bench).top_tags[0]) == ("alarm", "level")


async def test_a_change_that_is_called_a_fault_stays_an_alarm_after_a_restart(tmp_path):
    async with training_bench(settling(tmp_path)) as bench:
        await bench.feed(STEP[:400])
        await bench.act("change-fault", fault="leak")
    async with training_bench(settling(tmp_path)) as bench:
        await bench.feed(STEP[400:1000])
        assert (status(bench).state, status(bench).alarm.fault) == ("alarm", "leak")
        assert len(await bench.alarms()) == 2
        await bench.feed(STEP[1000:])
        assert status(bench).state == "normal"


async def test_a_verdict_of_fault_keeps_an_alarm_from_settling_until_it_is_taken_back(tmp_path):
    async with training_bench(settling(tmp_path)) as bench:
        await bench.feed(STEP[:150])
        await bench.act("verdict", verdict="fault", fault="leak")
    async with training_bench(settling(tmp_path)) as bench:
        await bench.feed(STEP[150:700])
        assert status(bench).state == "alarm"
        await bench.act("verdict", verdict="normal")
        await bench.feed(STEP[700:900])
        assert status(bench).state == "normal"


async def test_an_unwatched_tag_stays_accepted_after_a_restart(tmp_path):
    history, live = mixer_rows(600, seed=5, first=-600), mixer_rows(40)
    history.values[:, 0] = live.values[:, 0] = 7.0
    config = settling(tmp_path, model=fit([history], Settings(), period=PERIOD))
    async with training_bench(config) as bench:
        await bench.feed(live[:20])
        assert status(bench).state == "degraded"
        assert "flow" in await bench.act("accept-unwatched")
    async with training_bench(config) as bench:
        await bench.feed(live[20:])
        assert status(bench).state == "normal"


async def test_a_model_from_less_than_a_day_says_that_it_is_young(tmp_path):
    rows, second = mixer_rows(10_100), PERIOD // 60
    rows = Rows(TAGS, rows.values, rows.times[0] + second * np.arange(len(rows)))
    async with training_bench(plant(tmp_path, period=second, retrain="never")) as bench:
        await bench.feed(rows)
        found = status(bench)
    assert (found.state, found.index is not None) == ("degraded", True)
    assert [each.kind for each in found.problems] == ["model_young"]
    assert "abrupt faults" in found.detail


def test_the_agent_starts_with_a_change_and_lists_it_while_stopped_or_without_a_link(tmp_path):
    table = mixer_table(tmp_path, settle_after="2h")
    with site(tmp_path, table) as first:
        first.agent.units["mixer"].units = lambda: {"level": "cm"}
        first.feed("mixer", STEP[:400])
    (stopped,) = json.loads(offnorm("changes", tmp_path / "plant.toml", "--json"))
    assert (stopped["unit"], stopped["tag"], stopped["units"]) == ("mixer", "level", "cm")
    assert "it has changes too" in offnorm("status", tmp_path / "plant.toml")
    with site(tmp_path, table) as second:
        (unit,) = second.get("status")["units"]
        assert (unit["state"], [{"unit": "mixer"} | c for c in unit["changes"]]) == (
            "no_data",
            [stopped],
        )
        assert len(second.get("units/mixer/changed")["changed"]) == 1
    with site(tmp_path, mixer_table(tmp_path, "other")):
        pass
    assert "no longer configured" in offnorm("journal", tmp_path / "plant.toml", "--kind", "change")
