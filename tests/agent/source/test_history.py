import asyncio
import itertools

import numpy as np
import pytest
from asyncua.ua import StatusCodes

from offnorm.agent.pipeline.samples import Samples
from offnorm.agent.source import history
from offnorm.agent.source.counters import Counters
from offnorm.agent.source.feed import Gap
from offnorm.agent.source.outlet import Outlet
from offnorm.agent.times import DAY, SECOND
from offnorm.models.rows import Rows
from tests.support.collecting import assert_exact
from tests.support.mock_server import PERIOD, URI, data_value, mock_server, node
from tests.support.proxy import proxy


async def past(got, span=DAY):
    return [block.rows async for block in got.collector.read_history("unit", span)]


@pytest.mark.parametrize("paging", ["tokens", "one token", "no tokens"])
async def test_after_our_restart_history_comes_first_and_nothing_twice(watch, monkeypatch, paging):
    monkeypatch.setattr(history, "_PAGE", 40)
    async with mock_server(keeps_history=True, past=300, paging=paging) as server:
        stored = server.started + 10 * PERIOD
        async with watch(server, resume_after={"unit": stored}) as got:
            await got.more()
    assert got.rows().times[0] == stored + PERIOD
    assert got.collector.counters.filled >= 290
    assert_exact(got.rows(), PERIOD)


async def test_a_lost_session_is_filled_in(watch):
    async with (
        mock_server(keeps_history=True) as server,
        proxy(server.port) as link,
        watch(link) as got,
    ):
        link.cut()
        server.restart()
        await asyncio.sleep(0.3)
        link.restore()
        await got.more(10)
    assert got.collector.counters.filled
    assert_exact(got.rows(), PERIOD)


async def test_a_queue_that_overflowed_during_a_cut_is_filled_in(watch, monkeypatch):
    monkeypatch.setattr("offnorm.agent.source.feed.JITTER", 100_000)
    settings = {"keeps_history": True, "queue_size": 5}
    async with mock_server(**settings) as server, proxy(server.port) as link, watch(link) as got:
        link.stall()
        await asyncio.sleep(1)
        link.restore()
        await got.more(25)
    assert got.collector.counters.overflows
    assert got.collector.counters.filled
    assert_exact(got.rows(), PERIOD)


async def test_a_batch_that_starts_between_history_and_live_samples_is_seen_to_start():
    def sample(slot, label):
        rows = Rows(("a",), np.ones((1, 1)), np.array([slot]), {"batch": np.array([label], object)})
        return Samples(rows, np.zeros((1, 1), np.uint8), {"batch": np.array([False])})

    async def read(unit, start, end):
        yield sample(1, "A")

    got = []
    outlet = Outlet({"unit": 1}, {"unit": 0}, DAY, lambda _, block: got.append(block), Counters())
    for event in (Gap(2), sample(2, "B"), sample(3, "B")):
        outlet.put("unit", event)
    filling = asyncio.create_task(outlet.fill(read))
    while not outlet.caught_up:
        await asyncio.sleep(0)
    filling.cancel()
    assert [block.changed["batch"][0] for block in got] == [False, True, False]


async def test_the_fill_is_bounded(watch):
    async with (
        mock_server(keeps_history=True, past=200) as server,
        watch(server, resume_after={"unit": server.started}, backfill="1s") as got,
    ):
        assert got.collector.counters.filled == SECOND // PERIOD


@pytest.mark.parametrize(("silent", "restarted"), [(30, False), (4, True)])
async def test_time_that_nobody_recorded_stays_a_gap(watch, silent, restarted):
    async with mock_server(keeps_history=True, past=100) as server:
        first = server.started
        for name in "ab":
            del server.history[URI, name][20 : 20 + silent]
        if restarted:
            server.started += (20 + silent) * PERIOD
        async with watch(server) as got:
            rows = Rows.join(await past(got))
    assert rows.times[0] == first
    assert rows.times[20] - rows.times[19] == (silent + 1) * PERIOD
    assert_exact(Rows.join([rows, got.rows()]), PERIOD, gaps=1)


async def test_constant_tags_and_batch_changes_are_in_the_history_too(watch):
    async with mock_server(keeps_history=True, past=100) as server:
        server.set("setpoint", data_value(5.0, server.started - DAY))
        server.set("batch", data_value("A", server.started - DAY))
        server.set("batch", data_value("B", server.started + 50 * PERIOD))
        options = {"resume_after": {"unit": server.started}}
        async with watch(server, ["setpoint", "a"], {"batch_tag": node("batch")}, **options) as got:
            changed = np.concatenate([block.changed["batch"] for block in got.blocks["unit"]])
    assert (got.rows().values[:, 0] == 5).all()
    assert np.flatnonzero(changed).tolist() == [49]
    assert got.rows().controls["batch"][48:50].tolist() == ["A", "B"]


async def test_history_leaves_out_a_stopped_heartbeat(watch):
    async with mock_server(keeps_history=True, past=100) as server:
        del server.history[URI, "b"][20:60]
        async with watch(server, "a", heartbeat=node("b"), heartbeat_timeout="100ms") as got:
            rows = Rows.join(await past(got))
    slots = ((rows.times - server.started) // PERIOD).tolist()
    assert slots[:22] == [*range(1, 22), 60]


async def test_history_filed_by_a_wrong_clock_is_left_out(watch):
    async with mock_server(keeps_history=True, past=50, ticking="a") as server:
        for ahead in range(-50, 50):
            server.set("x", data_value(float(ahead), server.now() + ahead * SECOND))
        options = {"resume_after": {"unit": server.started}}
        async with watch(server, "ax", **options) as got:
            filled = got.rows()[: got.collector.counters.filled]
        async with watch(server, "x", **options) as got:
            assert "NTP" in (await got.problem("history_failed")).message
    assert len(filled) >= 49
    assert (filled.values[:, 0] == filled.times // PERIOD).all()
    assert np.isnan(filled.values[:, 1]).all()
    assert (got.rows().values == 49).all()


async def beat_slowly(server):
    for beat in itertools.count(2):
        await asyncio.sleep(0.4)
        server.set("beat", beat)


async def test_samples_before_the_first_heartbeat_are_filled_in(watch):
    async with mock_server(keeps_history=True, past=20) as server:
        for beat in (0, 1):
            server.set("beat", data_value(beat, server.started + beat))
        options = {"heartbeat": node("beat"), "heartbeat_timeout": "1h"}
        beating = asyncio.create_task(beat_slowly(server))
        async with watch(server, resume_after={"unit": server.started}, **options) as got:
            beating.cancel()
    assert got.rows().times[0] == server.started + PERIOD
    assert_exact(got.rows(), PERIOD)


async def test_a_server_without_history_ends_quietly(watch):
    async with (
        mock_server() as server,
        watch(server, resume_after={"unit": server.started - DAY}) as got,
    ):
        assert await past(got) == []
        assert got.kinds() == []


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"paging": "empty for ever"}, "nothing new"),
        ({"refusals": {"HistoryRead": StatusCodes.BadInternalError}}, "BadInternalError"),
    ],
)
async def test_broken_history_is_said_and_live_samples_go_on(watch, settings, reason):
    async with (
        mock_server(keeps_history=True, past=50, **settings) as server,
        watch(server, resume_after={"unit": server.started}) as got,
    ):
        assert reason in (await got.problem("history_failed")).message
    assert_exact(got.rows(), PERIOD)


async def test_history_goes_on_across_a_cut(watch):
    async with mock_server(keeps_history=True, past=400) as server, watch(server) as got:
        blocks = []
        async for block in got.collector.read_history("unit", 19 * SECOND):
            if not blocks:
                server.hang_up()
            blocks.append(block.rows)
    assert got.collector.counters.reconnects == 1
    assert_exact(Rows.join([*blocks, got.rows()]), PERIOD)
