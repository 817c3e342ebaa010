"""Databases and model files from every version go on opening, whole."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.agent import csv_rows, offnorm, running_agent, unit_table, write_config
from tests.support.mixer import TAGS
from tests.support.outputs import free_port

VERSIONS = sorted((Path(__file__).parents[1] / "fixtures").iterdir())
each_version = pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)


@each_version
@pytest.mark.parametrize("kind", ["continuous", "batch", "modes"])
def test_a_model_scores_as_it_did(folder, kind):
    then = csv_rows((folder / f"{kind}-scores.csv").read_text())
    now = csv_rows(offnorm("score", folder / f"{kind}.model", folder / "rows.csv"))
    assert [row["alarm"] for row in now] == [row["alarm"] for row in then]
    indexes = [[float(row["index"]) for row in rows] for rows in (now, then)]
    assert indexes[0] == pytest.approx(indexes[1], rel=1e-6)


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
    assert offnorm("export", config, "mixer") == (folder / "export.csv").read_text()
    alarms = json.loads((folder / "alarms.json").read_text())
    assert json.loads(offnorm("alarms", config, "--json")) == alarms
