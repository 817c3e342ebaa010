from dataclasses import replace

import numpy as np
import pytest

from offnorm.agent.pipeline.outlook import unit_status
from offnorm.agent.pipeline.records import Block
from offnorm.agent.pipeline.unit import Offer
from offnorm.agent.pipeline.watch import Handover
from offnorm.models.scores import Reason
from tests.support.mixer import Bench, as_samples, batch_labels, mixer_rows, version


def status(bench, blind=None):
    return unit_status(bench.unit, "plc", blind, bench.unit.problems(dict))


def batches(ids, first=0, idle=3, **shifts):
    labels = batch_labels(ids, idle=idle)
    return mixer_rows(len(labels), first=first, controls={"batch": labels}, **shifts)


def test_a_unit_is_normal_only_while_it_is_fully_watched():
    bench = Bench()
    assert status(bench).state == "no_data"
    bench.feed(mixer_rows(20))
    assert (status(bench).state, status(bench).index < 1) == ("normal", True)
    blind = status(bench, "link down")
    assert (blind.state, blind.index, blind.detail) == ("no_data", None, "link down")
    bench.feed(mixer_rows(1, first=20, flow=(0, 1, np.nan)))
    assert (status(bench).state, "flow" in status(bench).detail) == ("degraded", True)
    rows = mixer_rows(3, first=21)
    rows.values[:, 1:] = np.nan
    bench.feed(rows)
    assert (status(bench).state, status(bench).index) == ("not_scored", None)


def test_a_unit_with_no_model_keeps_its_samples_and_is_learning():
    bench = Bench(with_model=False)
    bench.feed(mixer_rows(5))
    assert status(bench).state == "learning"
    assert [len(block.rows) for block in bench.of(Block)] == [5]


def test_an_alarm_shows_through_an_outage_with_no_index():
    bench = Bench()
    bench.feed(mixer_rows(40, level=(20, 40, 8)))
    found = status(bench, "link down")
    assert (found.state, found.index, found.top_tags[0]) == ("alarm", None, "level")
    assert "link down" in found.detail


def test_a_value_out_of_range_is_missing_and_no_alarm():
    bench = Bench(ranges={"level": (0, 100)})
    bench.feed(mixer_rows(40, level=(20, 40, 9999)))
    assert bench.kinds == []
    assert [(p.kind, p.tags) for p in bench.unit.problems(dict)] == [
        ("tags_out_of_range", ("level",))
    ]
    assert np.isnan(bench.of(Block)[0].usable.values[20:, 1]).all()


def test_a_batch_joined_midway_is_not_scored_but_the_next_is():
    bench = Bench(["batch"])
    bench.feed(batches("AB")[10:])
    reasons = bench.column("reason")
    assert Reason.SCORED not in reasons[:26]
    assert (reasons[26:] == Reason.SCORED).all()


def test_a_batch_whose_start_came_before_its_first_sample_is_scored():
    bench, samples = Bench(["batch"]), as_samples(batches("A", idle=0))
    samples.changed["batch"][0] = True
    bench.unit.feed(samples)
    assert (bench.column("reason") == Reason.SCORED).all()


def test_a_batch_that_began_during_an_outage_is_not_scored():
    bench, rows = Bench(["batch"]), batches("AB")
    bench.feed(rows[:20])
    bench.feed(rows[45:])
    assert Reason.SCORED not in bench.column("reason")[20:]


@pytest.mark.parametrize(
    ("idle_batch", "sent", "stored"),
    [
        (None, "0077008800", "..77..88.."),
        (None, "..00..11..", "..00..11.."),
        ("", "..77008899", "..77008899"),
        ("9", "9977009988", "..7700..88"),
    ],
)
def test_batch_0_is_idle_unless_the_tag_has_another_way_to_say_so(idle_batch, sent, stored):
    bench, labels = Bench(["batch"], idle_batch=idle_batch), [c.strip(".") for c in sent]
    changed = np.not_equal(labels, labels[:1] + labels[:-1])
    samples = as_samples(mixer_rows(len(labels), controls={"batch": labels}))
    bench.unit.feed(replace(samples, changed={"batch": changed}))
    assert bench.unit.latest.rows.controls["batch"].tolist() == [c.strip(".") for c in stored]


def test_each_faulty_batch_gets_its_own_alarm():
    bench = Bench(["batch"])
    bench.feed(batches("ZAB", idle=0, level=(40, 90, 10)))
    assert bench.kinds == ["raised", "cleared", "raised"]
    assert bench.annunciator.alarm.batch == "B"


@pytest.mark.parametrize("batch", [False, True])
def test_a_swap_changes_no_score_when_the_model_is_the_same(batch):
    controls, rows = (["batch"], batches(range(20))) if batch else ([], mixer_rows(1500))
    steady, swapped = Bench(controls), Bench(controls)
    steady.feed(rows)
    swapped.feed(rows[:-10], 3)
    swapped.unit.swap(version(swapped.model, 2), swapped.model)
    swapped.feed(rows[-10:])
    np.testing.assert_allclose(swapped.column("index"), steady.column("index"), rtol=0.02)


def test_an_offered_model_waits_for_the_alarm_to_end():
    bench, taken = Bench(), []
    rows = mixer_rows(400, level=(20, 60, 8))
    bench.feed(rows[:21])
    bench.unit.offer = Offer(
        version(bench.model, 2), bench.model, Handover(), lambda: taken.append(True)
    )
    bench.feed(rows[21:60], 1)
    assert not taken
    bench.feed(rows[60:], 10)
    assert (taken, bench.of(Block)[-1].judgement.model_id) == ([True], 2)


def test_an_offered_model_comes_in_between_batches_even_with_no_pause():
    bench, rows = Bench(["batch"]), batches("ZAB", idle=0)
    bench.feed(rows[:40])
    bench.unit.offer = Offer(version(bench.model, 2), bench.model, Handover(), lambda: None)
    bench.feed(rows[40:])
    by_model = [(block.judgement.model_id, len(block.rows)) for block in bench.of(Block)]
    assert by_model == [(1, 40), (1, 20), (2, 30)]
    assert (bench.column("reason")[60:] == Reason.SCORED).all()


def test_a_batch_that_runs_on_and_on_raises_an_alarm_that_says_so():
    bench = Bench(["batch"])
    bench.feed(mixer_rows(83, controls={"batch": batch_labels("A", length=80)}))
    assert bench.kinds == ["raised"]
    assert "far longer than any batch" in status(bench).detail
