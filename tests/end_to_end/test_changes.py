"""A lasting step on a replayed plant, wherever people look."""

import json
from contextlib import ExitStack

import httpx
from asyncua.sync import Client

from tests.support.agent import csv_rows, offnorm, running_agent, write_config
from tests.support.mixer import mixer_rows, write_csv
from tests.support.receivers import Mosquitto, Receiver
from tests.support.simulator import simulator
from tests.support.web import free_port, mixer_table, web_table


def test_a_change_shows_everywhere_survives_a_kill_and_is_accepted(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    replay = write_csv(tmp_path / "rows.csv", mixer_rows(12_000, level=(100, 12_000, 8)))
    broker, web, opcua = Mosquitto(tmp_path), free_port(), free_port()
    with ExitStack() as stack:
        stack.callback(broker.stop)
        broker.start()
        heard, receiver = stack.enter_context(broker.subscriber()), stack.enter_context(Receiver())
        plant = stack.enter_context(simulator(replay, speed=3000))
        outputs = (
            f'[outputs.mqtt]\nurl = "{broker.url}"\n'
            f'[outputs.webhook.chat]\nurl = "{receiver.url}"\n'
            f'[outputs.opcua]\nlisten = "127.0.0.1:{opcua}"\nsecurity = "none"\n'
        )
        unit = mixer_table(tmp_path, settle_after="1h")
        config = write_config(tmp_path, plant.url, unit, web_table(web), outputs)

        with running_agent(config) as agent:
            agent.until(lambda: heard.states == {"mixer": "changed"})
            assert heard.on("state")[-1]["units"]["mixer"]["changes"][0]["tag"] == "level"
            agent.until(lambda: "change.began" in [each["kind"] for each in heard.on("events")])
            (told,) = agent.until(
                lambda: [each for each in receiver.taken if each["kind"] == "change.began"]
            )
            assert abs(told["data"]["changes"][0]["size"] - 8) < 0.5
            with Client(f"opc.tcp://127.0.0.1:{opcua}", timeout=60) as client:

                def read(name):
                    return client.get_node(f"ns=2;s=units/mixer/{name}").read_value()

                agent.until(lambda: read("state_code") == 9)
                assert (read("state"), read("changes")[0][:8]) == ("changed", "level is")

        with running_agent(config) as agent:
            agent.until(lambda: agent.unit("mixer")["state"] == "changed")
            assert "changed since 2026-01-01T01:" in offnorm("status", config)
            assert "higher than" in offnorm("changes", config)
            (change,) = json.loads(offnorm("changes", config, "--json"))
            assert change["since"] == told["data"]["changes"][0]["since"]
            metrics = httpx.get(f"http://127.0.0.1:{web}/metrics", timeout=60).text
            assert 'offnorm_changes{unit="mixer"} 1.0' in metrics
            assert 'offnorm_unit_state{state="changed",unit="mixer"} 1.0' in metrics

            offnorm("accept", config, "mixer", "--by", "Ana")
            agent.until(lambda: agent.unit("mixer")["state"] == "normal")
            agent.until(lambda: "change.ended" in [each["kind"] for each in receiver.taken])
            assert offnorm("changes", config) == "no changes\n"
            assert "mixer has no change" in offnorm("accept", config, "mixer", status=2)
            assert len(agent.events("change.began")) == len(agent.alarms()) == 1
            agent.stop()
    rows = csv_rows(offnorm("export", config, "mixer"))
    assert next(row["time"] for row in rows if row["changed"] == "1") == told["time"]
    assert rows[-1]["changed"] == "0"
