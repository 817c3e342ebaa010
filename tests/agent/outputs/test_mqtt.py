import base64
import hashlib
import json

from tests.support.outputs import eventually, running, self_signed, unit

FAILED, PLACE, STATE = "output_mqtt_failed", "output/mqtt", "offnorm/box/state"


def mqtt(url, *keys):
    return "\n".join(["[outputs.mqtt]", f'url = "{url}"', 'interval = "100ms"', *keys])


async def test_the_state_is_retained_expires_and_ends_with_the_agent(tmp_path, broker):
    broker.start()
    with broker.subscriber() as heard:
        async with running(tmp_path, mqtt(broker.url)) as plant:
            await eventually(lambda: heard.states == {"mixer": "normal"})
            retained = broker.retained()[STATE]
            assert json.loads(retained.payload)["units"]["mixer"]["index"] == 0.5
            assert 0 < retained.properties.MessageExpiryInterval <= 30
            plant.stuck = True
            await eventually(lambda: heard.states == {"mixer": "no_data"})
            plant.stuck = False
            plant.units = [unit("alarm", name="dryer 2")]
            await plant.load(mqtt(broker.url))
            await eventually(lambda: heard.states == {"dryer 2": "alarm"})
            assert heard.on("state")[-1]["running"]
        await eventually(lambda: heard.states == {"dryer 2": "no_data"})
    (will,) = broker.retained().values()
    assert json.loads(will.payload) == {
        "agent": "box",
        "running": False,
        "units": {"dryer 2": {"state": "no_data", "index": None, "alarm_state": None}},
    }


async def test_normal_does_not_outlive_a_power_cut_of_agent_and_broker(
    tmp_path, broker, monkeypatch
):
    monkeypatch.setattr("offnorm.agent.outputs.mqtt.SHORTEST_EXPIRY_S", 1)
    keeping, saved = (
        "persistence true\nautosave_on_changes true\nautosave_interval 1",
        "mosquitto.db",
    )
    broker.start(general=keeping)
    async with running(tmp_path, mqtt(broker.url)):
        await eventually(lambda: (tmp_path / saved).exists())
        await eventually(lambda: b'"state":"normal"' in (tmp_path / saved).read_bytes())
        broker.stop()
    broker.start(general=keeping)
    await eventually(lambda: STATE not in broker.retained())


async def test_two_agents_of_one_name_are_told_so(tmp_path, broker, monkeypatch):
    monkeypatch.setattr("offnorm.agent.outputs.mqtt.STEADY_AFTER_S", 600.0)
    broker.start()
    async with (
        running(tmp_path / "first", mqtt(broker.url)) as plant,
        running(tmp_path / "clone", mqtt(broker.url)),
    ):
        await plant.problem(FAILED, "set outputs.name")


async def test_a_change_of_state_does_not_wait_for_the_interval(tmp_path, broker, monkeypatch):
    monkeypatch.setattr("offnorm.agent.outputs.mqtt._LOOK_EVERY_S", 0.02)
    broker.start()
    outputs = mqtt(broker.url, 'topic = "site/line 1/"').replace("100ms", "1h")
    with broker.subscriber() as heard:
        async with running(tmp_path, outputs) as plant:
            await eventually(lambda: heard.states)
            plant.units = [unit("alarm")]
            await eventually(lambda: heard.states == {"mixer": "alarm"})
    assert heard[-1].topic == "site/line 1/state"


async def test_a_broker_that_cannot_expire_retains_only_the_will(tmp_path, broker):
    broker.start()
    with broker.subscriber() as heard:
        for _ in range(2):
            async with running(tmp_path, mqtt(broker.url, 'protocol = "3.1.1"')):
                await eventually(lambda: heard.states == {"mixer": "normal"})
                assert not broker.retained()
            await eventually(lambda: heard.states == {"mixer": "no_data"})
            assert STATE in broker.retained()


async def test_events_wait_for_the_broker_and_arrive_in_order(tmp_path, broker):
    told = [f"alarm {n}" for n in range(120)]
    broker.start()
    async with running(tmp_path, mqtt(broker.url)) as plant:
        plant.tell("before the outage")
        await plant.done_with_all(PLACE)
        broker.stop()
        plant.tell(*told)
        await plant.problem(FAILED, "connection refused")
        broker.start()
        with broker.subscriber() as heard:  # these block the agent's loop, so it comes second
            await eventually(lambda: len(heard.messages) >= len(told))
            await plant.well()
    assert heard.messages == told


async def test_login_and_rights_are_a_problem_until_they_are_right(tmp_path, broker):
    salt = b"twelve bytes"
    hashed = (base64.b64encode(x).decode() for x in (salt, hashlib.sha512(b"pw" + salt).digest()))
    (tmp_path / "users").write_text("agent:$6${}${}\n".format(*hashed))
    (tmp_path / "rights").write_text("user agent\ntopic write allowed/#\n")
    (tmp_path / "password").write_text("n0t-it\n")
    broker.start("password_file users\nacl_file rights")
    login = 'username = "agent"', 'password_file = "password"'
    with broker.subscriber() as heard:
        async with running(tmp_path, mqtt(broker.url, *login)) as plant:
            plant.tell("one", "two")
            assert "n0t-it" not in await plant.problem(FAILED, "turned us away (not authorized)")
            (tmp_path / "password").write_text("pw\r\n")
            await plant.problem(FAILED, "the broker refused offnorm/box/")
            await plant.load(mqtt(broker.url, *login, 'topic = "allowed"'))
            await eventually(lambda: heard.messages == ["one", "two"])


async def test_tls_with_a_certificate_at_each_end(tmp_path, broker):
    self_signed(tmp_path, "broker")
    self_signed(tmp_path, "agent")
    broker.start(
        "certfile broker.pem\nkeyfile broker.key\ncafile agent.pem\n"
        "require_certificate true\nuse_identity_as_username true"
    )
    url = broker.url.replace("mqtt:", "mqtts:")
    keys = 'ca_file = "broker.pem"', 'certificate_file = "agent.pem"', 'key_file = "agent.key"'
    with broker.subscriber() as heard:
        async with running(tmp_path, mqtt(url)) as plant:
            plant.tell("x" * 300_000)
            await plant.problem(FAILED, "its certificate is not trusted")
            for wrong in (mqtt(broker.url), mqtt(url, keys[0])):
                await plant.load(wrong)
                await plant.problem(FAILED)
            assert not heard.messages
            await plant.load(mqtt(url, *keys))
            await eventually(lambda: heard.messages == ["x" * 300_000] and heard.states)


async def test_an_event_over_the_brokers_limit_blocks_no_other(tmp_path, broker):
    for limit in ("max_packet_size 2000", "message_size_limit 2000"):
        broker.start(general=limit)
        with broker.subscriber() as heard:
            async with running(tmp_path / limit, mqtt(broker.url)) as plant:
                plant.tell("x" * 3000, "after")
                await eventually(lambda: len(heard.messages) == 3, plant.parts.problems)
        short, after, report = heard.on("events")
        assert short["data"] == {"abridged": True} and after["message"] == "after"
        assert report["data"] == {"event": short["id"]}
        broker.stop()
