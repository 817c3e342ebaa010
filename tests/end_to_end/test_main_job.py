"""OPC UA in, statistics and alarms in SQLite out, through the commands that users type."""

import csv
import json

import numpy as np

from tests.support.agent import csv_rows, offnorm, running_agent, unit_table, write_config
from tests.support.simulator import node, simulator


def numbers(rows, column):
    return np.array([float(row[column] or "nan") for row in rows])


def replay(tmp_path, plant, training, fault, period, **keys):
    """Train on one export and replay another. Returns the replayed and the stored rows."""
    normal, faulty, model = (tmp_path / name for name in ("normal.csv", "fault.csv", "unit.model"))
    offnorm("sim", "export", plant, "--out", normal, "--seed", 1, *training)
    offnorm("sim", "export", plant, "--out", faulty, "--seed", 2, *fault)
    offnorm("train", normal, "--out", model, *(["--batch-column", "batch"] if keys else []))
    with faulty.open() as file:
        sent = list(csv.DictReader(file))
    tags = [name for name in sent[0] if name not in ("time", "batch")]
    with simulator(faulty) as server:
        table = unit_table("unit", tags, period, model=model, **keys)
        config = write_config(tmp_path, server.url, table)
        with running_agent(config) as agent:
            server.wait_until_ended()
            agent.until(lambda: (agent.unit("unit")["time"] or "") > sent[-1]["time"])
            assert agent.unit("unit")["index"] is None
            agent.stop()
    exported = tmp_path / "export.csv"
    exported.write_text(offnorm("export", config, "unit"))
    stored = csv_rows(exported.read_text())

    by_time = {row["time"]: row for row in stored}
    assert len(by_time) == len(stored)
    arrived = [by_time[row["time"]] for row in sent]
    for tag in tags:
        np.testing.assert_array_equal(numbers(arrived, tag), numbers(sent, tag))
    assert not np.isnan(numbers(arrived, "index")).any()
    rescored = csv_rows(offnorm("score", model, exported))
    for column in [name for name in rescored[0] if "." in name] + ["index", "alarm", "announced"]:
        np.testing.assert_allclose(numbers(stored, column), numbers(rescored, column), rtol=1e-6)
    offnorm("backtest", faulty, "--config", config, "--scores", tmp_path / "backtest.csv")
    backtested = csv_rows((tmp_path / "backtest.csv").read_text())
    for column in ("index", "alarm", "announced"):
        np.testing.assert_allclose(numbers(backtested, column), numbers(arrived, column), rtol=1e-6)
    return sent, json.loads(offnorm("alarms", config, "--json")), config


def test_a_continuous_unit(tmp_path):
    fault = ["--fault", 4, "--rows", 260]
    sent, alarms, config = replay(tmp_path, "te", ["--rows", 500], fault, "3m")
    (alarm,) = alarms
    assert sent[160]["time"] <= alarm["raised"] <= sent[170]["time"]
    assert (alarm["unit"], alarm["state"], alarm["cleared"]) == ("unit", "unacknowledged", None)
    assert alarm["top_tags"][0].startswith("reactor_")
    status = json.loads(offnorm("status", config, "--json"))
    assert (status["running"], status["units"][0]["state"]) == (False, "no_data")
    assert status["units"][0]["alarm"] == alarm


def test_a_batch_unit(tmp_path):
    fault = ["--fault", 3, "--batches", 2]
    training = ["--batches", 24]
    sent, alarms, config = replay(
        tmp_path, "penicillin", training, fault, "1h", batch_tag=node("batch")
    )
    caught = [alarm for alarm in alarms if alarm["top_tags"][0] == "agitator_power"]
    assert [alarm["batch"] for alarm in caught] == [sent[0]["batch"], sent[400]["batch"]]
    assert caught[0]["raised"] <= sent[160]["time"]
    # An export that begins within a batch does not pass for that batch's start.
    for row, first in ((200, "?"), (400, sent[400]["batch"])):
        part = csv_rows(offnorm("export", config, "unit", "--since", sent[row]["time"]))
        assert [each["batch"] for each in part[:2]] == [first, sent[row]["batch"]]
