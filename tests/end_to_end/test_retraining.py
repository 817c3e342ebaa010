"""Retraining every second, in the real agent, fed over OPC UA."""

import os
import re
import signal
import sqlite3
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import numpy as np

from offnorm.agent.learning.state import TrainingState
from offnorm.agent.store.queries import list_versions, model_file, read_memos
from offnorm.agent.times import format_time
from offnorm.models.file import dumps, loads
from tests.support.agent import csv_rows, offnorm, running_agent, unit_table, write_config
from tests.support.mixer import TAGS, mixer_model, mixer_rows, write_csv
from tests.support.simulator import simulator
from tests.support.training import short_model


class Plant:
    """Sends the rows a part at a time, so that the story does not depend on the machine's speed."""

    def __init__(self, folder, rows, model, **keys):
        self.folder, self.rows, self.sent, self.port = folder, rows, 0, 0
        if model is not None:
            keys["model"] = folder / "mixer.model"
            keys["model"].write_bytes(dumps(model))
        self.table = unit_table("mixer", TAGS, "1m", retrain="1s", **keys)

    @contextmanager
    def sending(self, stop):
        part = write_csv(self.folder / "part.csv", self.rows[self.sent : stop])
        with simulator(part, port=self.port) as server:
            self.sent, self.port = stop, server.port
            self.config = write_config(self.folder, server.url, self.table)
            yield server

    def arrive(self, agent):
        last = format_time(self.rows.times[self.sent - 1])
        agent.until(lambda: (agent.unit("mixer")["time"] or "") >= last)

    def send(self, agent, stop):
        with self.sending(stop):
            self.arrive(agent)

    def stored(self, agent, name):
        """A column of the scores, for each row that was sent."""
        blocks = [block for block in agent.blocks("mixer") if block.judgement is not None]
        good = np.concatenate([~block.quality.all(axis=1) for block in blocks])
        times = np.concatenate([block.times for block in blocks])[good]
        np.testing.assert_array_equal(times, self.rows.times[: self.sent])
        columns = [np.broadcast_to(getattr(b.judgement, name), len(b.rows)) for b in blocks]
        return np.concatenate(columns)[good]


@contextmanager
def started(plant, stop):
    with ExitStack() as stack:
        with plant.sending(stop):
            agent = stack.enter_context(running_agent(plant.config))
            plant.arrive(agent)
        yield agent


def versions(agent):
    with agent.database.read() as connection:
        return list_versions(connection, "mixer")


def training_state(agent):
    with agent.database.read() as connection:
        return TrainingState.of("mixer", read_memos(connection))


def wait_for_candidate(agent, count):
    return agent.until(lambda: versions(agent)[count:])[-1]


def test_a_short_history_improves_and_a_drifting_sensor_is_never_learned(tmp_path):
    rows = mixer_rows(3900, seed=2)
    rows.values[900:, 0] += np.linspace(0, 10, 3000) * rows.values[:, 0].std()
    plant = Plant(tmp_path, rows, short_model())
    with started(plant, 900) as agent:
        wait_for_candidate(agent, 1)
        plant.send(agent, 1300)
        agent.act("retrain", unit="mixer")
        agent.until(lambda: not any(order.who for order in training_state(agent).orders))
        plant.send(agent, 3900)
        alarm, index = plant.stored(agent, "alarm"), plant.stored(agent, "index")
        (active,) = [each for each in versions(agent) if each.standing == "active"]
    assert alarm[-500:].all()
    assert not alarm[:900].any()
    never_retrained = short_model().score(rows, short_model().start())[0].index
    assert (index[900:] > 1).mean() >= (never_retrained[900:] > 1).mean() - 0.02
    assert active.origin == "retrained"
    before = short_model().summary.sensitivity
    assert all(bias < before[tag] for tag, bias in active.details["sensitivity"].items())


def test_a_back_test_agrees_with_a_live_replay(tmp_path):
    """The live schedule runs on the wall clock, so the plant waits while it is switched on."""
    rows = mixer_rows(1200, level=(200, 230, 8.0), speed=(1000, 1100, 8.0))
    plant = Plant(tmp_path, rows, short_model())
    retraining, plant.table = plant.table, plant.table.replace('"1s"', '"never"')
    with started(plant, 640) as agent:
        for table in (retraining, plant.table):
            plant.config.write_text(
                re.sub(r"(?s)\[units\.mixer\].*", table, plant.config.read_text())
            )
            offnorm("reload", plant.config)
            wait_for_candidate(agent, 1)
        plant.send(agent, 1200)
        live = {name: plant.stored(agent, name) for name in ("index", "alarm", "model_id")}
        raised = [format_time(each.raised) for each in agent.alarms()]
    scores, data = tmp_path / "scores.csv", write_csv(tmp_path / "all.csv", rows)
    options = "--model", tmp_path / "mixer.model", "--retrain", "640m", "--scores", scores
    offnorm("backtest", data, *options)
    found = csv_rows(scores.read_text())
    assert (
        [int(row["model"]) for row in found] == live["model_id"].tolist() == [1] * 640 + [2] * 560
    )
    assert [row["alarm"] == "1" for row in found] == live["alarm"].tolist()
    assert [row["time"] for row in found if row["announced"] == "1"] == raised and len(raised) == 2
    # The server restarts after the wait, and the live monitors take a while to forget that.
    index, same = np.array([float(row["index"]) for row in found]), np.r_[:640, 960:1200]
    np.testing.assert_allclose(index[same], live["index"][same], rtol=1e-4)


def test_a_new_set_point_marked_normal_clears_and_a_later_fault_is_caught(tmp_path):
    rows = mixer_rows(800, first=2000, level=(100, 800, 6.0), speed=(700, 800, 3.0))
    plant = Plant(tmp_path, rows, mixer_model())
    with started(plant, 300) as agent:
        assert "being learned" in offnorm("verdict", plant.config, "mixer", "--normal")
        assert wait_for_candidate(agent, 1).standing == "active"
        plant.send(agent, 800)
        alarm, (first, second) = plant.stored(agent, "alarm"), agent.alarms()
    assert alarm[110:300].all() and not alarm[320:700].any() and alarm[720:].all()
    assert (first.verdict, second.top_tags[0]) == ("normal", "speed")


def test_a_unit_teaches_itself_and_its_model_can_be_read_with_the_agent_stopped(tmp_path):
    plant, exported = Plant(tmp_path, mixer_rows(150), None, learn_for="120m"), tmp_path / "model"
    with started(plant, 150) as agent:
        agent.until(lambda: agent.unit("mixer")["provisional"])
        agent.stop()
    assert "provisional" in offnorm("models", "list", plant.config)
    offnorm("models", "export", plant.config, "mixer", "--out", exported)
    assert loads(exported.read_bytes()).summary.rows == versions(agent)[0].details["rows"]


def children(process):
    tasks = Path(f"/proc/{process.pid}/task").glob("*/children")
    return [int(pid) for task in tasks for pid in task.read_text().split()]


def kill_a_training(agent):
    """True once one has been killed. A process that was seen may end by itself before the kill."""
    if not any(order.who for order in training_state(agent).orders):
        agent.act("retrain", unit="mixer")
    with suppress(ProcessLookupError, FileNotFoundError):
        for pid in children(agent.process):
            os.kill(pid, signal.SIGKILL)
    return agent.events("model.failed")


def test_kills_in_training_and_in_mid_swap_leave_one_whole_model_and_every_sample(tmp_path):
    plant = Plant(tmp_path, mixer_rows(900), short_model())
    with started(plant, 500) as agent:
        wait_for_candidate(agent, 1)
        plant.send(agent, 700)
        assert len(set(plant.stored(agent, "model_id"))) > 1
        assert np.isfinite(plant.stored(agent, "index")).all()

        agent.until(lambda: kill_a_training(agent))

        # With the database locked, the swap is made in memory and killed before its commit.
        with closing(sqlite3.connect(agent.database.path, timeout=60)) as other:
            other.execute("BEGIN IMMEDIATE")
            before = versions(agent)
            assert "not yet stored" in agent.act("promote", unit="mixer", version=1)
            assert agent.unit("mixer")["model"] == 1
            agent.kill()
    with plant.sending(900), running_agent(plant.config) as agent:
        (active,) = [each for each in before if each.standing == "active"]
        plant.arrive(agent)
        assert plant.stored(agent, "model_id")[700] in {active.id, before[-1].id} - {1}
        (active,) = [each for each in versions(agent) if each.standing == "active"]
        with agent.database.read() as connection:
            assert loads(model_file(connection, active.id)).tags == TAGS
