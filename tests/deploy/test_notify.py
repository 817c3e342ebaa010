"""The notify protocol, with a socket of ours in the place of systemd's."""

import asyncio
import signal
import socket
import time
import uuid

import pytest

from offnorm.agent.service import systemd
from offnorm.agent.service.run import run
from tests.support.agent import running_agent, unit_table, write_config
from tests.support.outputs import eventually, free_port


class Manager:
    def __init__(self, address):
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.socket.bind(address.replace("@", "\0"))
        self.socket.settimeout(120)
        self.environment = {"NOTIFY_SOCKET": address, "WATCHDOG_USEC": "200000"}

    def hear(self):
        return dict(line.split("=", 1) for line in self.socket.recv(4096).decode().splitlines())

    def hear_news(self):
        while "WATCHDOG" in (message := self.hear()):
            pass
        return message

    def drain(self):
        self.socket.setblocking(False)
        heard = []
        try:
            while True:
                heard.append(self.hear())
        except BlockingIOError:
            return heard


@pytest.fixture
def config(tmp_path):
    nowhere = f"opc.tcp://127.0.0.1:{free_port()}"
    return write_config(tmp_path, nowhere, unit_table("mixer", ["flow", "level"], "1s"))


def test_ready_watchdog_reloading_and_stopping(config, tmp_path_factory):
    manager = Manager(str(tmp_path_factory.mktemp("s") / "notify"))
    with manager.socket, running_agent(config, manager.environment) as agent:
        assert manager.hear() == {"READY": "1"}
        # The plant is unreachable, which a restart would not mend.
        assert manager.hear() == {"WATCHDOG": "1", "STATUS": "1 no data"}
        for text in (config.read_text(), "not a configuration"):
            config.write_text(text)
            manager.drain()  # its queue is short, and the agent does not wait for room
            manager.socket.settimeout(120)
            sent = time.monotonic_ns() // 1000
            agent.process.send_signal(signal.SIGHUP)
            reloading = manager.hear_news()
            assert reloading["RELOADING"] == "1" and int(reloading["MONOTONIC_USEC"]) >= sent
            assert manager.hear_news() == {"READY": "1"}
        assert "WATCHDOG" in manager.hear()
        agent.process.terminate()
        assert manager.hear_news() == {"STOPPING": "1"}
        assert agent.process.wait(60) == 0


async def test_the_watchdog_starves_while_the_pipeline_does_not_turn(config, monkeypatch):
    manager = Manager(f"@offnorm-test-{uuid.uuid4()}")
    for name, value in manager.environment.items():
        monkeypatch.setenv(name, value)
    answers, feed = [], systemd.feed_watchdog

    def feed_and_record(turning, describe):
        return feed(lambda: answers.append(turning()) or answers[-1], describe)

    monkeypatch.setattr(systemd, "feed_watchdog", feed_and_record)
    monkeypatch.setattr("gc.freeze", lambda: None)
    monkeypatch.setattr("offnorm.agent.service.agent._TICK_S", 0.01)
    with manager.socket:
        service = asyncio.create_task(run(config))
        await eventually(lambda: any("WATCHDOG" in each for each in manager.drain()))
        # The event loop still runs; only the pipeline's tick has stopped.
        monkeypatch.setattr("offnorm.agent.service.agent._TICK_S", 3600)
        monkeypatch.setattr("offnorm.agent.service.agent._STALLED_AFTER_S", 0.05)
        await eventually(lambda: answers[-2:] == [False, False])
        manager.drain()
        asked = len(answers)
        await eventually(lambda: len(answers) > asked + 3)
        assert not manager.drain()
        service.cancel()
        await asyncio.gather(service, return_exceptions=True)
