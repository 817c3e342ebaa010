import asyncio
import math
from itertools import pairwise

import numpy as np
import pytest

from offnorm.sim.errors import SimError
from offnorm.sim.events import Event
from offnorm.sim.feeds import RecordingFeed
from offnorm.sim.plant import MINUTE, Tag
from offnorm.sim.player import Player
from offnorm.sim.recording import Recording
from offnorm.sim.server import archive
from offnorm.sim.server.archive import to_datetime
from tests.support.listener import Listener, connect, listening

START = 1_767_225_600_000_000


def feed_of(minutes, values=None, batches=None, period=None):
    times = START + (np.array(minutes) * MINUTE).astype(np.int64)
    if values is None:
        values = np.random.default_rng(0).normal(size=(len(times), 2))
    labels = {"batch": batches} if batches else {}
    recording = Recording((Tag("a"), Tag("b")), times, np.array(values, float), labels)
    return RecordingFeed("file", recording, "batch" if batches else None, period), recording


def frames_of(feed):
    frames = []
    while feed.due is not None:
        frames.append(feed.take())
    return frames


async def test_every_row_reaches_a_slow_client_at_top_speed(monkeypatch):
    monkeypatch.setattr(archive, "KEPT_VALUES", 0)  # so the archive fills, and forgets, many times
    values = np.random.default_rng(1).normal(size=(3000, 2))
    values[5:8, 0], values[:, 1] = np.nan, 7.0
    feed, recording = feed_of(range(3000), values, [str(row // 1000) for row in range(3000)])
    player = Player(feed, math.inf, hold=True)
    async with player.serving(0) as url:
        await asyncio.sleep(0.1)
        assert player.archive.now == START - 1
        # The publishing interval is an hour, and the queue holds one value.
        async with listening(url, ["a", "b", "batch"], interval=3_600_000) as client:
            client.delay = 0.005
            await client.passes(recording.times[-1] + 3 * MINUTE)

    assert client.clock[0] == START - 1
    assert 0 <= np.diff(client.clock).min() <= np.diff(client.clock).max() <= 100 * MINUTE + 2
    assert not client.broken_promises
    end = START + 3000 * MINUTE
    good = [(stamp, value) for stamp, value, status in client.changes["a"] if status == "Good"]
    sent = ~np.isnan(values[:, 0])
    assert good[0] == (START - 1, values[0, 0])
    assert good[1:] == list(zip(recording.times[sent], values[sent, 0], strict=True))[1:]
    assert (START + 5 * MINUTE, None, "Bad") in client.changes["a"]
    assert client.changes["b"] == [(START - 1, 7.0, "Good"), (end, None, "BadOutOfService")]
    second, third = START + 1000 * MINUTE, START + 2000 * MINUTE
    assert [change[:2] for change in client.changes["batch"]] == [
        (START - 1, ""), (START, "0"), (second - 1, ""), (second, "1"),
        (third - 1, ""), (third, "2"), (end, ""),
    ]  # fmt: skip


async def test_rows_much_closer_than_the_period_all_arrive():
    """As when tags are read in turn, or the times are cut to the minute."""
    feed, recording = feed_of([*np.arange(1000) / 50, *[20] * 1000], period=MINUTE)
    player = Player(feed, math.inf, hold=True)
    async with player.serving(0) as url, listening(url, ["a"], interval=3_600_000) as client:
        await client.passes(START + 21 * MINUTE)

    assert [value for _, value, _ in client.changes["a"]] == [*recording.values[:, 0], None]


async def test_a_client_that_stops_publishing_is_left_behind_and_told_so(monkeypatch):
    monkeypatch.setattr("offnorm.sim.server.subscriptions.STALL_SECONDS", 0.1)
    feed, recording = feed_of(range(1000))
    player = Player(feed, 1e9, hold=True)
    async with player.serving(0) as url, connect(url) as client:
        messages, resumed = [], asyncio.Event()

        async def take(result):
            messages.append(result.NotificationMessage)
            if messages[-1].PublishTime > to_datetime(START):
                await resumed.wait()

        stalled = Listener(client, ["a"])
        stalled.take = take
        await stalled.subscribe(interval=3_600_000)
        await stalled.until(player.finished.is_set)
        resumed.set()
        await stalled.until(lambda: messages[-1].PublishTime > to_datetime(recording.times[-1]))

    sent = [i.Value for m in messages for n in m.NotificationData for i in n.MonitoredItems]
    assert 0x480 in [value.StatusCode.value for value in sent]  # the overflow bits
    assert [value.Value.Value for value in sent[-300:-1]] == list(recording.values[-299:, 0])


async def test_the_clock_leaps_a_long_gap_and_goes_on_after_the_end():
    feed, recording = feed_of([0, 1, 2, 5, 6, 100_000, 100_001])
    player = Player(feed, 60_000, hold=True)
    async with player.serving(0) as url, listening(url, ["a"], most_per_message=1) as client:
        await player.finished.wait()
        await client.passes(player.archive.now + 1)

    assert not client.broken_promises
    leaps = [pair for pair in pairwise(client.clock) if pair[1] - pair[0] > 100 * MINUTE]
    assert leaps == [(START + 7 * MINUTE - 1, START + 100_000 * MINUTE - 1)]
    assert [client.at("a", time) for time in recording.times] == list(recording.values[:, 0])
    assert client.at("a", START + 4 * MINUTE) == recording.values[2, 0]
    assert client.at("a", START + 7 * MINUTE) == "BadNoData"
    assert client.clock[-1] < recording.times[-1] + 10 * MINUTE


async def test_an_outage_keeps_the_session_and_a_restart_does_not(monkeypatch):
    monkeypatch.setattr("offnorm.sim.player._NOTICE_SECONDS", 0)
    events = [Event("outage", 10 * MINUTE, 5 * MINUTE), Event("restart", 30 * MINUTE, MINUTE)]
    feed, recording = feed_of(range(50))
    player = Player(feed, math.inf, hold=True, events=events)
    async with player.serving(0) as url:
        subscriptions = player.server.subscriptions.subscriptions
        async with listening(url, ["a"]) as first:
            await first.until(lambda: player.archive.now >= START + 15 * MINUTE - 1)
            assert list(subscriptions) == [first.id]
        async with listening(url, ["a"]) as second:
            await second.until(lambda: player.archive.now >= START + 31 * MINUTE - 1)
            assert not subscriptions
        async with listening(url, ["a"]) as third:
            await third.passes(START + 50 * MINUTE)

    assert first.clock[-1] == START + 10 * MINUTE - 1
    assert (second.clock[0], second.clock[-1]) == (START + 15 * MINUTE - 1, START + 30 * MINUTE - 1)
    assert third.at("a", START + 31 * MINUTE) == recording.values[31, 0]


def test_a_hole_in_a_batch_does_not_end_it_but_a_pause_between_batches_is_idle():
    feed, _ = feed_of([0, 1, 2, 50, 51, 54, 55], batches=list("1111122"))
    seen = [((f.time - START) / MINUTE, f.labels.get("batch"), f.leap) for f in frames_of(feed)]
    assert seen[3] == (3, None, True)
    assert seen[6] == (52, "", False)
    assert len(seen) == 7 + 3


def test_a_last_row_off_the_grid_is_still_there_at_the_next_grid_point():
    feed, _ = feed_of([0.25, 1.25, 2.25])
    assert frames_of(feed)[-1].time > START + 3 * MINUTE


@pytest.mark.parametrize(
    ("minutes", "complaint"), [([0, 2, 1], "goes back at data row 3"), ([0], "at least two rows")]
)
def test_a_file_that_cannot_be_played_is_refused(minutes, complaint):
    with pytest.raises(SimError, match=complaint):
        feed_of(minutes)


def test_a_recording_has_no_process_faults():
    with pytest.raises(SimError, match="is a recording"):
        Player(feed_of([0, 1])[0], 1, hold=True, events=[Event("fault", number=1)])
