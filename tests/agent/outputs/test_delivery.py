"""Delivery through outages, restarts and refusals, shown with a webhook."""

import sqlite3
from contextlib import closing

import pytest

from offnorm.agent.store.queries import list_events
from tests.support.outputs import eventually, free_port, running
from tests.support.receivers import SECRET_PATH, Receiver

FAILED, PLACE = "output_webhook_a_failed", "output/webhook/a"


def hook(url, name="a"):
    return f'[outputs.webhook.{name}]\nurl = "{url}"\nheartbeat = "never"\n'


async def given_up(plant):
    await plant.store.flush()
    return await plant.store.read(lambda connection: list_events(connection, kind="output."))


async def test_events_wait_through_an_outage_and_a_restart(tmp_path):
    port, told = free_port(), [f"alarm {n}" for n in range(120)]
    outputs = hook(f"http://127.0.0.1:{port}{SECRET_PATH}")
    async with running(tmp_path, outputs) as plant:
        plant.tell(*told[:110])
        assert "connection refused" in await plant.problem(FAILED)
    async with running(tmp_path, outputs) as plant:
        plant.tell(*told[110:])
        await plant.problem(FAILED)
        with Receiver(port) as receiver:
            await plant.done_with_all(PLACE)
            await plant.well()
    assert receiver.messages == told
    ids = [body["id"] for body in receiver.taken]
    assert ids == sorted(set(ids))
    assert [int(request.headers["Offnorm-Event-Id"]) for request in receiver.requests] == ids


async def test_a_restart_repeats_nothing_that_had_arrived(tmp_path, receiver):
    for message in ("first", "second"):
        async with running(tmp_path, hook(receiver.url)) as plant:
            plant.tell(message)
            await plant.done_with_all(PLACE)
    assert receiver.messages == ["first", "second"]


async def test_an_output_that_is_new_or_comes_back_starts_from_now(tmp_path, receiver):
    async with running(tmp_path, "") as plant:
        for outputs in ("", hook(receiver.url), "", hook(receiver.url)):
            await plant.load(outputs)
            plant.tell("configured" if outputs else "not configured")
            await (plant.done_with_all(PLACE) if outputs else plant.store.flush())
    assert receiver.messages == ["configured", "configured"]


async def test_events_wait_for_an_output_that_cannot_start(tmp_path, receiver):
    async with running(tmp_path, hook(receiver.url) + 'ca_file = "absent.pem"') as plant:
        plant.tell("waited")
        assert "absent.pem: No such file" in await plant.problem(FAILED)
        await plant.load(hook(receiver.url))
        await plant.done_with_all(PLACE)
    assert receiver.messages == ["waited"]


async def test_an_alarm_goes_out_while_the_database_is_locked(tmp_path, receiver):
    async with running(tmp_path, hook(receiver.url)) as plant:
        with closing(sqlite3.connect(plant.store.database.path)) as other:
            other.execute("BEGIN IMMEDIATE")
            plant.tell("not stored")
            await eventually(lambda: receiver.messages == ["not stored"])
            assert plant.store.failing()


@pytest.mark.parametrize("code", [302, 400, 401, 429, 500, 503, None])
async def test_a_receiver_that_takes_nothing_loses_nothing(tmp_path, receiver, code):
    receiver.answer = lambda body: code
    async with running(tmp_path, hook(receiver.url)) as plant:
        plant.tell("one")
        plant.tell("two", kind="alarm.cleared")
        await eventually(lambda: len(receiver.requests) > 15)
        assert "s3cr3t" not in await plant.problem(FAILED, str(code or "closed"))
        receiver.answer = lambda body: 200
        await plant.done_with_all(PLACE)
        await plant.well()
        assert not await given_up(plant)
    assert receiver.messages[-2:] == ["one", "two"]


@pytest.mark.parametrize("failures", [1, 4, 11])
async def test_a_short_outage_changes_no_order(tmp_path, receiver, failures):
    receiver.answer = lambda body: 500 if len(receiver.requests) < failures else 200
    async with running(tmp_path, hook(receiver.url)) as plant:
        plant.tell("one", "two", "three")
        await plant.done_with_all(PLACE)
    assert receiver.messages == ["one", "two", "three"]


@pytest.mark.parametrize("code", [413, 500, None])
async def test_an_event_that_is_never_taken_goes_in_short_and_is_reported(tmp_path, receiver, code):
    receiver.answer = lambda body: code if body["message"] == "poison" else 200
    async with running(tmp_path, hook(receiver.url)) as plant:
        plant.tell("before", "poison", "after")
        await eventually(lambda: len(receiver.taken) == 4)
        before, short, after, report = receiver.taken
        assert (before["message"], after["message"]) == ("before", "after")
        assert (short["kind"], short["data"]) == ("alarm.raised", {"abridged": True})
        assert (report["kind"], report["data"]) == ("output.refused", {"event": short["id"]})
        assert str(short["id"]) in await plant.problem("output_webhook_a_refused")


async def test_an_alarm_gets_past_any_number_of_events_of_a_refused_kind(tmp_path, receiver):
    receiver.answer = lambda body: 200 if body["kind"].startswith("alarm.") else 422
    async with running(tmp_path, hook(receiver.url)) as plant:
        plant.tell(*map(str, range(105)), kind="health.raised")
        await plant.problem(FAILED)
        plant.tell("alarm")
        await eventually(lambda: receiver.messages)
        plant.tell("over", kind="alarm.cleared")
        await eventually(lambda: "over" in receiver.messages)
        assert len(await given_up(plant)) == 105
    assert receiver.messages == ["alarm", "over"]


async def test_an_event_that_cannot_be_encoded_blocks_no_other(tmp_path, receiver):
    async with running(tmp_path, hook(receiver.url)) as plant:
        plant.tell("from a clock in the year 30000", time=9 * 10**17)
        plant.tell("after")
        await eventually(lambda: len(receiver.messages) == 2)
    assert receiver.messages[0] == "after" and "it was passed over" in receiver.messages[1]


async def test_a_dead_output_holds_up_no_other_and_is_not_told_of_itself(tmp_path, receiver):
    with Receiver() as dead:
        dead.answer = lambda body: 503
        async with running(tmp_path, hook(dead.url) + hook(receiver.url, "b")) as plant:
            plant.tell("alarm")
            plant.tell("a is down", kind="health.raised", data={"problem": FAILED})
            await plant.done_with_all("output/webhook/b")
            assert receiver.messages == ["alarm", "a is down"]
            dead.answer = lambda body: 200
            await plant.done_with_all(PLACE)
    assert dead.messages == ["alarm"]
