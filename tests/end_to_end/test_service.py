"""The service under the hands of operators, and under kills, reloads and a failing database."""

import json
import signal
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from offnorm.models.file import dumps
from tests.support.agent import csv_rows, offnorm, running_agent, unit_table, write_config
from tests.support.mixer import PERIOD, TAGS, mixer_model, mixer_rows, write_csv
from tests.support.simulator import simulator


@pytest.fixture
def plant(tmp_path):
    """A unit that goes wrong after 20 rows and stays wrong, at 20 rows a second."""
    (tmp_path / "mixer.model").write_bytes(dumps(mixer_model()))
    file = write_csv(tmp_path / "plant.csv", mixer_rows(6000, level=(20, 6000, 10)))
    with simulator(file, speed=1200) as server:
        table = unit_table("mixer", TAGS, "1m", model="mixer.model")
        yield server, write_config(tmp_path, server.url, table)


def wait_for_rows(agent, unit="mixer", count=3):
    seen = {agent.unit(unit)["time"]}
    agent.until(lambda: seen.add(agent.unit(unit)["time"]) or len(seen) > count)


def test_an_alarm_and_its_acknowledgement_survive_a_kill(plant):
    _, config = plant
    with running_agent(config) as agent:
        agent.until(lambda: agent.unit("mixer")["state"] == "alarm")
        assert "level is" in offnorm("status", config)
        assert "already running" in offnorm("run", config, status=2)
        offnorm("comment", config, "mixer", "valve\nsticks")
        assert "acknowledged" in offnorm("ack", config, "mixer", "--by", "shift B")
        assert "did you mean 'mixer'" in offnorm("ack", config, "mixr", status=2)
        agent.until(lambda: "valve\\nsticks" in agent.log)
    assert "no agent is running" in offnorm("ack", config, "mixer", status=1)
    with running_agent(config) as agent:
        wait_for_rows(agent)
        assert agent.unit("mixer")["alarm_state"] == "acknowledged"
        agent.stop()
    journal = json.loads(offnorm("journal", config, "--kind", "alarm", "--json"))
    assert [event["kind"][6:] for event in journal] == ["raised", "comment", "acknowledged"]
    assert journal[-1]["who"].startswith("shift B (")
    # The server kept its history, so the kill left no gap.
    times = np.concatenate([block.times for block in agent.blocks("mixer")])
    assert set(np.diff(times)) == {PERIOD}
    (report,) = json.loads(offnorm("alarm-report", config, "--json"))
    assert (report["alarms"], report["most_blamed"]) == (1, {"level": 1})


def test_a_bad_reload_changes_nothing_and_a_good_one_keeps_the_alarm(plant):
    server, config = plant
    with running_agent(config) as agent:
        agent.until(lambda: agent.unit("mixer")["state"] == "alarm")
        good = config.read_text()
        config.write_text(good.replace("period", "perod"))
        agent.process.send_signal(signal.SIGHUP)
        (problem,) = agent.until(lambda: agent.status()["problems"])
        assert (problem["kind"], "perod" in problem["message"]) == ("reload_refused", True)
        config.write_text(f"{good}[web")
        assert "reload refused" in offnorm("status", config)
        assert "level is" in offnorm("alarms", config, "--unit", "mixer")
        config.write_text(f'{good}[web]\nlisten = "127.0.0.1:{server.port}"\n')
        assert "reload refused" in offnorm("reload", config, status=2)
        wait_for_rows(agent)

        added = '"twin" = "nsu=urn:offnorm:sim;s=flow"\n"lost" = "nsu=urn:offnorm:sim;s=lost"\n'
        config.write_text(good + added + unit_table("second", TAGS[:3], "2m"))
        offnorm("reload", config)
        wait_for_rows(agent, "second")
        assert agent.status()["problems"] == []
        assert agent.unit("second")["state"] == "learning"
        assert [event.kind for event in agent.events("alarm")] == ["alarm.raised"]
        agent.until(lambda: any("lost (Bad" in e.message for e in agent.events("health.raised")))
        rows = csv_rows(offnorm("export", config, "mixer"))
        assert (rows[0]["twin"], rows[-1]["twin"]) == ("", rows[-1]["flow"])
        assert all(row["index"] for row in rows)

        server.process.terminate()
        agent.until(lambda: agent.unit("second")["state"] == "no_data")
        assert (agent.unit("mixer")["state"], agent.unit("mixer")["index"]) == ("alarm", None)


def test_with_the_database_locked_alarms_go_out_and_nothing_is_lost(plant):
    _, config = plant
    with running_agent(config) as agent:
        agent.until(lambda: agent.unit("mixer")["state"] == "alarm")
        with closing(sqlite3.connect(agent.database.path, isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            assert "not yet stored" in agent.act("shelve", unit="mixer", duration="1s")
            agent.until(lambda: "ALARM still" in agent.log)
            assert [each["kind"] for each in agent.status()["problems"]] == ["store_failing"]
            wait_for_rows(agent)
        agent.until(lambda: not agent.status()["problems"])
        kinds = [event.kind[6:] for event in agent.events("alarm")]
        assert kinds == ["raised", "shelved", "unsilenced", "raised"]
        assert set(np.diff(np.concatenate([b.times for b in agent.blocks("mixer")]))) == {PERIOD}


def test_a_foreign_model_file_is_one_line_and_harms_nothing(tmp_path):
    (tmp_path / "mixer.model").write_text("time,flow\n")
    table = unit_table("mixer", TAGS, "1m", model="mixer.model")
    config = write_config(tmp_path, "opc.tcp://127.0.0.1:1", table)
    for command in ("check", "run"):
        (line,) = offnorm(command, config, status=2).splitlines()
        assert "mixer.model" in line
    assert json.loads(offnorm("alarms", config, "--json")) == []
    config.write_text('data_dir = "elsewhere"\n[tool]\n')
    assert "unknown key" in offnorm("alarms", config, status=2)


def test_at_a_long_period_dead_tags_show_before_the_next_sample(plant, tmp_path):
    server, _ = plant
    config = write_config(tmp_path, server.url, unit_table("slow", ["gone"], "3650d"))
    with running_agent(config) as agent:
        agent.until(lambda: "BadNodeIdUnknown" in agent.unit("slow")["detail"])
        assert agent.unit("slow")["state"] == "no_data"
