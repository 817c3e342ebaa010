"""A real agent on a replayed plant, with real receivers."""

import json
import subprocess
import sys

from offnorm.models.file import dumps
from tests.support.agent import running_agent, unit_table, until, write_config
from tests.support.mixer import TAGS, mixer_model, mixer_rows, write_csv
from tests.support.simulator import simulator


def test_a_fault_reaches_every_receiver_and_a_killed_agent_says_no_more(tmp_path, broker, receiver):
    (tmp_path / "mixer.model").write_bytes(dumps(mixer_model()))
    replay = write_csv(tmp_path / "rows.csv", mixer_rows(200, flow=(100, 200, 8)))
    outputs = (
        f'[outputs]\nname = "box"\n[outputs.mqtt]\nurl = "{broker.url}"\ninterval = "100ms"\n'
        f'[outputs.webhook.pager]\nurl = "{receiver.url}"\nevents = ["alarm"]\n'
    )
    broker.start()
    receiver.answer = lambda body: 503
    with simulator(replay) as plant, broker.subscriber() as heard:
        mixer = unit_table("mixer", TAGS, "1m", model="mixer.model")
        config = write_config(tmp_path, plant.url, mixer, outputs)
        with running_agent(config) as agent:
            agent.until(lambda: heard.states == {"mixer": "alarm"} and receiver.requests)
            (raised,) = agent.events("alarm.raised")
            agent.until(lambda: raised.id in [event["id"] for event in heard.on("events")])
        until(lambda: heard.states == {"mixer": "no_data"})
        assert not json.loads(broker.retained()["offnorm/box/state"].payload)["running"]

        receiver.answer = lambda body: 200
        with running_agent(config) as again:
            again.act("test-alarm", unit="mixer")
            again.until(lambda: any(body["kind"] == "alarm.test" for body in receiver.taken))
            again.until(lambda: any(event["kind"] == "alarm.test" for event in heard.on("events")))
            again.stop()
    assert receiver.taken[0]["id"] == raised.id
    assert receiver.taken[0]["data"]["alarm"]["top_tags"][0] == "flow"
    assert "s3cr3t" not in agent.log + again.log


def test_the_service_imports_no_library_for_an_output_that_is_not_configured():
    code = "import sys, offnorm.agent.service.run; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "offnorm.agent.outputs.output" in loaded
    assert not {"httpx", "paho", "offnorm.agent.outputs.opcua"} & set(loaded)
