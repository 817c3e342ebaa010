"""What a candidate learns from, what the gate lets through, and when it takes over."""

import asyncio
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from offnorm.agent.errors import InputError, OperationError
from offnorm.agent.learning.candidates import gate, selection
from offnorm.agent.learning.candidates.sample_filter import IN_ALARM, with_lead_ups
from offnorm.agent.store import queries
from offnorm.agent.times import DAY, wall_clock
from offnorm.models.amend import shifted
from offnorm.models.file import loads
from offnorm.models.fit import fit
from offnorm.models.settings import Settings
from tests.support.mixer import PERIOD, as_samples, batch_labels, mixer_model, mixer_rows
from tests.support.training import NAME, learned, plant, short_model, training_bench


async def test_only_clean_samples_are_learned_and_the_newest_are_held_out(tmp_path):
    rows = mixer_rows(1100, level=(200, 260, 8.0))
    rows.values[400:420, :4] = np.nan
    rows.values[450:470, 0] = np.nan
    rows.values[500:540, 2] = 50.0
    async with training_bench(plant(tmp_path, model=short_model())) as bench:
        await bench.feed(rows)
        await bench.act("mark", kind="bad", since=bench.at(600), until=bench.at(649))
        await bench.run_schedule()
        *_, candidate = await bench.versions()
        (mode,) = loads(await bench.read(queries.model_file, candidate.id)).modes
    used = learned(candidate, rows)
    for start, stop in [(184, 260), (400, 420), (600, 650), (900, 1100)]:
        assert not used[start:stop].any()
    assert used[:100].all() and used[420:600].all() and used[650:850].all()
    # One bad or frozen value costs only that value.
    lacking = np.isnan(mode.reference.values).sum(axis=0)
    assert lacking.tolist() == [20, 0, 39, 0, 0, 0]
    left_out = candidate.details["left_out"]
    assert (left_out["without a good value"], left_out["marked bad"]) == (20, 50)
    assert left_out[IN_ALARM] == (~used[:400]).sum()


async def test_a_dead_tag_does_not_stop_retraining_and_is_watched_when_it_returns(tmp_path):
    rows = mixer_rows(900, level=(800, 900, 8.0))
    rows.values[:700, 1] = np.nan
    async with training_bench(plant(tmp_path, model=short_model())) as bench:
        await bench.feed(rows[:600], retrain_every=500)
        await bench.feed(rows[600:])
        (alarm,) = await bench.alarms()
        assert (bench.active.origin, alarm.top_tags[0]) == ("retrained", "level")


async def test_many_dead_tags_stop_retraining_and_one_is_named(tmp_path):
    rows = mixer_rows(500)
    rows.values[:, 1:5] = np.nan
    async with training_bench(plant(tmp_path, model=short_model())) as bench:
        await bench.feed(rows, retrain_every=500)
        assert "500 samples left out: without a good value, mostly level" in bench.last


def test_a_slow_rise_before_an_alarm_is_its_lead_up():
    index = np.random.default_rng(0).uniform(0.3, 0.6, 1500)
    index[1000:] += np.linspace(0, 1, 500)
    slow = with_lead_ups(np.arange(1500) >= 1250, index)
    assert slow[1000:].all() and not slow[:600].any()
    sudden = with_lead_ups((np.arange(1500) // 100) == 5, index)
    assert sudden[484:600].all() and not sudden[:400].any()
    often = np.arange(1000) % 200 >= 140
    assert with_lead_ups(often, np.where(often, 9.0, index[:1000])).mean() < 0.5


async def test_what_the_approved_model_would_alarm_on_is_not_learned(tmp_path):
    """Here nothing was in force to raise the alarm."""
    rows = mixer_rows(800, level=(200, 300, 8.0))
    async with training_bench(plant(tmp_path)) as bench:
        await bench.feed(rows)
        await bench.load(plant(tmp_path, model=short_model()))
        await bench.run_schedule()
        *_, candidate = await bench.versions()
        assert not await bench.alarms()
    assert not learned(candidate, rows)[200:300].any()
    assert candidate.details["left_out"][IN_ALARM] > 100


async def test_creep_adds_up_over_retrainings_and_is_reported(tmp_path):
    """The drift is along a cause, where a short history sees least, so that it raises no alarm."""
    rows = mixer_rows(2000)
    rows.values[:] += np.linspace(0, 1.0, 2000)[:, None] * [1.0, 0.8, 0.6, 0.0, 0.2, -0.5]
    async with training_bench(plant(tmp_path, model=short_model(), max_creep=0.1)) as bench:
        await bench.feed(rows, retrain_every=400)
        versions = await bench.versions()
        rejected = versions[-1]
        assert rejected.standing == "rejected"
        assert "from version 1" in rejected.note
        assert bench.active.origin == "retrained"
        assert bench.active.details["creep"] <= 0.1 < rejected.details["creep"]
        assert "has crept" in bench.problems["model_creep"]
        await bench.act("promote", version=rejected.id)
        assert (bench.active.details["anchor"], bench.problems) == (rejected.id, {})


async def test_context_may_move_without_counting_as_creep(tmp_path):
    rows = mixer_rows(1500)
    model = fit([mixer_rows(600, 7, -900)], Settings(context=("flow",)), period=PERIOD)
    rows.values[:] += 0.6 * np.array([1.0, 0.8, 0.6, 0.0, 0.2, -0.5])
    async with training_bench(plant(tmp_path, model=model, max_creep=0.2)) as bench:
        await bench.feed(rows)
        await bench.run_schedule()
        *_, candidate = await bench.versions()
    assert candidate.origin == "retrained"
    assert candidate.details["creep"] < 0.2


def test_each_question_of_the_gate_can_fail():
    good, clean = mixer_model(), mixer_rows(300, seed=3)
    noisy = mixer_rows(1400, seed=4)
    noisy.values[:] += np.random.default_rng(0).normal(0, 4, noisy.values.shape)
    dull, askew = fit([noisy], good.settings, period=PERIOD), shifted(good, "level", 2.0)
    blind = fit([replace(noisy, values=10 * noisy.values)], good.settings, period=PERIOD)
    fault = gate.Fault("leak", mixer_rows(200, level=(0, 200, 2.0)), np.ones(200, bool))
    keeps = partial(gate.keeps_sensitivity, anchor=good, current=good, held_out=[clean], free=())
    for bad, ask, words in [
        (askew, lambda model: gate.limits_hold(model, [good], [clean]), "above its limit"),
        (askew, lambda model: gate.catches_faults(model, good, good, [fault]), "'leak'"),
        (dull, lambda model: gate.catches_test_faults(model, [good], clean, False), "test faults"),
        (dull, partial(keeps, cried_wolf=False), "times the bias"),
        (dull, partial(keeps, cried_wolf=True), "times the bias"),
        (short_model(), partial(keeps, cried_wolf=False), "times the bias"),
        (dull, lambda model: gate.rebuilt_as_sensitive(model, good, 0.9), "times the bias"),
        (blind, lambda model: gate.not_blinded(model, good), "had settled"),
        (askew, lambda model: gate.accepts(model, [clean]), "marked normal"),
    ]:
        assert ask(good).passed
        assert not ask(bad).passed
        assert words in ask(bad).message


def test_a_confirmed_fault_counts_only_as_far_as_the_model_in_force_catches_it():
    good = mixer_model()
    askew = shifted(good, "level", 2.0)
    fault = gate.Fault("leak", mixer_rows(200, level=(0, 200, 2.0)), np.ones(200, bool))
    assert not gate.catches_faults(askew, good, askew, [fault]).passed
    assert gate.catches_faults(askew, askew, good, [fault]).passed
    blip = gate.Fault("unseen", mixer_rows(5000, level=(20, 26, 2.0)), np.ones(5000, bool))
    rows = mixer_rows(1400)
    dull = fit([replace(rows, values=20 * (rows.values - 50) + 50)], good.settings, period=PERIOD)
    assert gate.catches_faults(dull, good, good, [blip]).passed
    assert not gate.catches_faults(dull, good, good, [replace(blip, abrupt=True)]).passed


async def test_a_mode_that_has_not_run_is_not_forgotten(tmp_path):
    other = mixer_rows(400, 8, -500)
    other.values[:] += 30
    model = fit([mixer_rows(400, 7, -1000), other], Settings(), period=PERIOD)
    async with training_bench(plant(tmp_path, model=model)) as bench:
        await bench.feed(mixer_rows(900), retrain_every=400)
        assert bench.active.origin == "retrained", bench.last
        later = mixer_rows(200, 9, 900)
        later.values[:] += 30
        await bench.feed(later)
        assert (await bench.column("mode"))[-1] == 2
        assert not bench.unit.annunciator.standing


async def test_a_mode_that_ran_briefly_does_not_hold_back_one_that_ran_long(tmp_path):
    well_known = mixer_rows(9000, 8, -10_000)
    well_known.values[:] += 30
    model = fit([mixer_rows(1200, 7, -12_000), well_known], Settings(), period=PERIOD)
    rows = mixer_rows(1200)
    rows.values[:200] += 30
    async with training_bench(plant(tmp_path, model=model)) as bench:
        await bench.feed(rows, retrain_every=1100)
        assert bench.active.origin == "retrained", bench.last
        assert bench.model.modes[0].rows > 1200
        assert bench.model.modes[1].rows >= model.modes[1].rows


async def test_a_new_product_is_learned_without_waiting_for_the_schedule(tmp_path):
    known = mixer_rows(400, 7, -1000, {"mode": ["A"] * 400})
    rows = mixer_rows(700, controls={"mode": ["B"] * 700})
    rows.values[:] += 30
    model = fit([known], Settings(), period=PERIOD)
    async with training_bench(
        plant(tmp_path, model=model, mode_tag="i=1", learn_for="500m")
    ) as bench:
        await bench.feed(rows)
        assert [mode.label for mode in bench.model.modes] == ["A", "B"], bench.last
        assert bench.unit.provisional
        assert bench.active.details["course"]["pioneers"] == [bench.active.id]


async def test_a_bounded_and_spread_part_of_a_long_store_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(selection, "_MOST_ROWS", 2000)
    rows = mixer_rows(12_000)
    async with training_bench(plant(tmp_path, model=short_model())) as bench:
        bench.unit.feed(as_samples(rows))
        await bench.run_schedule()
        *_, candidate = await bench.versions()
    used = learned(candidate, rows)
    assert 1000 < used.sum() <= 2200
    assert all(part.any() for part in np.split(used[:9000], 3))


async def test_promotion_waits_until_no_alarm_is_open(tmp_path):
    rows = mixer_rows(800, level=(500, 600, 8.0))
    async with training_bench(plant(tmp_path, model=short_model())) as bench:
        await bench.feed(rows[:550])
        await bench.run_schedule()
        await bench.feed(rows[550:600])
        assert [each.standing for each in await bench.versions()] == ["active", "waiting"]
    async with training_bench(plant(tmp_path, model=short_model())) as bench:
        await bench.feed(rows[600:])
        assert [each.standing for each in await bench.versions()] == ["retired", "active"]


async def test_a_candidate_that_learned_the_lead_up_to_a_later_alarm_is_withdrawn(tmp_path):
    async with training_bench(plant(tmp_path, model=short_model())) as bench:
        await bench.feed(mixer_rows(500))
        await bench.run_schedule()
        facts = {"peak": 2.0, "blame": (), "model_id": 1}
        bench.unit.annunciator.raise_(bench.time(499), onset=bench.time(350), **facts)
        bench.unit.observe(bench.unit.latest)
        *_, candidate = await bench.versions()
        assert (candidate.standing, bench.unit.offer) == ("rejected", None)
        assert "led up to alarm 1" in candidate.note


async def test_only_clean_batches_are_learned_and_promotion_waits_for_the_end_of_one(tmp_path):
    first = mixer_rows(330, 7, -1000, {"batch": batch_labels(range(10))})
    model = fit([first], Settings(false_rate=0.001), period=PERIOD)
    labels = batch_labels(range(20))
    rows = mixer_rows(len(labels), controls={"batch": labels}, level=(4 * 33 + 20, 5 * 33, 15.0))
    async with training_bench(plant(tmp_path, model=model, batch_tag="i=1")) as bench:
        await bench.feed(rows[: 18 * 33 + 10])
        await bench.run_schedule()
        await bench.feed(rows[18 * 33 + 10 : 19 * 33])
        *_, candidate = await bench.versions()
        assert candidate.standing == "waiting", candidate.note
        assert not learned(candidate, rows)[4 * 33 : 5 * 33].any()
        await bench.feed(rows[19 * 33 :])
        assert bench.active.id == candidate.id


async def test_a_rollback_pauses_promotion_until_it_is_resumed(tmp_path):
    rows = mixer_rows(1200)
    async with training_bench(plant(tmp_path, model=short_model())) as bench:
        with pytest.raises(InputError, match="no model before"):
            await bench.act("rollback")
        await bench.feed(rows[:700], retrain_every=300)
        assert bench.active.id == 3
        await bench.act("rollback")
        assert bench.last == "model 2 is in force: rolled back from 3"
        await bench.act("rollback")
        await bench.feed(rows[700:1100], retrain_every=300)
        assert (bench.active.id, bench.trainer.outlook(NAME)["paused_by"]) == (1, "engineer")
        await bench.act("resume")
        await bench.feed(rows[1100:])
        assert bench.active.id > 3, bench.last


async def test_old_files_are_pruned_but_not_those_that_alarms_or_creep_need(tmp_path):
    rows = mixer_rows(1600, level=(420, 440, 8.0))
    async with training_bench(plant(tmp_path, model=short_model())) as bench:
        await bench.feed(rows, retrain_every=100)
        versions, (alarm,) = await bench.versions(), await bench.alarms()
        kept = [each.id for each in versions if await bench.read(queries.model_file, each.id)]
        pruned = [each.id for each in versions if each.details["pruned"]]
        assert pruned and sorted(kept + pruned) == [each.id for each in versions]
        assert alarm.model_id > 1 and {1, alarm.model_id, bench.active.id} <= set(kept)
        with pytest.raises(InputError, match="pruned"):
            await bench.act("promote", version=pruned[0])
        with pytest.raises(InputError, match="no version 99"):
            await bench.act("promote", version=99)


async def test_a_failed_training_changes_nothing_and_is_reported(tmp_path, monkeypatch):
    async def crash(job, data_dir, time_limit):
        raise OperationError("its process was ended by signal 9")

    async with training_bench(plant(tmp_path, model=short_model())) as bench:
        await bench.feed(mixer_rows(400))
        with monkeypatch.context() as patched:
            patched.setattr("offnorm.agent.training.trainer.run_job", crash)
            await bench.run_schedule()
        assert len(await bench.versions()) == 1
        assert (await bench.events())[-1].kind == "model.failed"
        assert "signal 9" in bench.problems["training_failed"]
        await bench.run_schedule()
        assert (len(await bench.versions()), bench.problems) == (2, {})


async def test_a_run_missed_while_the_agent_was_off_is_made_up_for(tmp_path, monkeypatch):
    config = plant(tmp_path, model=short_model(), retrain="@weekly")
    with monkeypatch.context() as long_ago:
        long_ago.setattr(
            "offnorm.agent.training.trainer.wall_clock", lambda: wall_clock() - 30 * DAY
        )
        long_ago.setattr("offnorm.agent.training.scheduler.Scheduler.plan", lambda *_: None)
        async with training_bench(config) as bench:
            await bench.feed(mixer_rows(400))
    async with training_bench(config) as bench:
        running = asyncio.create_task(bench.trainer.run())
        while len(await bench.versions()) < 2:
            await asyncio.sleep(0.05)
        assert bench.trainer.outlook(NAME)["next_run"] > wall_clock()
        running.cancel()


async def test_a_mark_during_training_makes_it_start_again(tmp_path):
    rows = mixer_rows(600)
    async with training_bench(plant(tmp_path, model=short_model())) as bench:
        await bench.feed(rows)
        await bench.ask("retrain")
        bench.trainer._start_work()
        await asyncio.sleep(0)
        await bench.act("mark", kind="bad", since=bench.at(100), until=bench.at(199))
        _, candidate = await bench.versions()
    assert not learned(candidate, rows)[100:200].any()


async def test_retraining_goes_on_after_the_clock_is_set_back(tmp_path):
    async with training_bench(plant(tmp_path, model=short_model())) as bench:
        await bench.feed(mixer_rows(500, first=10**7), retrain_every=400)
        rows = mixer_rows(700, seed=1)
        await bench.feed(rows, retrain_every=600)
        assert learned(bench.active, rows)[:400].all(), bench.last
        assert bench.active.details["end"] < rows.times[-1]
