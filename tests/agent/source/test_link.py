"""Connections, sessions and subscriptions that fail."""

import asyncio

import numpy as np
import pytest
from asyncua import ua
from asyncua.ua import StatusCodes

from offnorm.agent.source import publishing
from offnorm.agent.times import DAY, SECOND
from tests.support.collecting import assert_exact, collecting, unit
from tests.support.mock_server import PERIOD, URI, mock_server, node
from tests.support.proxy import proxy


async def test_a_server_that_is_down_at_the_start_is_one_problem_until_it_is_up(tmp_path):
    async with mock_server() as server, proxy(server.port) as link:
        link.cut()
        async with collecting(link.url, unit({"a": node("a")}), tmp_path, wait="10ms") as got:
            assert link.url in (await got.problem("link_down")).message
            assert got.kinds() == ["link_down"]
            assert not got.collector.delivering
            link.restore()
            await got.more()
            assert got.kinds() == []
    assert_exact(got.rows(), PERIOD)


async def test_a_restart_without_history_leaves_a_gap_and_no_held_value(watch):
    async with mock_server() as server, proxy(server.port) as link, watch(link) as got:
        link.cut()
        server.restart()
        await got.problem("link_down")
        await asyncio.sleep(0.2)
        link.restore()
        await got.more()
    assert_exact(got.rows(), PERIOD, gaps=1)
    assert got.collector.counters.reconnects == 1


async def test_a_cut_resumes_the_one_session_and_republishes_what_was_lost(watch):
    async with mock_server(most_sessions=1) as server, proxy(server.port) as link:
        async with watch(link) as got:
            link.swallow()
            await got.until(lambda: link.swallowed and not any(server.sessions.values()))
            link.restore()
            await got.more(10)
        assert server.requests.count("CreateSession") == 1
        assert not server.sessions
    assert got.collector.counters.republished
    assert_exact(got.rows(), PERIOD)


async def test_a_session_that_is_anothers_after_a_restart_is_not_read_from(watch):
    async with mock_server() as server, watch(server) as got:
        server.started += SECOND
        (theirs,) = server.subscriptions.values()
        server.hang_up()
        for item in theirs.items.values():
            item.key = (URI, "other")
        server.set("other", -2.0)
        await got.until(lambda: got.collector.counters.reconnects)
        await got.more()
        assert len(server.sessions) == 2
    assert_exact(got.rows(), PERIOD, gaps=None)


async def test_a_stall_is_blindness_and_loses_nothing(watch, monkeypatch):
    async with mock_server() as server, proxy(server.port) as link, watch(link) as got:
        with monkeypatch.context() as patch:
            patch.setattr(publishing, "GRACE", 0.2)
            await got.more()
            link.stall()
            await got.problem("link_down")
        assert not got.collector.delivering
        link.restore()
        await got.more(10)
    assert_exact(got.rows(), PERIOD)


@pytest.mark.parametrize(("republishes", "gaps"), [(True, 0), (False, 1)])
async def test_a_skipped_message_is_fetched_or_becomes_a_gap(watch, republishes, gaps):
    async with mock_server(republishes=republishes) as server, watch(server) as got:
        server.lose = 3
        await got.until(lambda: not server.lose)
        await got.more(5)
    assert_exact(got.rows(), PERIOD, gaps=gaps)


async def test_sequence_numbers_wrap_round(watch):
    async with mock_server() as server, watch(server) as got:
        (ours,) = got.collector._link.items.subscriptions.values()
        (theirs,) = server.subscriptions.values()
        await got.until(lambda: ours.expected == theirs.sequence)
        ours.expected = theirs.sequence = 2**32 - 2
        server.lose = 3
        await got.until(lambda: 5 < theirs.sequence < 1000)
    assert got.collector.counters.reconnects == 0
    assert_exact(got.rows(), PERIOD)


async def test_messages_that_are_numbered_afresh_are_not_taken_for_doubles(watch):
    async with mock_server() as server, watch(server) as got:
        (ours,) = got.collector._link.items.subscriptions.values()
        ours.expected += 10**6
        await got.until(lambda: got.collector.counters.reconnects)
        await got.more()
    assert_exact(got.rows(), PERIOD, gaps=None)


@pytest.mark.parametrize("dropped", [1, 2])
async def test_a_subscription_that_is_silently_dropped_is_made_again(watch, monkeypatch, dropped):
    monkeypatch.setattr(publishing, "GRACE", 0.2)
    async with mock_server(per_subscription=1) as server, watch(server) as got:
        for _ in range(dropped):
            server.subscriptions.popitem()
        await got.problem("link_down")
        await got.more()
        assert len(server.sessions) == 1
    assert_exact(got.rows(), PERIOD, gaps=None)


@pytest.mark.parametrize(
    "status", ["BadNoSubscription", "BadSessionIdInvalid", "BadInternalError", "BadTimeout"]
)
async def test_data_flows_again_after_any_refusal_to_publish(watch, monkeypatch, status):
    monkeypatch.setattr(publishing, "GRACE", 0.1)
    async with mock_server() as server, watch(server) as got:
        server.refusals["Publish"] = getattr(StatusCodes, status)
        await got.problem("link_down")
        server.refusals.clear()
        await got.more()
    assert_exact(got.rows(), PERIOD, gaps=None)


async def test_a_fault_of_our_own_starts_afresh(watch, monkeypatch, caplog):
    async with mock_server() as server, watch(server) as got:
        with monkeypatch.context() as patch:
            patch.setattr(publishing, "decode_message", lambda reader: 1 / 0)
            await got.problem("link_down")
        await got.more()
    assert "ZeroDivisionError" in caplog.text


async def test_a_backlog_sent_piece_by_piece_closes_no_sample_early(watch):
    async with mock_server() as server, proxy(server.port) as link, watch(link) as got:
        server.per_message = 3
        link.stall()
        await asyncio.sleep(0.6)
        link.restore()
        await got.more(20)
    assert got.collector.counters.late == 0
    assert_exact(got.rows(), PERIOD)


async def test_a_server_that_takes_one_publish_request(watch):
    async with mock_server(most_requests=1) as server, watch(server) as got:
        await got.more(5)
    assert_exact(got.rows(), PERIOD)


@pytest.mark.parametrize(("timeout", "interval"), [(1000, 250), (0, 500)])
async def test_keep_alives_fit_the_session_and_hold_a_constant_tag(watch, timeout, interval):
    async with mock_server(session_timeout=timeout, ticking=[]) as server:
        server.set("a", 7.0)
        async with watch(server, "a") as got:
            asked = server.asked
            assert asked.RequestedPublishingInterval * asked.RequestedMaxKeepAliveCount == interval
    assert (got.rows().values == 7).all()


async def test_renewals_survive_a_clock_that_is_hours_behind(watch):
    settings = {"offset": -3 * 3600 * SECOND, "channel_lifetime": 1000}
    async with mock_server(**settings) as server, watch(server) as got:
        problem = await got.problem("clock_offset")
        assert "3 h 0 min behind" in problem.message
        await got.until(lambda: server.renewals >= 2)
        await got.more()
    assert got.collector.counters.reconnects == 0
    assert_exact(got.rows(), PERIOD)


async def test_samples_go_on_when_the_clock_steps_either_way(watch):
    async with mock_server() as server, watch(server) as got:
        for jumps, step in enumerate([400 * DAY, -800 * DAY], 1):
            server.step_clock(step)
            await got.until(lambda: abs(got.rows().times[-1] - server.now()) < DAY)
            await got.more()
            assert got.collector.counters.clock_jumps == jumps
    rows = got.rows()
    assert (rows.values == (rows.times // PERIOD)[:, None]).all()
    assert np.count_nonzero(np.diff(rows.times) != PERIOD) == 2


@pytest.mark.parametrize("ahead", [SECOND // 4, 400 * DAY])
async def test_stored_samples_from_the_future_are_waited_out_only_briefly(watch, ahead):
    async with mock_server() as server:
        stored = server.now() + ahead
        async with watch(server, resume_after={"unit": stored}) as got:
            assert (got.rows().times[0] > stored) == (ahead < DAY)


async def test_one_units_failure_stops_no_other(tmp_path, caplog):
    units = {name: unit({"a": node("a")}) for name in ("broken", "unit")}
    async with mock_server() as server, collecting(server.url, units, tmp_path, wait="1ms") as got:
        got.blocks["broken"] = None
        await got.more(5)
    assert caplog.text.count("could not take its samples") == 1


async def test_only_reading_services_are_ever_sent(watch):
    async with mock_server(keeps_history=True, past=20) as server, watch(server) as got:
        assert [block async for block in got.collector.read_history("unit", SECOND)]
        server.lose = 1
        server.remove("a")
        await got.until(lambda: {"Republish", "DeleteMonitoredItems"} <= set(server.requests))
        for request in (ua.WriteRequest(), ua.CallRequest(), ua.HistoryUpdateRequest()):
            with pytest.raises(AssertionError, match="only ever reads"):
                await got.collector._link.session.request(request)
    assert set(server.requests) - {"CloseSecureChannel"} == {
        *("OpenSecureChannel", "GetEndpoints", "CreateSession", "ActivateSession", "CloseSession"),
        *("Read", "HistoryRead", "TranslateBrowsePathsToNodeIds", "Publish", "Republish"),
        *("CreateSubscription", "CreateMonitoredItems", "DeleteMonitoredItems"),
    }
