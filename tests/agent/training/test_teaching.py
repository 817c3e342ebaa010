"""What follows when a person says what is normal and what is not."""

import numpy as np
import pytest

from offnorm.agent.errors import InputError
from offnorm.agent.store.queries import list_marks
from offnorm.agent.times import format_time
from offnorm.models.errors import ModelError
from offnorm.models.fit import fit
from offnorm.models.settings import Settings
from tests.support.mixer import PERIOD, batch_labels, mixer_model, mixer_rows
from tests.support.training import NAME, learned, plant, short_model, training_bench

END = 10_000


def in_alarm(model, rows):
    return model.score(rows, model.start())[0].alarm[-50:].all()


async def test_a_new_state_called_normal_is_followed_then_learned_even_over_a_restart(tmp_path):
    config = plant(tmp_path, model=mixer_model(), retrain="never")
    rows = mixer_rows(900, first=2000, level=(100, END, 6.0), speed=(800, END, 3.0))
    async with training_bench(config) as bench:
        await bench.feed(rows[:130])
        assert "alarm will clear" in await bench.act("verdict", verdict="normal")
        assert "too few samples of the new state" in bench.last
    async with training_bench(config) as bench:
        await bench.feed(rows[130:800])
        assert (bench.active.origin, bench.active.approved_by) == ("taught", "engineer")
        (alarm,), (mark,) = await bench.alarms(), await bench.read(list_marks, NAME)
        assert alarm.cleared < rows.times[350]
        assert mark.end > rows.times[180]
        await bench.feed(rows[800:])
        assert bench.unit.annunciator.alarm.top_tags[0] == "speed"
        assert not in_alarm(bench.model, mixer_rows(200, seed=5))


async def test_a_fault_that_comes_after_the_verdict_is_not_learned_with_it(tmp_path):
    rows = mixer_rows(400, first=2000, level=(100, END, 6.0), speed=(150, END, 15.0))
    async with training_bench(plant(tmp_path, model=mixer_model())) as bench:
        await bench.feed(rows[:130])
        await bench.act("verdict", verdict="normal")
        await bench.feed(rows[130:])
        assert (bench.active.id, bench.unit.annunciator.standing) == (1, True)
        assert "speed moved on after the verdict" in bench.last


async def test_the_way_to_a_new_state_is_not_learned_with_it(tmp_path):
    rows = mixer_rows(500, first=2000)
    rows.values[:, 1] += np.clip(np.arange(500) - 50, 0, 150) * 0.4
    async with training_bench(plant(tmp_path, model=mixer_model())) as bench:
        await bench.feed(rows)
        await bench.act("verdict", verdict="normal")
        assert bench.active.details["left_out"]["on the way to a new state"] > 100
    assert not in_alarm(bench.model, rows)
    assert in_alarm(bench.model, mixer_rows(200, seed=5, level=(0, END, 45.0)))


async def test_a_dead_tag_does_not_keep_a_state_from_being_taught(tmp_path):
    rows = mixer_rows(400, first=2000, level=(100, END, 6.0))
    rows.values[:, 5] = np.nan
    async with training_bench(plant(tmp_path, model=mixer_model())) as bench:
        await bench.feed(rows[:300])
        await bench.act("verdict", verdict="normal")
        await bench.feed(rows[300:])
        assert (bench.model.tags, bench.unit.annunciator.standing) == (rows.tags, False), bench.last


async def test_a_model_that_was_all_bad_is_rebuilt_when_there_is_enough_again(tmp_path):
    rows = mixer_rows(600)
    async with training_bench(plant(tmp_path, learn_for="200m")) as bench:
        await bench.feed(rows[:250])
        await bench.act("mark", kind="bad", since=bench.at(0))
        assert "too little is left" in bench.last
        assert "model_tainted" in bench.problems
        await bench.feed(rows[250:])
        assert (bench.active.details["start"], bench.problems) == (rows.times[250], {})


async def test_a_confirmed_fault_cannot_be_taught_as_normal_later(tmp_path):
    rows = mixer_rows(700, first=2000, level=(100, 200, 6.0))
    rows.values[500:, 1] += 6.0
    async with training_bench(plant(tmp_path, model=mixer_model())) as bench:
        await bench.feed(rows[:400])
        assert "must catch it" in await bench.act("verdict", verdict="fault", fault="leak")
        await bench.feed(rows[400:])
        await bench.act("verdict", verdict="normal")
        *_, candidate = await bench.versions()
        assert (candidate.standing, bench.active.id) == ("rejected", 1)
        assert "confirmed fault 'leak'" in candidate.note


async def test_a_verdict_can_be_taken_back(tmp_path):
    rows = mixer_rows(300, first=2000, level=(100, END, 6.0))
    async with training_bench(plant(tmp_path, model=mixer_model())) as bench:
        await bench.feed(rows)
        await bench.act("verdict", verdict="normal")
        assert not in_alarm(bench.model, rows)
        assert "being rebuilt" in await bench.ask("verdict", verdict="fault", fault="leak")
        assert "model_tainted" in bench.problems
        await bench.settle()
        assert (bench.active.origin, bench.problems) == ("rebuilt", {})
        assert in_alarm(bench.model, rows)
        await bench.act("verdict", verdict="normal", alarm=1)
        assert not in_alarm(bench.model, rows), bench.last


async def test_a_passing_false_alarm_does_not_move_the_anchor(tmp_path):
    rows = mixer_rows(500, first=2000, level=(300, 306, 2.2))
    async with training_bench(plant(tmp_path, model=mixer_model())) as bench:
        await bench.feed(rows)
        await bench.act("verdict", verdict="normal")
        assert (bench.active.details["anchor"], len(bench.model.modes)) == (1, 1)


async def test_a_period_marked_bad_is_unlearned(tmp_path):
    rows = mixer_rows(700, level=(400, END, 9.0))
    async with training_bench(plant(tmp_path, learn_for="700m")) as bench:
        await bench.feed(rows)
        assert not in_alarm(bench.model, rows)
        await bench.act("mark", kind="bad", since=bench.at(400))
        assert in_alarm(bench.model, rows)
        assert (bench.active.details["anchor"], bench.unit.provisional) == (bench.active.id, True)


async def test_a_batch_is_marked_by_its_id(tmp_path):
    labels = batch_labels(range(1, 14))
    rows = mixer_rows(len(labels), controls={"batch": labels})
    async with training_bench(plant(tmp_path, batch_tag="i=1", learn_batches=12)) as bench:
        await bench.feed(rows)
        with pytest.raises(InputError, match="no stored batch '99'"):
            await bench.act("mark", kind="bad", batch="99")
        await bench.act("mark", kind="bad", batch="5")
        (mark,) = await bench.read(list_marks, NAME)
        assert (mark.start, mark.end) == (bench.time(4 * 33 + 3), bench.time(5 * 33 - 1))
        assert (bench.active.origin, bench.active.details["batches"]) == ("rebuilt", 11)


async def test_a_batch_called_normal_is_learned_when_it_has_ended(tmp_path):
    labels = batch_labels(range(4))
    rows = mixer_rows(len(labels), first=2000, controls={"batch": labels}, level=(0, END, 8.0))
    async with training_bench(plant(tmp_path, model=mixer_model(True), batch_tag="i=1")) as bench:
        await bench.feed(rows[:53])
        await bench.act("verdict", verdict="normal")
        assert "still running" in bench.last
        await bench.feed(rows[53:68])
        assert bench.active.origin == "taught", bench.last
        (mark,) = await bench.read(list_marks, NAME)
        assert (mark.start, mark.end) == (rows.times[36], rows.times[65])


async def test_a_retired_mode_alarms_and_is_not_learned_again(tmp_path):
    high = mixer_rows(400, 8, -500)
    high.values[:] += 30
    model = fit([mixer_rows(400, 7, -1000), high], Settings(), period=PERIOD)
    rows = mixer_rows(1400)
    rows.values[:400] += 30
    async with training_bench(plant(tmp_path, model=model)) as bench:
        await bench.feed(rows[:700])
        with pytest.raises(ModelError, match="no mode 7"):
            await bench.act("retire-mode", mode=7)
        await bench.act("retire-mode", mode=2)
        assert in_alarm(bench.model, high)
        await bench.feed(rows[700:], retrain_every=600)
        assert bench.active.origin == "retrained", bench.last
        assert in_alarm(bench.model, high)


async def test_relearning_starts_afresh_though_every_sample_is_in_alarm(tmp_path):
    rows = mixer_rows(1000, first=2000, level=(100, END, 9.0))
    async with training_bench(plant(tmp_path, model=mixer_model(), learn_for="300m")) as bench:
        await bench.feed(rows[:200])
        with pytest.raises(InputError, match="after the latest sample"):
            await bench.act("relearn", since=bench.at(2300))
        await bench.act("relearn", since=bench.at(2110))
        assert (bench.active.id, bench.trainer.outlook(NAME)["owed"]) == (1, ["learning afresh"])
        await bench.feed(rows[200:600])
        assert (bench.active.origin, bench.unit.provisional) == ("relearned", True)
        assert not bench.unit.annunciator.standing
        assert in_alarm(bench.model, rows[:100])
        await bench.feed(rows[600:], retrain_every=300)
        assert bench.active.origin == "retrained", bench.last
        assert rows.times[110] <= bench.active.details["start"] < rows.times[200]


async def test_a_replaced_transmitter_is_rebaselined_and_its_old_samples_still_count(tmp_path):
    rows = mixer_rows(1200, level=(450, END, 5.0))
    async with training_bench(plant(tmp_path, model=short_model())) as bench:
        await bench.feed(rows[:440])
        await bench.act("out-of-service", tag="level", duration="1h")
        await bench.feed(rows[440:460])
        with pytest.raises(InputError, match="did you mean 'level'"):
            await bench.act("rebaseline", tag="levl")
        await bench.act("rebaseline", tag="level")
        await bench.feed(rows[460:540])
        (shift,) = bench.active.details["course"]["shifts"]
        assert shift["size"] == pytest.approx(5.0, abs=0.2)
        assert "higher from" in bench.active.note
        await bench.act("in-service", tag="level")
        await bench.feed(rows[540:], retrain_every=500)
        assert not await bench.alarms()
        details = bench.active.details
        assert (bench.active.origin, details["anchor"]) == ("retrained", 1), bench.last
        assert learned(bench.active, rows)[:440].all()
        assert np.isclose(details["creep"], 0, atol=0.1)


async def test_a_fault_that_begins_while_relearning_is_not_learned_however_long_it_lasts(tmp_path):
    rows = mixer_rows(900, first=2000, level=(250, END, 9.0))
    async with training_bench(plant(tmp_path, model=mixer_model(), learn_for="300m")) as bench:
        await bench.feed(rows[:50])
        await bench.act("relearn")
        await bench.feed(rows[50:])
        assert (bench.active.id, bench.unit.annunciator.standing) == (1, True)
        assert "in an alarm" in bench.last


async def test_nor_are_the_batches_that_go_wrong_while_relearning(tmp_path):
    labels = batch_labels(range(1, 25))
    rows = mixer_rows(len(labels), first=2000, controls={"batch": labels}, level=(140, END, 9.0))
    config = plant(tmp_path, model=mixer_model(True), batch_tag="i=1", learn_batches=10)
    async with training_bench(config) as bench:
        await bench.feed(rows[:2])
        await bench.act("relearn")
        await bench.feed(rows[2:])
        assert (bench.active.id, "in an alarm" in bench.last) == (1, True)


async def test_relearning_may_be_asked_for_just_before_the_plant_changes(tmp_path):
    rows = mixer_rows(600, first=2000, level=(80, END, 9.0))
    async with training_bench(plant(tmp_path, model=mixer_model(), learn_for="300m")) as bench:
        await bench.feed(rows[:50])
        await bench.act("relearn")
        await bench.feed(rows[50:])
        assert bench.active.origin == "relearned", bench.last


async def test_each_of_two_states_learned_together_can_be_taken_back(tmp_path):
    rows = mixer_rows(700, first=2000, level=(100, 300, 6.0), speed=(400, 600, 6.0))
    async with training_bench(plant(tmp_path, model=mixer_model())) as bench:
        await bench.feed(rows)
        for alarm in (1, 2):
            await bench.ask("verdict", verdict="normal", alarm=alarm)
        await bench.settle()
        assert not in_alarm(bench.model, rows[:300]) and not in_alarm(bench.model, rows[:600])
        await bench.act("mark", kind="bad", since=bench.at(2390), until=bench.at(2620))
        assert in_alarm(bench.model, rows[:600]) and not in_alarm(bench.model, rows[:300])


async def test_a_state_called_normal_before_the_first_model_can_be_taken_back(tmp_path):
    rows = mixer_rows(500, level=(300, 400, 8.0))
    period = {"since": format_time(rows.times[300]), "until": format_time(rows.times[399])}
    async with training_bench(plant(tmp_path, learn_for="500m")) as bench:
        await bench.feed(rows[:450])
        await bench.act("mark", kind="normal", **period)
        await bench.feed(rows[450:])
        assert not in_alarm(bench.model, rows[:400])
        await bench.act("mark", kind="bad", **period)
        assert in_alarm(bench.model, rows[:400])


async def test_marking_the_end_of_a_period_bad_leaves_the_rest_to_be_learned(tmp_path):
    rows = mixer_rows(400, first=2000, level=(100, END, 6.0))
    async with training_bench(plant(tmp_path, model=mixer_model())) as bench:
        await bench.feed(rows)
        await bench.ask("verdict", verdict="normal")
        await bench.act("mark", kind="bad", since=bench.at(2390))
        assert (bench.active.origin, bench.active.details["end"]) == ("taught", bench.time(2389))


async def test_an_old_period_is_learned_however_many_later_ones_are_marked(tmp_path, monkeypatch):
    monkeypatch.setattr("offnorm.agent.learning.candidates.selection._MOST_MARKS", 1)
    rows = mixer_rows(500, first=2000, level=(100, 300, 6.0))
    async with training_bench(plant(tmp_path, model=mixer_model())) as bench:
        await bench.feed(rows)
        await bench.act("mark", kind="normal", since=bench.at(2480))
        await bench.act("verdict", verdict="normal")
        assert not in_alarm(bench.model, rows[:300]), bench.last
