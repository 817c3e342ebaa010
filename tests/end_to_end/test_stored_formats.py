"""Databases and model files from every version go on opening, whole."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.agent import csv_rows, offnorm, running_agent, unit_table, write_config
from tests.support.mixer import TAGS, mixer_rows
from tests.support.outputs import free_port
from tests.support.training import NAME, plant, training_bench

VERSIONS = sorted((Path(__file__).parents[1] / "fixtures").iterdir())
each_version = pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)


@each_version
@pytest.mark.parametrize("kind", ["continuous", "batch", "modes"])
def test_a_model_scores_as_it_did(folder, kind):
    then = csv_rows((folder / f"{kind}-scores.csv").read_text())
    now = csv_rows(offnorm("score", folder / f"{kind}.model", folder / "rows.csv"))
    assert [row["alarm"] for row in now] == [row["alarm"] for row in then]
    indexes = [[float(row["index"]) for row in rows] for rows in (now, then)]
    # Since 0.1.0, the averages of a tag fade while it is missing.
    rows = csv_rows((folder / "rows.csv").read_text())
    whole = next(number for number, row in enumerate(rows) if not all(map(row.get, TAGS)))
    assert whole >= 10 and indexes[0][:whole] == pytest.approx(indexes[1][:whole], rel=1e-6)
    assert indexes[0] == pytest.approx(indexes[1], rel=0.01)


@each_version
def test_the_agent_takes_up_a_database(folder, tmp_path):
    (tmp_path / "data").mkdir()
    shutil.copy(folder / "offnorm.db", tmp_path / "data")
    nobody = f"opc.tcp://127.0.0.1:{free_port()}"
    config = write_config(tmp_path, nobody, unit_table("mixer", TAGS, "1m"))
    with running_agent(config) as agent:
        unit = agent.unit("mixer")
        assert (unit["model"], unit["alarm_state"]) == (1, "acknowledged")
        agent.stop()
    now, then = offnorm("export", config, "mixer"), (folder / "export.csv").read_text()
    pairs = zip(now.splitlines(), then.splitlines(), strict=True)
    assert all(line.startswith(f"{released},") for line, released in pairs)
    alarms = json.loads((folder / "alarms.json").read_text())
    assert json.loads(offnorm("alarms", config, "--json")) == alarms


@each_version
async def test_retraining_goes_on_where_a_database_left_off(folder, tmp_path):
    """It has two versions and a confirmed fault, and waits to re-baseline `speed`."""
    (tmp_path / "data").mkdir()
    shutil.copy(folder / "retrained.db", tmp_path / "data/offnorm.db")
    async with training_bench(plant(tmp_path, learn_for="300m")) as bench:
        assert (bench.active.id, bench.trainer.outlook(NAME)["owed"]) == (
            2,
            ["re-baselining speed"],
        )
        await bench.feed(mixer_rows(900, seed=1, first=870, speed=(0, 900, 5.0)), retrain_every=300)
        *_, candidate = versions = await bench.versions()
    assert (versions[2].origin, candidate.origin) == ("rebaselined", "retrained")
    successor = next(each for each in versions[3:] if each.standing != "rejected")
    assert successor.details["course"]["pioneers"] == [successor.id]
    assert "it catches all 1 confirmed" in str(candidate.details["checks"])
