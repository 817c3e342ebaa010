"""Nodes that come and go, limits, and values of every quality."""

import asyncio
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest
from asyncua import ua
from asyncua.ua import StatusCodes

from offnorm.agent.pipeline.samples import Quality
from offnorm.agent.times import DAY, SECOND
from tests.support.collecting import assert_exact, collecting, unit
from tests.support.mock_server import PERIOD, URI, data_value, mock_server, node

GOOD, ABSENT = Quality.GOOD, Quality.ABSENT


async def test_a_missing_node_is_named_and_collected_once_it_appears(watch):
    async with mock_server() as server, watch(server, "ax") as got:
        await got.latest(GOOD, ABSENT)
        assert got.collector.tag_status("unit") == {"x": "BadNodeIdUnknown"}
        server.set("x", 1.0)
        await got.latest(GOOD, GOOD)
        assert got.collector.tag_status("unit") == {}


async def test_a_node_lost_in_a_download_is_missing_until_it_returns(watch):
    async with mock_server() as server:
        server.set("x", 1.0)
        async with watch(server, "ax") as got:
            server.remove("x")
            await got.latest(GOOD, ABSENT)
            server.set("x", 2.0)
            await got.latest(GOOD, GOOD)
    assert got.rows().values[-1, 1] == 2


async def test_an_item_that_falls_silent_is_found_out(watch, monkeypatch):
    monkeypatch.setattr("offnorm.agent.source.items.AUDIT_EVERY", 1)
    async with mock_server() as server:
        server.set("x", 1.0)
        server.set("y", 1.0)
        async with watch(server, "xy") as got:
            server.remove("x", quietly=True)
            server.set("x", 2.0)
            await got.until(lambda: got.rows().values[-1].tolist() == [2, 1])
            assert server.requests.count("DeleteMonitoredItems") == 1


async def test_with_no_node_at_all_it_is_blind(tmp_path):
    config = unit({"x": "nsu=urn:elsewhere;i=2259"})
    async with mock_server() as server, collecting(server.url, config, tmp_path, wait="1ms") as got:
        await got.latest(ABSENT)
        assert not got.collector.delivering
        server.namespaces = [*server.namespaces, "urn:elsewhere"]
        server.set(2259, 1.0, uri="urn:elsewhere")
        await got.latest(GOOD)


@pytest.mark.parametrize("when", ["running", "at a restart", "while we were stopped"])
async def test_reordered_namespaces_never_give_another_tag(tmp_path, when):
    config = unit({"by index": "ns=2;s=a", "by uri": node("a")})
    async with mock_server() as server:
        server.set("a", -1.0, uri="urn:other")
        reordered = [*server.namespaces[:2], "urn:other", URI]
        async with collecting(server.url, config, tmp_path, wait="1ms") as got:
            await got.more()
            if when != "while we were stopped":
                server.namespaces = reordered
                if when == "at a restart":
                    server.restart()
                assert (await got.problem("namespace_moved")).tags == ("unit.by index",)
                await got.more()
        if when == "while we were stopped":
            server.namespaces = reordered
            async with collecting(server.url, config, tmp_path, wait="1ms") as got:
                await got.more()
    assert_exact(got.rows(), PERIOD, gaps=None)


@pytest.mark.parametrize("declared", [True, False])
async def test_calls_are_split_to_the_servers_limit_on_every_session(watch, declared):
    tags = "abcdefg"
    settings = {"per_call": 2, "declares_limits": declared, "ticking": tags}
    async with mock_server(**settings) as server, watch(server, tags) as got:
        server.restart()
        await got.until(lambda: got.collector.counters.reconnects)
        await got.more()
    assert_exact(got.rows(), PERIOD, gaps=None)


@pytest.mark.parametrize("whole", [False, True])
async def test_subscriptions_are_added_and_tags_that_do_not_fit_are_named(watch, whole):
    settings = {"all_or_nothing": whole, "per_subscription": 2, "in_total": 4, "ticking": "abcde"}
    async with mock_server(**settings) as server, watch(server, "abcde") as got:
        await got.latest(GOOD, GOOD, GOOD, GOOD, Quality.BAD)
        assert (await got.problem("items_do_not_fit")).tags == ("unit.e",)
        server.in_total = 5
        await got.latest(*[GOOD] * 5)
        assert len(server.subscriptions) == 3
    rows = got.rows()
    assert_exact(replace(rows, values=rows.values[:, :4]), PERIOD)


async def test_a_slower_revised_rate_is_a_warning_and_lengthens_the_wait(watch):
    async with mock_server(sampling=300) as server, watch(server) as got:
        assert "300ms" in (await got.problem("slow_rate")).message
        assert got.collector.clock - got.rows().times[-1] >= 300_000


async def test_a_server_without_queues_is_as_slow_as_its_messages(watch):
    settings = {"queue_size": 1, "interval": 100, "least_interval": 100}
    async with mock_server(**settings) as server, watch(server) as got:
        assert "100ms" in (await got.problem("slow_rate")).message


def without_times(value):
    return replace(value, SourceTimestamp=None, ServerTimestamp=None)


@pytest.mark.parametrize("settings", [{"queue_size": 1}, {"distort": without_times}])
async def test_messages_are_asked_for_twice_a_period_where_each_tells_one_value(watch, settings):
    async with mock_server(interval=100, least_interval=0, **settings) as server:
        async with watch(server) as got:
            await got.until(lambda: server.interval == PERIOD / 2000)
            await got.until(lambda: not got.kinds())
        assert server.requests.count("ModifySubscription") == 1


@pytest.mark.parametrize("ticking", ["ab", ""])
async def test_a_rate_that_the_server_only_names_is_no_warning(watch, ticking):
    async with mock_server(sampling=100, interval=100, ticking=ticking) as server:
        for name in "ab":
            server.set(name, 0.0)
        async with watch(server) as got:
            if ticking:
                await got.until(lambda: not got.collector._link.items.rates.sampling.any())
            await got.until(lambda: got.kinds() == ([] if ticking else ["slow_rate"]))


async def test_a_last_value_with_an_earlier_stamp_is_not_outranked_for_ever(watch, monkeypatch):
    monkeypatch.setattr("offnorm.agent.source.items.AUDIT_EVERY", 1)
    monkeypatch.setattr(
        "offnorm.agent.pipeline.stamps._STAMP_LAG", 50_000
    )  # less than an audit takes
    async with mock_server() as server:
        server.set("x", 0.0)
        async with watch(server, "x") as got:
            server.set("x", 1.0)
            server.set("x", data_value(2.0, server.now() - SECOND // 100))
            await got.until(lambda: got.rows().values[-1, 0] == 2)


async def test_an_overflow_is_counted_and_its_value_used(watch):
    async with mock_server(queue_size=2, ticking=[]) as server:
        server.set("x", 0.0)
        async with watch(server, "x") as got:
            for value in (1.0, 2.0):
                server.set("x", value)
            server.set("x", data_value(3.0, server.now() + SECOND // 2))
            await got.problem("overflow")
            await got.until(lambda: got.rows().values[-1, 0] == 3)
    assert got.collector.counters.overflows == 1
    assert 2 in got.rows().values


async def test_a_constant_tag_with_an_old_timestamp_is_held(watch):
    async with mock_server() as server:
        server.set("x", data_value(4.5, server.now() - 400 * DAY))
        async with watch(server, "x") as got:
            await got.more()
    assert (got.rows().values == 4.5).all()


async def test_each_kind_of_unusable_value_costs_only_its_own_tag(watch):
    cases = {
        "bad": (0.0, StatusCodes.BadSensorFailure, Quality.BAD, "BadSensorFailure"),
        "unsure": (1.0, StatusCodes.Uncertain, Quality.UNCERTAIN, "Uncertain"),
        "off": (None, StatusCodes.BadOutOfService, Quality.OUT_OF_SERVICE, "BadOutOfService"),
        **{
            name: (value, 0, Quality.NOT_A_NUMBER, "BadTypeMismatch")
            for name, value in [("text", "7"), ("array", [1.0]), ("structure", ua.Range(0, 1))]
        },
        "nan": (np.nan, 0, Quality.NOT_A_NUMBER, "BadTypeMismatch"),
        "infinite": (np.inf, 0, Quality.NOT_A_NUMBER, "BadTypeMismatch"),
    }
    async with mock_server() as server:
        for name, (value, status, *_) in cases.items():
            server.set(name, value, status)
        async with watch(server, [*cases, "a"]) as got:
            await got.latest(*[case[2] for case in cases.values()], GOOD)
            assert np.isnan(got.rows().values[:, :-1]).all()
            assert got.collector.tag_status("unit") == {n: case[3] for n, case in cases.items()}
            for name in cases:
                server.set(name, 1.0, StatusCodes.GoodLocalOverride)
            await got.latest(*[GOOD] * (len(cases) + 1))


async def test_a_state_word_is_one_or_zero_and_any_other_word_is_no_number(watch):
    words = {"pump": "ON", "fan": " stopped ", "valve": ua.LocalizedText("Open"), "lid": "ajar"}
    async with mock_server() as server:
        for name, word in words.items():
            server.set(name, word)
        async with watch(server, words) as got:
            await got.latest(GOOD, GOOD, GOOD, Quality.NOT_A_NUMBER)
            assert got.rows().values[-1, :3].tolist() == [1, 0, 1]
            assert got.collector.tag_status("unit") == {"lid": "BadTypeMismatch"}


YEAR_1601 = datetime(1601, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    "source_time",
    [None, YEAR_1601, datetime(2001, 1, 1, tzinfo=UTC), datetime.max.replace(tzinfo=UTC)],
)
async def test_server_time_stands_in_for_an_unbelievable_source_time(watch, source_time):
    distort = lambda value: replace(value, SourceTimestamp=source_time)  # noqa: E731
    async with mock_server(distort=distort) as server, watch(server) as got:
        await got.more()
    assert_exact(got.rows(), PERIOD)


async def test_with_no_time_at_all_values_take_the_time_that_they_arrived(watch):
    settings = {
        "distort": lambda value: replace(value, SourceTimestamp=None, ServerTimestamp=YEAR_1601),
        "publish_time": lambda now: YEAR_1601,
    }
    async with mock_server(**settings) as server, watch(server) as got:
        await got.more(5)
    rows = got.rows()
    assert rows.values[-1, 0] > rows.values[0, 0]
    assert (np.abs(rows.values[:, 0] * PERIOD - rows.times) < 30 * SECOND).all()


async def test_a_value_after_its_sample_closed_is_counted_and_used_from_then_on(watch):
    async with mock_server() as server:
        server.set("x", data_value(1.0, server.now() - DAY))
        async with watch(server, "x") as got:
            closed = got.count()
            server.set("x", data_value(2.0, int(got.rows().times[-2])))
            await got.until(lambda: got.rows().values[-1, 0] == 2)
    assert got.collector.counters.late == 1
    assert (got.rows().values[:closed] == 1).all()


async def test_control_labels(watch):
    async with mock_server() as server:
        for name, value in [("batch", "B 7  "), ("step", 7.0), ("running", True)]:
            server.set(name, value)
        controls = {f"{role}_tag": node(role) for role in ("batch", "step", "running", "mode")}
        async with watch(server, controls=controls) as got:
            assert got.collector.tag_status("unit") == {"mode_tag": "BadNodeIdUnknown"}
            server.set("batch", 2**60 + 1)
            server.set("step", 8.0, StatusCodes.Bad)
            server.set("running", False)
            await got.until(lambda: got.rows().controls["running"][-1] == "0")
    assert {role: (labels[0], labels[-1]) for role, labels in got.rows().controls.items()} == {
        "batch": ("B 7", str(2**60 + 1)),
        "step": ("7", "?"),
        "mode": ("?", "?"),
        "running": ("1", "0"),
    }


async def test_a_stopped_heartbeat_stops_the_samples(watch):
    options = {"heartbeat": node("b"), "heartbeat_timeout": "100ms"}
    async with mock_server() as server, watch(server, "a", **options) as got:
        server.ticking = ["a"]
        last_beat = server.values[URI, "b"].Value.Value * PERIOD
        await got.problem("heartbeat_stopped")
        await asyncio.sleep(0.1)
        assert not got.collector.delivering
        assert got.rows().times[-1] == last_beat + 100_000
        server.ticking = ["a", "b"]
        await got.more()
        assert got.kinds() == []
    assert_exact(got.rows(), PERIOD, gaps=1)
