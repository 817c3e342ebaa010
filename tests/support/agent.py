"""The agent as users run it: `offnorm run` in its own process."""

import csv
import io
import json
import os
import subprocess
import threading
import time
from contextlib import contextmanager

from offnorm.agent.config.load import load_config
from offnorm.agent.control import ask
from offnorm.agent.errors import OperationError
from offnorm.agent.store.blocks import list_segments, read_blocks
from offnorm.agent.store.database import Database
from offnorm.agent.store.queries import list_alarms, list_events
from tests.support.simulator import OFFNORM, node


def offnorm(*arguments, status=0):
    """Run a command to its end. Returns standard output, or standard error if it is to fail."""
    done = subprocess.run([*OFFNORM, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done.stderr if status else done.stdout


def csv_rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def until(condition, timeout=120, explain=lambda: "", longest_pause=0.25):
    """Poll until `condition()` is true, and return what it gave."""
    deadline, pause = time.monotonic() + timeout, 0.03
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still not so after {timeout} s\n{explain()}"
        time.sleep(pause := min(1.2 * pause, longest_pause))  # asking costs both sides CPU
    return result


def unit_table(name, tags, period, source="plc", node=node, **keys):
    """A [units.NAME] table. Its tags are the simulator's, unless `node` says otherwise."""
    keys = {"source": source, "period": period, "retrain": "never"} | keys
    lines = [f"{key} = {json.dumps(value, default=str)}" for key, value in keys.items()]
    nodes = [f"{json.dumps(tag)} = {json.dumps(node(tag))}" for tag in tags]
    return "\n".join([f"[units.{name}]", *lines, f"[units.{name}.tags]", *nodes, ""])


def write_config(folder, url, *tables):
    """plant.toml with one source, `plc`, and the given tables."""
    path = folder / "plant.toml"
    head = f'data_dir = "data"\n[sources.plc]\nurl = "{url}"\nsecurity = "none"\n'
    path.write_text("\n".join([head, *tables]))
    return path


class RunningAgent:
    def __init__(self, config, process):
        self.config = config
        self.process = process
        self.data_dir = load_config(config).data_dir
        self.database = Database(self.data_dir)
        self.lines = []

    @property
    def log(self):
        return "".join(self.lines)

    def until(self, condition, timeout=120, longest_pause=0.25):
        def checked():
            result = condition()
            assert result or self.process.poll() is None, f"the agent has ended\n{self.log}"
            return result

        return until(checked, timeout, lambda: self.log, longest_pause)

    def status(self):
        return ask(self.data_dir, {"ask": "status"})

    def unit(self, name):
        return next(unit for unit in self.status()["units"] if unit["name"] == name)

    def act(self, action, **fields):
        return ask(self.data_dir, {"ask": action, "action": fields})

    def _read(self, query, *arguments, **keywords):
        if self.process.poll() is None:
            ask(self.data_dir, {"ask": "flush"})
        with self.database.read() as connection:
            return query(connection, *arguments, **keywords)

    def alarms(self, unit=None):
        return self._read(list_alarms, unit)

    def events(self, kind="", unit=None):
        return self._read(list_events, unit, kind=kind)

    def blocks(self, unit):
        segments = self._read(list_segments, unit)
        return [block for segment in segments for block in read_blocks(self.database, segment)]

    def is_ready(self):
        try:
            return self.status()
        except OperationError:
            return None

    def stop(self):
        self.process.terminate()
        assert self.process.wait(60) == 0, self.log

    def kill(self):
        self.process.kill()
        self.process.wait(60)


@contextmanager
def running_agent(config, env=None):
    """It answers on its control socket when the block starts, and is killed when it ends."""
    command = [*OFFNORM, "run", str(config)]
    environment = os.environ | (env or {})
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        agent = RunningAgent(config, process)
        reader = threading.Thread(target=lambda: [agent.lines.append(x) for x in process.stderr])
        reader.start()
        try:
            agent.until(agent.is_ready, longest_pause=0.03)
            yield agent
        finally:
            agent.kill()
            reader.join(30)
