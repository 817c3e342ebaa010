"""The pages that work on a running agent, which a replayed fault has put in alarm."""

import json
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest

from offnorm.agent.config.load import load_config
from offnorm.models.file import dumps
from tests.support.agent import csv_rows, running_agent, unit_table, until, write_config
from tests.support.manual import configure, follow, offnorm
from tests.support.mixer import TAGS, mixer_model, mixer_rows, write_csv
from tests.support.outputs import free_port, self_signed
from tests.support.receivers import Mosquitto, Receiver
from tests.support.simulator import node, simulator
from tests.support.web import answers


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plant")
    (folder / "reactor.model").write_bytes(dumps(mixer_model()))
    file = write_csv(folder / "plant.csv", mixer_rows(6000, level=(20, 6000, 10)))
    with simulator(file, speed=600) as server:
        tables = [
            unit_table(name, TAGS, "1m", model="reactor.model", settle_after=after)
            for name, after in (("reactor", "never"), ("boiler", "20m"), ("dryer", "20m"))
        ]
        config = write_config(folder, server.url, *tables)
        with running_agent(config, {"CREDENTIALS_DIRECTORY": str(folder)}) as agent:
            # By then the index has levelled off, so the alarm does not worsen under a test.
            agent.until(lambda: (agent.unit("reactor")["time"] or "") > "2026-01-01T01:00")
            yield agent


@pytest.fixture
def agent(running, folder, monkeypatch):
    monkeypatch.chdir(running.config.parent)
    running.until(lambda: running.unit("reactor")["state"] == "alarm")
    return running


def assert_part_of(shown, real):
    for key, value in shown.items():
        assert key in real, (key, real)
        if isinstance(value, dict):
            assert_part_of(value, real[key])
        else:
            assert type(value) is type(real[key]), (key, real)


def test_alarms(agent):
    with follow("alarms.md", {"--tag pressure": "--tag level"}) as page:
        assert "level" in page.run("offnorm status")
        page.run("offnorm ack")
        assert agent.unit("reactor")["alarm_state"] == "acknowledged"
        page.run("offnorm shelve")
        assert agent.unit("reactor")["state"] == "shelved"
        assert "level" in page.run("offnorm alarms")
        journal = page.run("offnorm journal")
        assert "shift B" in journal and "coolant valve sticks" in journal
        agent.until(lambda: all(agent.unit(name)["changes"] for name in ("boiler", "dryer")))
        assert "higher than the other tags imply" in page.run("offnorm changes")
    assert agent.alarms("reactor")[0].fault == "coolant valve"
    assert agent.unit("dryer")["alarm"]["fault"] == "blocked filter"
    agent.until(lambda: not agent.unit("boiler")["changes"])


def test_storage(agent):
    with follow("storage.md") as page:
        rows = csv_rows(page.run("offnorm export"))
        assert (rows[0]["time"], rows[-1]["alarm"]) == ("2026-01-01T00:00:00Z", "1")
        assert "checked" in page.run("offnorm backup")


def test_configuration(agent):
    """The page's unit is added beside the one that runs."""
    tags = {"nsu=urn:plant;s=PT101": "pressure", "ns=2;i=1002": "level"}
    swaps = {theirs: node(ours) for theirs, ours in tags.items()}
    swaps |= {"nsu=urn:plant;s=FT100": node("flow"), "units.reactor": "units.added"}
    swaps["opc.tcp://192.0.2.10:4840"] = load_config(agent.config).sources["plc"].url
    with follow("configuration.md", swaps) as page:
        assert "is valid" in page.run("offnorm check")
        page.run("offnorm reload")
        first, *_ = agent.until(lambda: agent.blocks("added"))
    assert first.rows.tags == ("pressure", "level", "feed_rate")


@pytest.mark.skipif(not all(map(shutil.which, ["curl", "openssl"])), reason="needs curl, openssl")
def test_dashboard(agent, monkeypatch):
    Path(".curlrc").write_text('fail-with-body\nnoproxy = "*"\n')
    monkeypatch.setenv("CURL_HOME", str(Path.cwd()))
    port = free_port()
    swaps = {"0.0.0.0": "127.0.0.1", "8080": port, "8443": port, "box1": "localhost"}
    with follow("dashboard.md", swaps | {"-u engineer": "-u engineer:correct-horse"}) as page:
        page.typed = "correct-horse\n"
        page.run("--remove")
        assert "wall" in Path("logins.txt").read_text()
        assert "engineer" not in Path("logins.txt").read_text()
        offnorm("login", "plant.toml", "engineer", typed=page.typed)
        page.run("openssl")
        offnorm("reload", "plant.toml")
        until(lambda: answers(port))
        assert json.loads(page.run("/trend"))["alarms"]
        page.run("/shelve")
        assert agent.unit("reactor")["state"] == "shelved"
        assert "engineer" in agent.events("alarm.shelved")[-1].who
        agent.act("unshelve", unit="reactor")

        write_csv(Path("march.csv"), mixer_rows(100))
        write_csv(Path("april.csv"), mixer_rows(100, first=200, level=(50, 100, 8)))
        page.run("offnorm report")
        assert "april.csv" in Path("spring.html").read_text()


def test_integration(agent):
    """The last to use this agent, since it kills it."""
    broker, port = Mosquitto(Path.cwd()), free_port()
    self_signed(Path.cwd(), "plant-ca")
    Path("mqtt-password").write_text("s3cr3t")
    swaps = {
        "0.0.0.0:4841": f"127.0.0.1:{port}",
        "broker.plant.example": f"127.0.0.1:{broker.port}",
    }
    swaps["https://..."] = "..."
    with ExitStack() as stack, follow("integration.md", swaps) as page:
        stack.callback(broker.stop)
        broker.start("allow_anonymous true\ncertfile plant-ca.pem\nkeyfile plant-ca.key")
        heard, chat = stack.enter_context(broker.subscriber()), stack.enter_context(Receiver())
        Path("teams-url").write_text(chat.url)
        for table in ("[outputs.opcua]", "[outputs.mqtt]", "[outputs.webhook."):
            configure(page.take(table))
        offnorm("reload", "plant.toml")
        agent.until(lambda: heard.states and answers(port))

        page.run("offnorm test-alarm")
        agent.until(lambda: "AdaptiveCard" in json.dumps(chat.taken))
        agent.until(lambda: "alarm.test" in [event["kind"] for event in heard.on("events")])
        assert "reactor" in page.run("offnorm status")

        agent.act("out-of-service", unit="reactor", tag="level", duration="1h")
        agent.until(lambda: agent.alarms("reactor")[-1].cleared)
        agent.act("in-service", unit="reactor", tag="level")
        raised = agent.until(lambda: [x for x in heard.on("events") if x["kind"] == "alarm.raised"])
        assert_part_of(json.loads(page.take('"alarm.raised"')), raised[0])

        agent.kill()
        until(lambda: not heard.on("state")[-1]["running"])
        assert_part_of(json.loads(page.take('"running": false')), heard.on("state")[-1])
