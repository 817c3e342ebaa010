"""Changes: retraining goes on through one, but only a person makes it normal."""

from dataclasses import replace

import numpy as np
import pytest

from offnorm.agent.errors import InputError
from offnorm.agent.learning.candidates.creep import creep_within_bound
from offnorm.agent.learning.details import Details
from offnorm.models.amend import shifted
from offnorm.models.file import loads
from offnorm.models.fit import fit
from offnorm.models.settings import Settings
from tests.support.agent import unit_table, write_config
from tests.support.manual import offnorm
from tests.support.mixer import PERIOD, TAGS, mixer_model, mixer_rows
from tests.support.training import NAME, learned, plant, training_bench

END = 10_000


def weather(count, seed, first, rise=0.0):
    """`temperature` wanders. It may also rise for 2,000 rows, too slowly for an alarm."""
    rows, time = mixer_rows(count, seed, first), first + np.arange(count)
    rows.values[:, 3] += 4 * np.sin(time / 500) + rise * np.minimum(np.arange(count) / 2000, 1)
    return rows


@pytest.fixture(scope="module")
def wandering():
    return fit([weather(3000, 7, -3000)], Settings(), period=PERIOD)


def is_changed(model, rows):
    return model.score(rows, model.start())[0].changed[-1]


async def test_an_accepted_change_is_the_new_baseline(tmp_path):
    rows = mixer_rows(2000, first=2000, level=(100, END, 6.0))
    rows.values[1900:, 1] -= 6.0
    config = plant(tmp_path, model=mixer_model(), settle_after="3h")
    async with training_bench(config) as bench:
        with pytest.raises(InputError, match="has no change"):
            await bench.act("accept")
        await bench.feed(rows[:600])
        assert [each.tag for each in bench.unit.changes] == ["level"]
        await bench.act("accept")
        active = bench.active
        assert (active.origin, active.approved_by) == ("accepted", "engineer"), bench.last
        assert (active.details["anchor"], bench.unit.changes) == (active.id, [])
    async with training_bench(config) as bench:
        await bench.feed(rows[600:1900], retrain_every=600)
        assert bench.active.origin == "retrained", bench.last
        assert not bench.unit.changes and len(await bench.alarms()) == 1
        assert bench.model.modes[0].level[1] == pytest.approx(56, abs=0.3)
        await bench.feed(rows[1900:])
        assert bench.unit.annunciator.standing  # the old level is the odd one now


async def test_accepted_noise_is_learned_so_that_retraining_goes_on(tmp_path):
    rows = mixer_rows(3600, first=2000, speed=(3500, END, 3.0))
    rows.values[100:, 1] += np.random.default_rng(1).normal(0, 4, 3500)
    async with training_bench(plant(tmp_path, model=mixer_model(), settle_after="3h")) as bench:
        await bench.feed(rows[:600])
        assert [(each.tag, each.what) for each in bench.unit.changes] == [("level", "noise")]
        await bench.act("accept")
        await bench.feed(rows[600:3500], retrain_every=900)
        assert (bench.active.origin, bench.problems) == ("retrained", {}), bench.last
        assert not bench.unit.changes and (await bench.column("alarm"))[600:].mean() < 0.02
        await bench.feed(rows[3500:])
        assert bench.unit.annunciator.alarm.top_tags[0] == "speed"


async def test_retraining_goes_on_through_a_change_and_does_not_end_it(tmp_path):
    rows = mixer_rows(2000, first=2000, level=(100, END, 6.0), speed=(1900, END, 3.0))
    async with training_bench(plant(tmp_path, model=mixer_model(), settle_after="3h")) as bench:
        await bench.feed(rows[:1900], retrain_every=800)
        assert bench.active.origin == "retrained", bench.last
        assert [each.tag for each in bench.unit.changes] == ["level"]
        await bench.feed(rows[1900:])
        assert bench.unit.annunciator.alarm.top_tags[0] == "speed"


async def test_what_was_learned_during_a_change_is_kept_when_the_plant_comes_back(tmp_path):
    rows = mixer_rows(2800, first=2000, level=(100, 1800, 6.0))
    async with training_bench(plant(tmp_path, model=mixer_model(), settle_after="3h")) as bench:
        await bench.feed(rows[:1500], retrain_every=1500)
        await bench.feed(rows[1500:])
        before = bench.active
        await bench.run_schedule()
        *_, candidate = await bench.versions()
        assert (before.origin, candidate.standing) == ("retrained", "waiting"), bench.last
        assert candidate.details["rows"] > before.details["rows"] + 500
        assert not learned(candidate, rows)[1500:1800].any()
        assert bench.model.modes[0].level[1] == pytest.approx(50, abs=0.2)


@pytest.mark.parametrize("word", ["accept", "promote", "approve", None])
async def test_only_a_person_widens_the_approved_range(tmp_path, wandering, word):
    rows, later = weather(4000, 1, 0, rise=20.0), weather(600, 2, 4000)
    later.values[:, 3] += 20.0
    async with training_bench(plant(tmp_path, model=wandering)) as bench:
        await bench.feed(rows[:3900], retrain_every=500)
        assert bench.active.origin == "retrained", bench.last
        assert "temperature" in [each.tag for each in bench.unit.changes]
        if word is not None:
            waiting = (await bench.versions())[-1].id
            await bench.act(word, **({"version": waiting} if word == "promote" else {}))
        assert is_changed(await bench.stored_model(), later) == (word is None)
        assert is_changed(bench.model, later) == (word is None)
    config = write_config(tmp_path, "opc.tcp://127.0.0.1:1", unit_table(NAME, TAGS, "1m"))
    offnorm("models", "export", config, NAME, "--out", tmp_path / "exported.model")
    assert not is_changed(loads((tmp_path / "exported.model").read_bytes()), later)


def test_a_tag_that_wanders_in_one_mode_does_not_creep_in_another():
    other = mixer_rows(1500, 8, -1500)
    other.values[:] += 30
    anchor = fit([mixer_rows(1500, 7, -4000), other], Settings(), period=PERIOD)
    first, second = anchor.modes
    moved = shifted(anchor, "temperature", 3.0)

    def passes(wandering):
        known = replace(anchor, modes=(replace(first, wandering=np.array(wandering, int)), second))
        return creep_within_bound(moved, {1: (Details(), known)}, 0.5, ())[0].passed

    assert passes([3]) and not passes([]) and not passes([0])
