"""What a client finds when it browses, reads, writes and calls."""

import asyncio
import time
from datetime import timedelta

import pytest
import pytest_asyncio
from asyncua import ua

from offnorm.sim.errors import SimError
from offnorm.sim.feeds import PlantFeed
from offnorm.sim.penicillin.plant import Fermenter
from offnorm.sim.plant import HOUR
from offnorm.sim.player import Player
from offnorm.sim.server.archive import from_datetime, to_datetime
from offnorm.sim.server.methods import call
from offnorm.sim.settings import Setup
from tests.support.listener import connect, listening

pytestmark = pytest.mark.asyncio(loop_scope="module")

START = 1_767_225_600_000_000
PAST = 1100  # hours, which is more than a page


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def served():
    feed = PlantFeed("penicillin", Fermenter(Setup()), START)
    player = Player(feed, 1, hold=False, history=PAST * HOUR)
    async with player.serving(0) as url, connect(url) as client:
        yield player, client


def tag(client, name):
    return client.get_node(ua.NodeId(name, 2))


def hour(number):
    return to_datetime(START + number * HOUR)


async def history(node, start, end, size=0, bounds=False):
    """The hours of each page."""
    never = ua.get_win_epoch()
    details = ua.ReadRawModifiedDetails(False, start or never, end or never, size, bounds)
    pages, point = [], None
    while True:
        result = await node.history_read(details, point)
        result.StatusCode.check()
        stamps = (from_datetime(value.SourceTimestamp) for value in result.HistoryData.DataValues)
        pages.append([(stamp - START) / HOUR for stamp in stamps])
        if not (point := result.ContinuationPoint):
            return pages


async def test_it_listens_on_loopback_only(served):
    player, _ = served
    sockets = player.server.opcua.bserver._server.sockets
    assert [socket.getsockname()[0] for socket in sockets] == ["127.0.0.1"]


async def test_tags_sit_in_folders_with_unit_range_and_description(served):
    _, client = served
    node = await client.nodes.objects.get_child(["2:penicillin", "2:broth", "2:culture_volume"])
    assert node == tag(client, "culture_volume")
    assert (await node.read_description()).Text == "Broth volume"
    assert (await (await node.get_child("EngineeringUnits")).read_value()).DisplayName.Text == "L"
    assert await (await node.get_child("EURange")).read_value() == ua.Range(0, 150)
    assert 100 < await node.read_value() < 110
    assert await client.read_values([tag(client, "batch"), tag(client, "step")]) == [
        "3",
        "production",
    ]


async def test_tags_are_read_only(served):
    player, client = served
    with pytest.raises(ua.uaerrors.BadNotWritable):
        await tag(client, "ph").write_value(7.0)
    admin = connect(player.server.url)
    admin.set_user("admin")
    with pytest.raises(ua.UaError):
        await admin.connect()


async def test_history_comes_in_pages_and_none_is_lost(served):
    _, client = served
    pages = await history(tag(client, "ph"), hour(0), hour(1050))
    assert pages == [list(range(1000)), list(range(1000, 1050))]
    assert await history(tag(client, "ph"), hour(3), hour(8), size=2) == [[3, 4], [5, 6], [7]]


async def test_history_backwards_with_bounds_and_empty(served):
    _, client = served
    node, half = tag(client, "batch"), timedelta(minutes=30)
    assert await history(node, hour(8), hour(4), size=3) == [[8, 7, 6], [5]]
    assert await history(node, None, hour(2)) == [[2, 1, 0]]
    assert await history(node, hour(3) + half, hour(5) + half, bounds=True) == [[3, 4, 5, 6]]
    assert await history(node, hour(-9), hour(-5)) == [[]]
    with pytest.raises(ua.uaerrors.BadNodeIdUnknown):
        await history(tag(client, "nothing"), hour(0), hour(1))


async def test_subscription_parameters_are_revised_when_created_and_when_modified(served):
    _, client = served
    created = await client.uaclient.create_subscription(
        ua.CreateSubscriptionParameters(0, 1000, 0), lambda _: None
    )
    assert (created.RevisedPublishingInterval, created.RevisedMaxKeepAliveCount) == (10, 1)
    modified = await client.uaclient.update_subscription(
        ua.ModifySubscriptionParameters(created.SubscriptionId, 0.001, 1, 1000)
    )
    assert modified == ua.ModifySubscriptionResult(10, 3000, 1000)
    await client.delete_subscriptions([created.SubscriptionId])


async def test_a_subscription_goes_on_in_the_session_that_takes_it_over(served):
    player, _ = served
    async with listening(player.server.url, ["ph"]) as heir:
        async with listening(player.server.url, ["ph"]) as first:
            heir.client.uaclient.session._subscription_callbacks[first.id] = first.take
            transfer = ua.TransferSubscriptionsParameters([first.id])
            await heir.client.uaclient.transfer_subscriptions(transfer)
        heard = len(first.clock)
        await first.until(lambda: len(first.clock) > heard + 2)


async def test_a_filter_that_would_not_be_applied_is_refused(served):
    _, client = served
    subscription, node = await client.create_subscription(50), tag(client, "ph")
    with pytest.raises(ua.uaerrors.BadMonitoredItemFilterUnsupported):
        await subscription.deadband_monitor(node, 0.5)
    with pytest.raises(ua.uaerrors.BadMonitoredItemFilterUnsupported):
        await subscription._subscribe(node, mfilter=ua.AggregateFilter())
    item = await subscription.deadband_monitor(node, 0.0)
    (result,) = await subscription.modify_monitored_item(item, 250, 10**6)
    assert (result.RevisedSamplingInterval, result.RevisedQueueSize) == (0, 10_000)
    (result,) = await subscription.modify_monitored_item(item, 250, 1, 0.5)
    assert result.StatusCode.name == "BadMonitoredItemFilterUnsupported"
    await subscription.delete()


async def test_the_servers_own_clock_ticks_in_plant_time(served):
    _, client = served
    subscription = await client.create_subscription(10)
    await subscription.subscribe_data_change(
        client.get_node(ua.ObjectIds.Server_ServerStatus_CurrentTime)
    )
    async with asyncio.timeout(60):
        first, second = await anext(subscription), await anext(subscription)
    await subscription.delete()
    status = await client.get_node(ua.ObjectIds.Server_ServerStatus).read_value()
    assert first.value < second.value <= status.CurrentTime < hour(PAST + 1)


async def test_a_refused_command_says_why(served):
    player, _ = served
    for method, arguments, complaint in [
        ("StartFault", [9], "no fault 9; choose from 1, 2"),
        ("ChangeMode", [2], "no mode 2"),
        ("StartInstrumentFault", ["pH", "bias", 1.0], "did you mean 'ph'"),
        ("StartInstrumentFault", ["ph", "bias", 0.0], "needs a size"),
        ("StartInstrumentFault", ["ph", "wobble", 1.0], "choose from bias"),
    ]:
        with pytest.raises(SimError, match=complaint):
            await call(player.server.url, method, *arguments)


@pytest.mark.parametrize("arguments", [([1],), (None,)])
async def test_a_method_refuses_a_list_or_nothing_for_a_number(served, arguments):
    _, client = served
    control = await client.nodes.objects.get_child("2:Control")
    with pytest.raises(ua.uaerrors.BadInvalidArgument):
        await control.call_method("2:StartFault", *arguments)


async def test_a_second_server_cannot_take_the_port(served):
    player, _ = served
    second = Player(PlantFeed("penicillin", Fermenter(Setup()), START), 1, hold=False)
    with pytest.raises(SimError, match="Address already in use; choose another --port"):
        async with second.serving(int(player.server.url.rpartition(":")[2])):
            pass


async def test_a_plant_that_cannot_keep_up_still_lets_the_server_answer():
    class Slow(PlantFeed):
        def take(self):
            time.sleep(0.06)
            return super().take()

    player = Player(Slow("penicillin", Fermenter(Setup()), START), 1e9, hold=False)
    async with player.serving(0):
        for _ in range(3):
            await asyncio.sleep(0)
        assert player.archive.now < START + 10 * HOUR


async def test_methods_break_and_mend_the_running_plant(served):
    player, client = served
    control = await client.nodes.objects.get_child("2:Control")
    player.set_speed(50 * 3600)

    async with listening(player.server.url, ["agitator_power", "ph"]) as listener:

        async def settled():
            """Power and pH, as measured after this moment and while a batch runs."""
            since = player.archive.now
            await listener.until(
                lambda: any(t > since and w > 0 for t, w, _ in listener.changes["agitator_power"])
            )
            moment = next(t for t, w, _ in listener.changes["agitator_power"] if t > since and w)
            return listener.at("agitator_power", moment), listener.at("ph", moment)

        await control.call_method("2:StartFault", 3)
        await control.call_method("2:StartInstrumentFault", "ph", "bad", 0.0)
        power, ph = await settled()
        assert (power > 30.6, ph) == (True, "Bad")
        await control.call_method("2:ClearFault", 3)
        await control.call_method("2:ClearInstrumentFault", "ph")
        power, ph = await settled()
        assert (power < 30.6, round(ph)) == (True, 5)

        mode = ua.SetMonitoringModeParameters(
            listener.id, ua.MonitoringMode.Disabled, [listener.items[1].MonitoredItemId]
        )
        await client.uaclient.set_monitoring_mode(mode)
        await settled()
        count = len(listener.changes["ph"])
        await asyncio.gather(settled(), settled())
        assert len(listener.changes["ph"]) == count

        listener.names.append("renamed")
        item = ua.MonitoredItemModifyRequest(
            listener.items[0].MonitoredItemId, ua.MonitoringParameters(ClientHandle=2)
        )
        await client.uaclient.modify_monitored_items(
            ua.ModifyMonitoredItemsParameters(listener.id, ItemsToModify=[item])
        )
        await listener.until(lambda: listener.changes["renamed"])
