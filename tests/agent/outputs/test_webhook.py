import logging
import socket

import pytest

from offnorm.agent.pipeline.health import Problem
from tests.support.outputs import eventually, running, self_signed, unit
from tests.support.receivers import SECRET_PATH, Receiver

FAILED, PLACE = "output_webhook_a_failed", "output/webhook/a"
HOSTILE = "<!channel> @all [x](y) a&b\n\x1b[2J"


def hook(receiver, *keys, name="a"):
    return "\n".join([f"[outputs.webhook.{name}]", f'url = "{receiver.url}"', *keys, ""])


async def sent_as(form, text, folder, receiver):
    async with running(folder, hook(receiver, f'format = "{form}"')) as plant:
        plant.tell(text, who="Zoë")
        await plant.done_with_all(PLACE)
    (body,) = receiver.taken
    return body


async def test_json_carries_the_event_as_it_is(tmp_path, receiver):
    body = await sent_as("json", HOSTILE, tmp_path, receiver)
    assert (body["agent"], body["kind"], body["unit"]) == ("box", "alarm.raised", "mixer")
    assert (body["message"], body["who"]) == (HOSTILE, "Zoë")


async def test_text_is_one_line_that_keeps_its_id_however_long(tmp_path, receiver):
    body = await sent_as("text", HOSTILE + "x" * 9000, tmp_path, receiver)
    assert body.startswith("mixer: ALARM <!channel>")
    assert body.endswith(f"event {receiver.requests[0].headers['Offnorm-Event-Id']}]")
    assert body.isprintable() and len(body) == 1000 and "(by Zoë)" in body


async def test_slack_is_given_no_mention_or_markup(tmp_path, receiver):
    body = await sent_as("slack", HOSTILE, tmp_path, receiver)
    assert "&lt;!channel&gt;" in body["text"] and "a&amp;b" in body["text"]
    assert "@all" not in body["text"] and body["mrkdwn"] is False


async def test_teams_is_given_a_run_of_plain_text(tmp_path, receiver):
    body = await sent_as("teams", HOSTILE, tmp_path, receiver)
    (run,) = body["attachments"][0]["content"]["body"][0]["inlines"]
    assert run["type"] == "TextRun" and "[x](y)" in run["text"]


async def test_pagerduty_opens_and_closes_one_alert_for_each_matter(tmp_path, receiver):
    (tmp_path / "key").write_text("R0UT1NG\n")
    outputs = hook(receiver, 'format = "pagerduty"', 'token_file = "key"')
    async with running(tmp_path, outputs) as plant:
        for kind in ("raised", "comment", "acknowledged", "worsened", "cleared", "test"):
            plant.tell("x" * 2000, kind=f"alarm.{kind}")
        for kind in ("health.raised", "health.cleared"):
            plant.tell("frozen", kind=kind, data={"problem": "frozen"})
        await plant.done_with_all(PLACE)
    keys = list(dict.fromkeys(body["dedup_key"] for body in receiver.taken))
    actions = [[b["event_action"] for b in receiver.taken if b["dedup_key"] == k] for k in keys]
    assert actions == [
        ["trigger", "acknowledge", "resolve", "trigger", "resolve"],
        ["trigger"],
        ["trigger", "resolve"],
    ]
    assert {body["routing_key"] for body in receiver.taken} == {"R0UT1NG"}
    assert len(receiver.taken[0]["payload"]["summary"]) <= 1024


@pytest.mark.parametrize(
    ("events", "actions"), [("", []), ('events = ["change"]', ["trigger", "trigger", "resolve"])]
)
async def test_changes_page_only_if_asked_to_and_then_share_one_alert(
    tmp_path, receiver, events, actions
):
    (tmp_path / "key").write_text("R0UT1NG\n")
    outputs = hook(receiver, 'format = "pagerduty"', 'token_file = "key"', events)
    async with running(tmp_path, outputs) as plant:
        for kind in ("began", "joined", "ended"):
            plant.tell("level", kind=f"change.{kind}")
        await plant.done_with_all(PLACE)
    assert [body["event_action"] for body in receiver.taken] == actions
    assert len({body["dedup_key"] for body in receiver.taken}) <= 1
    assert all(body["payload"]["severity"] == "info" for body in receiver.taken[:2])


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ("", ["alarm.raised", "health.raised", "alarm.test"]),
        ('events = ["health"]', ["health.raised", "alarm.test"]),
        ('events = ["other"]', ["alarm.silenced", "model.promoted", "alarm.test"]),
    ],
)
async def test_a_shelved_alarm_pages_nobody_and_a_test_always_goes(
    tmp_path, receiver, events, expected
):
    async with running(tmp_path, hook(receiver, events)) as plant:
        for kind in [
            "alarm.raised",
            "alarm.silenced",
            "health.raised",
            "model.promoted",
            "alarm.test",
        ]:
            plant.tell(kind, kind=kind)
        await plant.done_with_all(PLACE)
    assert receiver.messages == expected


async def test_the_heartbeat_says_when_a_unit_is_blind(tmp_path, receiver):
    async with running(tmp_path, hook(receiver, 'heartbeat = "100ms"')) as plant:
        await eventually(lambda: receiver.taken)
        beat = receiver.taken[0]
        assert (beat["kind"], beat["ok"], beat["units"]["mixer"]["index"]) == (
            "heartbeat",
            True,
            0.5,
        )
        plant.units = [unit("no_data", detail="link down")]
        await eventually(lambda: receiver.taken[-1]["reasons"] == ["mixer: link down"])
        assert receiver.taken[-1]["ok"] is False


@pytest.mark.parametrize(
    "blind", [unit("no_data"), unit("not_scored", problems=[Problem("unit_failed", "")])]
)
async def test_a_ping_is_sent_only_while_the_plant_is_watched(tmp_path, receiver, blind):
    with Receiver() as clock:
        beat = 'heartbeat = "100ms"'
        outputs = hook(receiver, 'format = "ping"', beat) + hook(clock, beat, name="clock")
        async with running(tmp_path, outputs) as plant:
            plant.units = [unit(), blind]
            plant.tell("events are not pings")
            await eventually(lambda: len(clock.taken) > 3)
            assert not receiver.requests
            plant.units = [unit("alarm"), unit("idle"), unit("learning", detail="no model")]
            await eventually(lambda: receiver.taken)
    assert receiver.taken[0] == (
        "box: heartbeat; units: 1 alarm, 1 idle, 1 learning; NOT ALL IS WATCHED: mixer: no model"
    )


async def test_a_stuck_agent_sends_no_heartbeat(tmp_path, receiver):
    async with running(tmp_path, hook(receiver, 'heartbeat = "100ms"')) as plant:
        asked = []
        plant.turning = lambda: asked.append(None)
        await eventually(lambda: len(asked) > 2)
    assert not receiver.requests


async def test_pings_stop_while_alarms_cannot_be_delivered_and_recover_together(tmp_path, receiver):
    ping = 'format = "ping"', 'heartbeat = "100ms"'
    pings = hook(receiver, *ping) + hook(receiver, *ping, name="b")
    receiver.answer = lambda body: 503
    async with running(tmp_path, pings) as plant:
        await plant.problem(FAILED)
        await plant.problem("output_webhook_b_failed")
        receiver.answer = lambda body: 200 if isinstance(body, str) else 503
        await plant.well()
        await plant.load(pings + hook(receiver, name="pager"))
        plant.tell("alarm")
        await plant.problem("output_webhook_pager_failed")
        for _ in range(2):  # the first round lets a ping that was under way arrive
            taken, seen = len(receiver.taken), len(receiver.requests)
            await eventually(lambda seen=seen: len(receiver.requests) > seen + 10)
        assert len(receiver.taken) == taken


async def test_secrets_come_from_files_as_editors_save_them_and_are_never_logged(
    tmp_path, receiver, caplog, monkeypatch
):
    caplog.set_level(logging.INFO)
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    outputs = '[outputs.webhook.a]\nurl_file = "credential:url"\ntoken_file = "token"\n'
    (tmp_path / "token").write_text("t0k3n\r\n")
    async with running(tmp_path, outputs) as plant:
        said = [await plant.problem(FAILED, "No such file")]  # before there is anything to send
        plant.tell("alarm")
        (tmp_path / "url").write_text(f"htp://127.0.0.1{SECRET_PATH}")
        said.append(await plant.problem(FAILED, "not an address"))
        (tmp_path / "url").write_text(f"{receiver.url} \r\n", encoding="utf-8-sig")
        await plant.done_with_all(PLACE)
        await plant.well()
    assert receiver.requests[0].headers["Authorization"] == "Bearer t0k3n"
    assert not any(secret in f"{said}{caplog.text}" for secret in ("s3cr3t", "t0k3n"))


async def test_tls_checks_the_authority_and_the_name(tmp_path):
    for name, address, trouble in (("other", "192.0.2.1", "mismatch"), ("ours", "127.0.0.1", "")):
        with Receiver(tls=self_signed(tmp_path, name, address)) as receiver:
            async with running(tmp_path, hook(receiver)) as plant:
                plant.tell(name)
                await plant.problem(FAILED, "its certificate is not trusted (self")
                await plant.load(hook(receiver, f'ca_file = "{name}.pem"'))
                await (plant.problem(FAILED, trouble) if trouble else plant.done_with_all(PLACE))
        assert receiver.messages == ([] if trouble else ["other", "ours"])


async def test_a_receiver_that_never_answers_is_a_problem(tmp_path, monkeypatch):
    monkeypatch.setattr("offnorm.agent.outputs.webhook.PATIENCE_S", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as mute:
        outputs = f'[outputs.webhook.a]\nurl = "http://127.0.0.1:{mute.getsockname()[1]}"'
        async with running(tmp_path, outputs) as plant:
            plant.tell("alarm")
            await plant.problem(FAILED, "no answer")
