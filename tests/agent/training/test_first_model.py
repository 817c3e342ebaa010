"""How a unit comes by its model: supplied, or learned, and what a change to the unit does to it."""

from dataclasses import replace

import numpy as np
import pytest

from offnorm.agent.errors import InputError
from offnorm.agent.times import SECOND
from offnorm.agent.training.model_files import check_models
from offnorm.models.file import dumps
from offnorm.models.fit import fit
from offnorm.models.settings import Settings
from tests.support.mixer import PERIOD, START, TAGS, batch_labels, mixer_model, mixer_rows
from tests.support.training import NAME, plant, short_model, training_bench

QUICK = {"learn_for": "300m"}
BATCH = {"batch_tag": "ns=2;s=batch"}


def without(rows, *tags):
    kept = [j for j, tag in enumerate(rows.tags) if tag not in tags]
    return replace(rows, tags=tuple(rows.tags[j] for j in kept), values=rows.values[:, kept])


@pytest.mark.parametrize(
    ("period", "samples"),
    [(0.1, 10_000), (10, 8640), (60, 1440), (180, 500), (3600, 336), (86_400, 100)],
)
def test_how_much_is_collected_suits_the_period(tmp_path, period, samples):
    assert plant(tmp_path, period=int(period * SECOND)).units[NAME].to_collect == samples


async def test_a_unit_collects_across_a_restart_then_teaches_itself(tmp_path):
    config, rows = plant(tmp_path, **QUICK), mixer_rows(400)
    async with training_bench(config) as bench:
        await bench.feed(rows[:120])
        assert (bench.unit.learning.have, bench.unit.learning.need) == (120, 300)
    async with training_bench(config) as bench:
        assert bench.unit.learning.have == 120
        await bench.feed(rows[120:299])
        assert bench.unit.scorer is None
        await bench.feed(rows[299:])
        assert (bench.active.origin, bench.active.approved_by) == ("learned", None)
        assert (bench.unit.provisional, bench.unit.learning) == (True, None)
    async with training_bench(config) as bench:
        assert bench.unit.provisional
        await bench.act("approve")
        assert (bench.unit.provisional, bench.active.approved_by) == (False, "engineer")


async def test_the_servers_history_saves_the_wait_and_is_stored_once(tmp_path):
    config, rows = plant(tmp_path, **QUICK), mixer_rows(400)
    async with training_bench(config, history=rows[:200]) as bench:
        await bench.feed(rows[200:210])
        assert bench.unit.learning.have == 210
    async with training_bench(config, history=rows[:210]) as bench:
        await bench.feed(rows[210:300])
        assert (bench.active.details["start"], bench.active.details["rows"]) == (START, 300)


async def test_a_plant_that_stood_still_is_not_learned(tmp_path):
    rows = mixer_rows(700)
    rows.values[:300, 1:] = 0.0
    async with training_bench(plant(tmp_path, **QUICK)) as bench:
        await bench.feed(rows[:400])
        assert bench.unit.scorer is None
        assert "stood still" in bench.unit.learning.note
        assert bench.unit.learning.have == 100
        await bench.feed(rows[400:])
        assert bench.active.details["start"] == rows.times[300]


async def test_a_standstill_that_ends_while_collecting_does_not_count(tmp_path):
    rows = mixer_rows(600)
    rows.values[:280, 1:] = 0.0
    async with training_bench(plant(tmp_path, **QUICK)) as bench:
        await bench.feed(rows[:300])
        assert (bench.unit.scorer, bench.unit.learning.have) == (None, 20)
        await bench.feed(rows[300:])
        assert bench.active.details["start"] == rows.times[280]


async def test_more_can_be_collected_than_training_reads(tmp_path, monkeypatch):
    monkeypatch.setattr("offnorm.agent.learning.candidates.selection._MOST_ROWS", 1000)
    async with training_bench(plant(tmp_path, learn_for="3000m")) as bench:
        await bench.feed(mixer_rows(3000))
        assert 500 < bench.active.details["rows"] < 1500


async def test_neither_stops_nor_a_stuck_or_dead_tag_are_learned(tmp_path):
    rows = mixer_rows(600, controls={"running": ["1"] * 100 + ["0"] * 100 + ["1"] * 400})
    rows.values[300:350, 0] = 50.0
    rows.values[:, 5] = np.nan
    async with training_bench(plant(tmp_path, running_tag="ns=2;s=run", **QUICK)) as bench:
        await bench.feed(rows)
        assert bench.model.tags == TAGS[:5]
        left_out = bench.active.details["left_out"]
        assert left_out == {"the unit was not running": 100, "a frozen tag": 50}


async def test_a_batch_unit_learns_from_whole_batches(tmp_path):
    labels = batch_labels(range(12))
    labels[3 * 33 + 10] = "?"
    rows = mixer_rows(len(labels), controls={"batch": labels})[10:]
    async with training_bench(plant(tmp_path, learn_batches=9, **BATCH)) as bench:
        await bench.feed(rows[: 10 * 33])
        assert (bench.unit.learning.have, bench.unit.learning.what) == (8, "batches")
        await bench.feed(rows[10 * 33 :])
        assert bench.active.details["batches"] == 9


async def test_with_manual_promotion_even_the_first_model_waits(tmp_path):
    async with training_bench(plant(tmp_path, promote="manual", **QUICK)) as bench:
        await bench.feed(mixer_rows(500))
        (version,) = await bench.versions()
        assert (version.standing, bench.unit.scorer) == ("waiting", None)
        assert "waits for a person" in bench.unit.learning.note
        await bench.act("promote", version=version.id)
        assert (bench.active.approved_by, bench.unit.provisional) == ("engineer", False)


async def test_a_supplied_file_is_imported_only_when_it_changes(tmp_path):
    config = plant(tmp_path, model=short_model())
    async with training_bench(config) as bench:
        assert bench.active.approved_by
        await bench.feed(mixer_rows(400), retrain_every=100)
        assert bench.active.origin == "retrained"
        retrained = bench.active.id
    async with training_bench(config) as bench:
        assert bench.active.id == retrained
    config.units[NAME].model.unlink()
    assert "is gone" in check_models(config)[NAME]
    async with training_bench(config) as bench:
        assert bench.active.id == retrained
        config.units[NAME].model.write_bytes(dumps(mixer_model()))
        for _ in range(2):
            files = await bench.trainer.read_files(config)
            await bench.trainer.configure(config, {NAME: bench.unit}, files)
        assert [each.origin for each in await bench.versions()].count("supplied") == 2
        assert (bench.active.origin, bench.active.details["anchor"]) == (
            "supplied",
            bench.active.id,
        )


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"period": 2 * PERIOD}, "period of 1m, and the unit's is 2m"),
        ({"tags": TAGS[1:]}, "needs flow"),
        (BATCH, "not trained on batches"),
        ({"model": b"PK not a model"}, "not an offnorm model"),
        ({"model": None}, "No such file"),
    ],
)
async def test_a_model_that_cannot_serve_is_refused_in_a_line(tmp_path, keys, cause):
    async with training_bench(plant(tmp_path, model=short_model())) as bench:
        other = tmp_path / "other.model"
        if content := keys.get("model", dumps(mixer_model())):
            other.write_bytes(content)
        config, before = plant(tmp_path, **keys | {"model": other}), await bench.versions()
        with pytest.raises(InputError, match=f"^units.mixer.model: [^\n]*{cause}[^\n]*$"):
            check_models(config)
        with pytest.raises(InputError, match=cause):
            await bench.load(config)
        assert await bench.versions() == before


async def test_alarm_settings_make_a_version_and_go_when_the_key_does(tmp_path):
    async with training_bench(plant(tmp_path, model=mixer_model(), on_delay=9)) as bench:
        await bench.load(plant(tmp_path, model=mixer_model(), on_delay=9))
        assert [each.origin for each in await bench.versions()] == ["supplied", "settings"]
        assert (await bench.stored_model()).settings.on_delay == bench.model.settings.on_delay == 9
        await bench.load(plant(tmp_path, model=mixer_model()))
        assert bench.model.settings == mixer_model().settings
        assert bench.active.details["anchor"] == 1


async def test_another_period_means_learning_again_and_a_slip_can_be_undone(tmp_path):
    async with training_bench(plant(tmp_path, model=mixer_model())) as bench:
        await bench.feed(mixer_rows(200))
        await bench.load(plant(tmp_path, period=2 * PERIOD))
        assert (bench.unit.scorer, bench.active, bench.unit.learning.have) == (None, None, 0)
        await bench.load(plant(tmp_path))
        assert bench.unit.scorer.version.id == bench.active.id == 1


@pytest.mark.parametrize(("before", "after"), [(["speed"], []), ([], ["speed"])])
async def test_the_old_model_scores_until_one_has_the_new_tags(tmp_path, before, after):
    rows = mixer_rows(1200)
    old, new = without(rows[:500], *before), without(rows[500:], *after)
    async with training_bench(plant(tmp_path, old.tags, **QUICK)) as bench:
        await bench.feed(old)
        await bench.act("approve")
        await bench.load(plant(tmp_path, new.tags, **QUICK))
        await bench.feed(new[:200])
        assert bench.model.tags == old.tags
        assert "once 300 samples have been collected" in bench.last
        await bench.feed(new[200:])
        assert set(bench.model.tags) == set(new.tags), bench.last
        details = bench.active.details
        assert details["start"] == old.times[0] and details["end"] > new.times[0]
        assert (details["anchor"], len(details["checks"])) == (1, 5)
        assert bench.unit.provisional == bool(before)  # nobody has vouched for an added tag
        assert np.isfinite((await bench.column("index"))[-700:]).all()


async def test_a_mode_that_is_not_running_does_not_hold_up_an_added_tag(tmp_path):
    other = mixer_rows(1400, 8, -1500)
    other.values[:] += 30
    known = [without(rows, "speed") for rows in (mixer_rows(400, 7, -2000), other)]
    model = fit(known, Settings(), period=PERIOD)
    # Its own rows cannot make the mode that is not running as keen as this again.
    modes = [
        replace(m, sensitivity=m.sensitivity / (9 if m.rows > 999 else 1)) for m in model.modes
    ]
    model = replace(model, modes=tuple(modes))
    async with training_bench(plant(tmp_path, model=model, **QUICK)) as bench:
        await bench.feed(mixer_rows(700))
        assert "passed the gate" in bench.last
        assert "speed" in (await bench.stored_model()).tags
