"""A model keeps what it has learned, and a mark costs what was marked and no more."""

from dataclasses import replace

import numpy as np

from offnorm.agent.learning.candidates.sample_filter import IN_ALARM, MARKED_BAD
from offnorm.agent.tables.columns import MARK_COLUMN
from offnorm.models.file import loads
from offnorm.models.fit import fit
from offnorm.models.settings import Settings
from tests.support.agent import csv_rows, unit_table, write_config
from tests.support.manual import offnorm
from tests.support.mixer import PERIOD, TAGS, batch_labels, mixer_rows
from tests.support.simulator import node
from tests.support.training import NAME, learned, plant, short_model, training_bench

LENGTH, IDLE_ROWS = 30, 3
CYCLE = LENGTH + IDLE_ROWS


def batches(ids, seed=0, first=0, length=LENGTH, **shifts):
    labels = batch_labels(ids, length, IDLE_ROWS)
    return mixer_rows(len(labels), seed, first, {"batch": labels}, **shifts)


async def test_a_well_trained_model_does_not_hold_up_retraining(tmp_path):
    model = fit([mixer_rows(13_000, 7, -14_000)], Settings(), period=PERIOD)
    async with training_bench(plant(tmp_path, model=model)) as bench:
        await bench.feed(mixer_rows(900), retrain_every=800)
        assert bench.active.origin == "retrained", bench.last
        assert bench.active.details["rows"] == model.summary.rows + 600


async def test_marking_one_batch_costs_one_batch(tmp_path):
    cycle = 350 + IDLE_ROWS
    history = batches(range(21), 7, -21 * cycle, length=350)
    model = fit([history], Settings(), period=PERIOD)
    async with training_bench(plant(tmp_path, model=model, batch_tag="i=1")) as bench:
        await bench.feed(batches([30])[:2])
        for left, ago in [(20, 3), (19, 9), (18, 15)]:
            start = 100 - ago * cycle
            await bench.act("mark", kind="bad", since=bench.at(start), until=bench.at(start + 5))
            details = bench.active.details
            assert (bench.active.origin, details["batches"]) == ("rebuilt", left), bench.last
            assert "sensitivity" in [check["name"] for check in details["checks"]]
    before = model.summary.sensitivity
    assert all(bias < 1.5 * before[tag] for tag, bias in details["sensitivity"].items())


async def test_a_rebuilt_model_that_lost_more_than_was_marked_is_rejected(tmp_path):
    """A model file from 0.1.0 has only a sample of its rows."""
    model = fit([mixer_rows(4000, 7, -5000)], Settings(), period=PERIOD)
    (mode,) = model.modes
    sample = mode.reference.take(np.arange(4000) >= 3700)
    model = replace(model, modes=(replace(mode, reference=sample),))
    async with training_bench(plant(tmp_path, model=model)) as bench:
        await bench.feed(mixer_rows(10))
        await bench.act("mark", kind="bad", since=bench.at(-1010), until=bench.at(-1000))
        assert "model 2 rejected: it needs" in bench.last
        assert (bench.active.id, list(bench.problems)) == (1, ["model_tainted"])


async def test_a_normal_mark_inside_a_batch_vouches_for_all_of_it(tmp_path):
    model = fit([batches(range(20), 7, -1000)], Settings(), period=PERIOD)
    rows = batches(range(30, 35), level=(CYCLE + 20, 2 * CYCLE, 12.0))
    async with training_bench(plant(tmp_path, model=model, batch_tag="i=1")) as bench:
        await bench.feed(rows)
        await bench.act("mark", kind="bad", batch="33")
        await bench.act("mark", kind="normal", since=bench.at(CYCLE + 5), until=bench.at(CYCLE + 9))
        assert bench.active.origin == "taught", bench.last
        assert (bench.active.details["batches"], bench.active.details["left_out"]) == (21, {})
        assert np.flatnonzero(learned(bench.active, rows)).tolist() == list(range(36, 66))


async def test_every_stored_sample_is_counted_as_learned_held_out_or_left_out(tmp_path):
    rows = mixer_rows(1200, level=(200, 300, 8.0))
    async with training_bench(plant(tmp_path, model=short_model())) as bench:
        await bench.feed(rows)
        await bench.act("mark", kind="bad", since=bench.at(500), until=bench.at(668))
        await bench.run_schedule()
        (*_, candidate), (alarm,) = await bench.versions(), await bench.alarms()
    used, left_out = learned(candidate, rows), candidate.details["left_out"]
    assert left_out == {MARKED_BAD: 169, IN_ALARM: (~used[:500]).sum()}
    assert left_out[IN_ALARM] > (alarm.cleared - alarm.onset) // PERIOD
    assert candidate.details["rows"] == short_model().summary.rows + used.sum()


async def test_an_export_carries_the_marks_and_train_follows_them(tmp_path):
    rows = batches(range(1, 21))
    async with training_bench(plant(tmp_path, batch_tag="i=1", learn_batches=50)) as bench:
        await bench.feed(rows)
        await bench.act("mark", kind="bad", batch="5")
    table = unit_table(NAME, TAGS, "1m", batch_tag=node("batch"))
    exported = offnorm("export", write_config(tmp_path, "opc.tcp://127.0.0.1:1", table), NAME)
    marked = [(row["batch"], row[MARK_COLUMN]) for row in csv_rows(exported) if row[MARK_COLUMN]]
    assert marked == [("5", "bad")] * LENGTH
    (file := tmp_path / "export.csv").write_text(exported)

    def times_learned(*options):
        out = tmp_path / "trained.model"
        offnorm("train", file, "--out", out, *options)
        return np.concatenate([mode.reference.time for mode in loads(out.read_bytes()).modes])

    lost = np.setdiff1d(times_learned("--ignore", MARK_COLUMN), times_learned())
    assert lost.tolist() == rows.times[4 * CYCLE + IDLE_ROWS : 5 * CYCLE].tolist()
