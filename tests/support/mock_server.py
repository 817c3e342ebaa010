"""A small OPC UA server without security, that misbehaves on request.

The tags named in `ticking` change once a PERIOD, to the number of periods since 1970, so a test
knows what every sample must hold. Tags are `nsu=urn:mock;s=NAME`.
"""

import asyncio
import itertools
from collections import defaultdict, deque
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace

from asyncua import ua
from asyncua.common.connection import SecureConnection, TransportLimits
from asyncua.common.utils import Buffer
from asyncua.crypto.security_policies import SecurityPolicyNone
from asyncua.ua import StatusCodes
from asyncua.ua import ua_binary as binary

from offnorm.agent.times import from_datetime, to_datetime, wall_clock

PERIOD = 50_000
URI = "urn:mock"


def node(name):
    return f"nsu={URI};s={name}"


def data_value(value, time, status=0):
    stamp = None if time is None else to_datetime(time)
    return ua.DataValue(ua.Variant(value), ua.StatusCode(status), stamp, stamp)


@dataclass
class Item:
    key: tuple
    handle: int
    queue: deque


@dataclass
class Subscription:
    session: int
    items: dict = field(default_factory=dict)
    sequence: int = 1
    gathered: list = field(default_factory=list)
    unacknowledged: dict = field(default_factory=dict)


class MockServer:
    def __init__(self, **settings):
        self.ticking = ["a", "b"]
        self.namespaces = ["http://opcfoundation.org/UA/", "urn:server", URI]
        self.offset = 0  # of its clock
        self.stuck_at = None
        self.publish_time = lambda now: to_datetime(now)
        self.distort = lambda value: value  # what becomes of each ticking value
        self.interval = 30  # ms, whatever is asked for at first
        self.least_interval = 30
        self.sampling = 0
        self.queue_size = 1000
        self.per_call = None
        self.declares_limits = True
        self.all_or_nothing = False
        self.per_subscription = self.in_total = self.most_requests = self.most_sessions = 10**6
        self.session_timeout = 30_000
        self.channel_lifetime = 3_600_000
        self.per_message = 10**6
        self.republishes = True
        self.lose = 0  # this many messages, from now
        self.keeps_history = False
        self.page = 1000
        self.paging = "tokens"  # or "one token", "empty for ever", "no tokens"
        self.logins = [ua.UserTokenPolicy("open", ua.UserTokenType.Anonymous)]
        self.certificate = None
        self.refusals = {}  # service: status
        self.past = 0  # periods of history that it starts with
        assert settings.keys() <= vars(self).keys()
        vars(self).update(settings)

        self.values, self.history = {}, defaultdict(list)
        self.sessions, self.subscriptions = {}, {}
        self.requests = []
        self.renewals = 0
        self.port = 0
        self._ids = itertools.count(1)
        self._cursors = {}
        self._writers = set()
        self._slot = self.now() // PERIOD - self.past
        self.started = self._slot * PERIOD
        self._tick()

    @property
    def url(self):
        return f"opc.tcp://127.0.0.1:{self.port}"

    def now(self):
        return self.stuck_at or wall_clock() + self.offset

    def step_clock(self, by):
        self._tick()
        self.offset += by
        self._slot = self.now() // PERIOD

    def set(self, name, value, status=0, uri=URI):
        if not isinstance(value, ua.DataValue):
            value = data_value(value, self.now(), status)
        self.values[uri, name] = value
        if self.keeps_history:
            self.history[uri, name].append(value)
        for item in self._items():
            if item.key == (uri, name):
                full = len(item.queue) == item.queue.maxlen > 1
                item.queue.append(value)
                if full:
                    item.queue[0] = replace(item.queue[0], StatusCode=ua.StatusCode(0x480))

    def remove(self, name, *, quietly=False):
        """As in a program download: its items stay, and never report again."""
        if not quietly:
            self.set(name, None, StatusCodes.BadNodeIdUnknown)
        del self.values[URI, name]
        for item in self._items():
            if item.key == (URI, name):
                item.key = ()

    def restart(self):
        self.sessions.clear()
        self.subscriptions.clear()
        self.hang_up()

    def hang_up(self):
        for writer in self._writers:
            writer.transport.abort()

    def get_new_channel_id(self):
        return next(self._ids)

    def _items(self):
        return [item for each in self.subscriptions.values() for item in each.items.values()]

    def _tick(self):
        now = self.now()
        while self._slot * PERIOD <= now:
            for name in self.ticking:
                self.set(name, self.distort(data_value(float(self._slot), self._slot * PERIOD)))
            self._slot += 1
        return now

    async def _run(self):
        while True:
            await asyncio.sleep(self.interval / 1000)
            now = self._tick()
            for number, subscription in list(self.subscriptions.items()):
                if waiting := self.sessions.get(subscription.session):
                    self._publish(number, subscription, waiting.popleft(), now)

    def _publish(self, number, subscription, reply, now):
        gathered = subscription.gathered or [
            ua.MonitoredItemNotification(item.handle, item.queue.popleft())
            for item in subscription.items.values()
            for _ in range(len(item.queue))
        ]
        changes, subscription.gathered = gathered[: self.per_message], gathered[self.per_message :]
        message = ua.NotificationMessage(subscription.sequence, self.publish_time(now), [])
        if changes:
            message.NotificationData = [ua.DataChangeNotification(changes)]
            subscription.unacknowledged[subscription.sequence] = message
            subscription.sequence = subscription.sequence % (2**32 - 1) + 1
        if changes and self.lose:
            self.lose -= 1
            self.sessions[subscription.session].appendleft(reply)
        else:
            result = ua.PublishResult(number, [], bool(subscription.gathered), message)
            reply(ua.PublishResponse(Parameters=result))

    async def _serve(self, reader, writer):
        self._writers.add(writer)
        channel = SecureConnection(SecurityPolicyNone(), TransportLimits())
        with suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
            while True:
                data = await reader.readexactly(8)
                data += await reader.readexactly(int.from_bytes(data[4:], "little") - 8)
                buffer = Buffer(data)
                header = binary.header_from_binary(buffer)
                message = channel.receive_from_header_and_body(header, buffer)
                if isinstance(message, ua.Hello):
                    answer = TransportLimits().create_acknowledge_and_set_limits(message)
                    writer.write(binary.uatcp_to_binary(ua.MessageType.Acknowledge, answer))
                elif message:
                    self._handle(message, header.MessageType, channel, writer)
        self._writers.discard(writer)
        writer.close()

    def _handle(self, message, kind, channel, writer):
        def reply(response):
            if isinstance(response, int):
                status, response = response, ua.ServiceFault()
                response.ResponseHeader.ServiceResult = ua.StatusCode(status)
            response.ResponseHeader.Timestamp = self.publish_time(self.now())
            if not writer.is_closing():
                body = binary.struct_to_binary(response)
                writer.write(channel.message_to_binary(body, kind, message.request_id()))

        name = ua.ObjectIdNames[binary.nodeid_from_binary(message.body()).Identifier]
        service = name.partition("Request_")[0]
        request = binary.struct_from_binary(getattr(ua, f"{service}Request"), message.body())
        self.requests.append(service)
        parameters = getattr(request, "Parameters", None)
        session = request.RequestHeader.AuthenticationToken.Identifier
        lists = [getattr(parameters, name, []) for name in _NODE_LISTS]
        if service == "OpenSecureChannel":
            self.renewals += parameters.RequestType == ua.SecurityTokenRequestType.Renew
            parameters.RequestedLifetime = self.channel_lifetime
            result = channel.open(parameters, self)
            token = replace(result.SecurityToken, CreatedAt=to_datetime(self.now()))
            reply(ua.OpenSecureChannelResponse(Parameters=replace(result, SecurityToken=token)))
        elif service == "CloseSecureChannel":
            writer.close()
        elif service in self.refusals:
            reply(self.refusals[service])
        elif service not in ("GetEndpoints", "CreateSession") and session not in self.sessions:
            reply(StatusCodes.BadSessionIdInvalid)
        elif self.per_call and any(len(nodes) > self.per_call for nodes in lists):
            reply(StatusCodes.BadTooManyOperations)
        elif service == "Publish":
            self._take_publish(parameters, session, reply)
        elif handler := getattr(self, service, None):
            reply(handler(parameters, session))
        else:
            reply(StatusCodes.BadServiceUnsupported)

    def _take_publish(self, parameters, session, reply):
        for each in parameters.SubscriptionAcknowledgements:
            if subscription := self.subscriptions.get(each.SubscriptionId):
                subscription.unacknowledged.pop(each.SequenceNumber, None)
        if len(self.sessions[session]) >= self.most_requests:
            reply(StatusCodes.BadTooManyPublishRequests)
        else:
            self.sessions[session].append(reply)

    def _endpoints(self):
        endpoint = ua.EndpointDescription("opc.tcp://nowhere.invalid:4840")
        endpoint.SecurityMode = ua.MessageSecurityMode.None_
        endpoint.SecurityPolicyUri = SecurityPolicyNone.URI
        endpoint.UserIdentityTokens = self.logins
        return [endpoint]

    def _key(self, node_id):
        return self.namespaces[node_id.NamespaceIndex], node_id.Identifier

    def GetEndpoints(self, parameters, session):
        return ua.GetEndpointsResponse(Endpoints=self._endpoints())

    def CreateSession(self, parameters, session):
        if len(self.sessions) >= self.most_sessions:
            return StatusCodes.BadTooManySessions
        self.sessions[number := next(self._ids)] = deque()
        result = ua.CreateSessionResult(ua.NodeId(number), ua.NodeId(number), self.session_timeout)
        result.ServerEndpoints, result.ServerCertificate = self._endpoints(), self.certificate
        return ua.CreateSessionResponse(Parameters=result)

    def ActivateSession(self, parameters, session):
        self.sessions[session].clear()
        return ua.ActivateSessionResponse()

    def CloseSession(self, parameters, session):
        del self.sessions[session]
        self.subscriptions = {n: s for n, s in self.subscriptions.items() if s.session != session}
        return ua.CloseSessionResponse()

    def Read(self, parameters, session):
        return ua.ReadResponse(Results=[self._read(each) for each in parameters.NodesToRead])

    def _read(self, wanted):
        name = ua.ObjectIdNames.get(wanted.NodeId.Identifier, "")
        if name == "Server_NamespaceArray":
            return ua.DataValue(ua.Variant(self.namespaces))
        if name in ("Server_ServerStatus_StartTime", "Server_ServerStatus_CurrentTime"):
            return data_value(to_datetime(self.started if "Start" in name else self.now()), None)
        if "OperationLimits" in name and self.per_call and self.declares_limits:
            return ua.DataValue(ua.Variant(self.per_call, ua.VariantType.UInt32))
        if wanted.AttributeId == ua.AttributeIds.Value and self._key(wanted.NodeId) in self.values:
            return self.values[self._key(wanted.NodeId)]
        return data_value(None, None, StatusCodes.BadNodeIdUnknown)

    def CreateSubscription(self, parameters, session):
        number = next(self._ids)
        self.subscriptions[number] = Subscription(session)
        self.asked = parameters
        result = ua.CreateSubscriptionResult(number, self.interval, 1000, 1)
        return ua.CreateSubscriptionResponse(Parameters=result)

    def ModifySubscription(self, parameters, session):
        self.interval = max(parameters.RequestedPublishingInterval, self.least_interval)
        result = ua.ModifySubscriptionResult(self.interval, 1000, 1)
        return ua.ModifySubscriptionResponse(Parameters=result)

    def CreateMonitoredItems(self, parameters, session):
        if parameters.SubscriptionId not in self.subscriptions:
            return StatusCodes.BadSubscriptionIdInvalid
        items, results = self.subscriptions[parameters.SubscriptionId].items, []
        if (
            self.all_or_nothing
            and len(items) + len(parameters.ItemsToCreate) > self.per_subscription
        ):
            return StatusCodes.BadTooManyMonitoredItems
        for each in parameters.ItemsToCreate:
            key, number, status = self._key(each.ItemToMonitor.NodeId), next(self._ids), 0
            if key not in self.values:
                status = StatusCodes.BadNodeIdUnknown
            elif len(items) >= self.per_subscription or len(self._items()) >= self.in_total:
                status = StatusCodes.BadTooManyMonitoredItems
            else:
                queue = deque([self.values[key]], self.queue_size)
                items[number] = Item(key, each.RequestedParameters.ClientHandle, queue)
            revised = (number, self.sampling, self.queue_size)
            results.append(ua.MonitoredItemCreateResult(ua.StatusCode(status), *revised))
        return ua.CreateMonitoredItemsResponse(Results=results)

    def DeleteMonitoredItems(self, parameters, session):
        for number in parameters.MonitoredItemIds:
            del self.subscriptions[parameters.SubscriptionId].items[number]
        results = [ua.StatusCode()] * len(parameters.MonitoredItemIds)
        return ua.DeleteMonitoredItemsResponse(Results=results)

    def Republish(self, parameters, session):
        kept = self.subscriptions[parameters.SubscriptionId].unacknowledged
        if not self.republishes or parameters.RetransmitSequenceNumber not in kept:
            return StatusCodes.BadMessageNotAvailable
        return ua.RepublishResponse(NotificationMessage=kept[parameters.RetransmitSequenceNumber])

    def HistoryRead(self, parameters, session):
        if not self.keeps_history:
            return StatusCodes.BadServiceUnsupported
        details = parameters.HistoryReadDetails
        return ua.HistoryReadResponse(
            Results=[self._page(each, details) for each in parameters.NodesToRead]
        )

    def _page(self, wanted, details):
        key = self._key(wanted.NodeId)
        start, end = from_datetime(details.StartTime), from_datetime(details.EndTime)
        values = [
            value
            for value in self.history[key][:: 1 if start < end else -1]
            if min(start, end) <= from_datetime(value.SourceTimestamp) <= max(start, end)
        ]
        first = self._cursors[key] if wanted.ContinuationPoint else 0
        self._cursors[key] = stop = first + min(self.page, details.NumValuesPerNode)
        token = None
        if self.paging == "empty for ever":
            values, token = [], b"more"
        elif stop < len(values) and self.paging != "no tokens":
            token = b"more" if self.paging == "one token" else b"%d" % stop
        return ua.HistoryReadResult(ua.StatusCode(), token, ua.HistoryData(values[first:stop]))


_NODE_LISTS = ("NodesToRead", "ItemsToCreate", "MonitoredItemIds")


@asynccontextmanager
async def mock_server(**settings):
    mock = MockServer(**settings)
    server = await asyncio.start_server(mock._serve, "127.0.0.1", 0)
    mock.port = server.sockets[0].getsockname()[1]
    running = asyncio.create_task(mock._run())
    try:
        yield mock
    finally:
        server.close()
        mock.hang_up()
        running.cancel()
        with suppress(asyncio.CancelledError):
            await running
