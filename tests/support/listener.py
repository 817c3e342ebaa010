"""asyncua's own client, as an independent judge of what the simulator sends."""

import asyncio
from collections import defaultdict
from contextlib import asynccontextmanager

from asyncua import Client, ua

from offnorm.sim.server.archive import from_datetime


class Listener:
    """`clock` is each message's publish time; `changes[name]` is (stamp, value, status name)."""

    def __init__(self, client, names):
        self.client = client
        self.names = names
        self.clock = []
        self.changes = defaultdict(list)
        self.broken_promises = []
        self.delay = 0.0

    async def take(self, result):
        message = result.NotificationMessage
        if any(isinstance(n, ua.StatusChangeNotification) for n in message.NotificationData):
            return  # made up by the client when it loses the link
        now = from_datetime(message.PublishTime)
        for notification in message.NotificationData:
            for item in getattr(notification, "MonitoredItems", []):
                name, value = self.names[item.ClientHandle], item.Value
                stamp = from_datetime(value.SourceTimestamp)
                if stamp > now or (self.changes[name] and stamp <= self.clock[-1]):
                    self.broken_promises.append((name, stamp, now))
                self.changes[name].append((stamp, value.Value.Value, value.StatusCode.name))
        self.clock.append(now)
        await asyncio.sleep(self.delay)

    async def until(self, condition):
        async with asyncio.timeout(120):
            while not condition():
                await asyncio.sleep(0.01)

    async def passes(self, moment):
        await self.until(lambda: self.clock and self.clock[-1] >= moment)

    def at(self, name, moment):
        """What a client that samples at this moment finds: a value, or the name of a bad status."""
        _, value, status = [change for change in self.changes[name] if change[0] <= moment][-1]
        return value if status == "Good" else status

    async def subscribe(self, interval=50, most_per_message=0):
        parameters = ua.CreateSubscriptionParameters(interval, 10_000, 2, most_per_message, True)
        self.id = (
            await self.client.uaclient.create_subscription(parameters, self.take)
        ).SubscriptionId
        index = await self.client.get_namespace_index("urn:offnorm:sim")
        items = [
            ua.MonitoredItemCreateRequest(
                ua.ReadValueId(ua.NodeId(name, index), ua.AttributeIds.Value),
                ua.MonitoringMode.Reporting,
                ua.MonitoringParameters(ClientHandle=handle, QueueSize=1),
            )
            for handle, name in enumerate(self.names)
        ]
        request = ua.CreateMonitoredItemsParameters(self.id, ua.TimestampsToReturn.Both, items)
        self.items = await self.client.uaclient.create_monitored_items(request)
        for item in self.items:
            item.StatusCode.check()


def connect(url):
    return Client(url, timeout=60, watchdog_intervall=60)


@asynccontextmanager
async def listening(url, names, **options):
    async with connect(url) as client:
        listener = Listener(client, names)
        await listener.subscribe(**options)
        yield listener
