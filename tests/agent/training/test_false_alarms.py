"""A model that cries wolf cures itself, within bounds."""

import numpy as np

from offnorm.agent.learning.candidates.false_alarms import forgiven
from offnorm.agent.pipeline.alarm_states import AlarmState
from offnorm.agent.pipeline.records import Alarm, Blame
from tests.support.mixer import mixer_model, mixer_rows
from tests.support.training import learned, plant, training_bench

EVERY = 200


def surging(count, size=1.6, **shifts):
    """`level` surges for 12 rows in every 200, which the first model has never seen."""
    rows = mixer_rows(count, first=2000, **shifts)
    rows.values[np.arange(count) % EVERY // 12 == 8, 1] += size
    return rows


async def test_alarms_that_recur_are_learned_and_what_was_widened_is_said(tmp_path):
    rows = surging(5000)
    rows.values[4000:, 2] += np.linspace(0, 4, 1000)
    async with training_bench(plant(tmp_path, model=mixer_model())) as bench:
        await bench.feed(rows[:2400])
        assert len(await bench.alarms()) >= 10
        await bench.run_schedule()
        await bench.feed(rows[2400:4000])
        assert bench.active.origin == "retrained", bench.last
        assert "widened the limits of level" in (await bench.events("model.promoted"))[-1].message
        assert not [each for each in await bench.alarms() if each.model_id > 1]
        await bench.feed(rows[4000:])
        drift, *_ = [each for each in await bench.alarms() if each.model_id > 1]
        assert drift.top_tags[0] == "pressure" and drift.raised < rows.times[4200]
        assert (await bench.column("alarm"))[-500:].all()


async def test_it_does_not_cure_itself_of_what_is_like_a_confirmed_fault(tmp_path):
    rows = surging(2600)
    async with training_bench(plant(tmp_path, model=mixer_model())) as bench:
        await bench.feed(rows[:2400])
        await bench.act("verdict", verdict="fault", fault="surge")
        await bench.run_schedule()
        await bench.feed(rows[2400:])
        assert "confirmed fault 'surge'" in bench.last
        assert (await bench.column("alarm"))[-EVERY:].any()


async def test_nor_of_alarms_so_large_that_it_would_be_blind(tmp_path):
    rows = surging(2600, size=40.0, level=(2560, 2600, 5.0))
    async with training_bench(plant(tmp_path, model=mixer_model())) as bench:
        await bench.feed(rows, retrain_every=2400)
        assert (await bench.column("alarm"))[-20:].all()
        assert bench.active.origin == "retrained", bench.last
        assert "left out the alarms that keep coming, since with them it needs" in bench.active.note


async def test_the_first_alarms_are_not_learned(tmp_path):
    rows = surging(800)
    rows.values[2 * EVERY :] = mixer_rows(800 - 2 * EVERY, seed=1).values
    async with training_bench(plant(tmp_path, model=mixer_model())) as bench:
        await bench.feed(rows, retrain_every=len(rows))
        (*_, candidate), alarms = await bench.versions(), await bench.alarms()
    assert (candidate.origin, len(alarms)) == ("retrained", 2)
    assert learned(candidate, rows)[450:600].all() and not learned(candidate, rows)[96:108].any()


def test_a_long_alarm_must_have_recurred_on_its_own_tag():
    def alarm(number, tag, rows):
        start, blame = 1000 * number, (Blame(tag, 1.0, None, None, None, ""),)
        cleared = None if rows is None else start + rows
        return Alarm(number, "", start, start, AlarmState.NORMAL, 2.0, blame, 1, cleared=cleared)

    kinds = [("a", 9), ("b", 9), ("c", 500), ("d", 500), ("d", 500), ("a", 9), ("a", None)]
    alarms = [alarm(number, *kind) for number, kind in enumerate(kinds)]
    assert [each.id for each in forgiven(alarms, [(5002, 5003)], 1)] == [0, 1, 3, 4]
    assert forgiven(alarms[:2], [], 1) == []
