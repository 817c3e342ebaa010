"""The publish loop: every message once and in order, or an error."""

import asyncio
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from asyncua import ua

from offnorm.agent.pipeline.readings import LONG_AGO
from offnorm.agent.source.binary import Reader
from offnorm.agent.source.counters import Counters
from offnorm.agent.source.errors import Silence, SourceError, explain, status_name
from offnorm.agent.source.items import Items, Subscription
from offnorm.agent.source.session import Session
from offnorm.agent.source.values import Values, decode_values, from_ticks
from offnorm.agent.times import SECOND, wall_clock

GRACE = 3.0  # seconds of silence allowed on top of two keep-alive intervals
_FIRST_VALUES = 2.0  # how long the first delivery waits for every item's first value
_SPARE_REQUESTS, _MOST_SPARE_REQUESTS = 2, 10
_MAX_HELD = 500_000  # values held back for a message that says that more will follow
_LONGEST_RUN = 1000
_MAX_MISSED = 100
_SEQUENCE = 2**32 - 1  # numbers run from 1 to this, and round again


class Message(NamedTuple):
    sequence: int
    published: int | None
    values: list[Values]
    is_keep_alive: bool  # then `sequence` is the next message's


@dataclass(frozen=True)
class Delivery:
    """All that every subscription has to say up to `published`. Some have got to `newest`."""

    values: Values
    published: int
    newest: int
    received: int  # on our monotonic clock


def decode_message(reader: Reader) -> Message:
    """A NotificationMessage."""
    sequence, published, count = reader.unsigned(4), from_ticks(reader.unsigned(8)), reader.count()
    values = []
    for _ in range(count):
        kind, body = reader.extension_object()
        if kind == ua.ObjectIds.DataChangeNotification_Encoding_DefaultBinary:
            values.append(decode_values(Reader(body), with_handles=True))
        elif kind == ua.ObjectIds.StatusChangeNotification_Encoding_DefaultBinary:
            status = status_name(Reader(body).unsigned(4))
            raise SourceError(f"the server ended the subscription ({status})")
    return Message(sequence, published, values, count == 0)


class Publisher:
    """Lives as long as the session. Between connections it keeps what it has not handed on."""

    def __init__(self, session: Session, items: Items, counters: Counters) -> None:
        self._session = session
        self._items = items
        self._counters = counters
        self._requests: set[asyncio.Task[bytes]] = set()
        self._answers: deque[tuple[asyncio.Task[bytes], int]] = deque()
        self._answered = asyncio.Event()
        self._most_requests = 100
        self._spare_requests = _SPARE_REQUESTS
        self._acknowledge: list[ua.SubscriptionAcknowledgement] = []
        self._values: list[Values] = []
        self._held = 0
        self._published: dict[int, int] = {}
        self._runs: dict[int, tuple[int, int]] = {}  # unfinished: when it began, and its length
        self._newest = LONG_AGO
        self._first_values_by: float | None = time.monotonic() + _FIRST_VALUES

    async def next(self) -> Delivery:
        subscriptions = self._items.subscriptions
        patience = GRACE + 2 * self._items.rates.publishing / SECOND
        deadline = time.monotonic() + patience
        while True:
            self._ask()
            if not self._answers and not await self._answer_by(deadline):
                raise Silence(f"no message for {patience:.0f} s")
            request, received = self._answers.popleft()
            try:
                if await self._take(request.result()):
                    deadline = time.monotonic() + patience
            except ua.uaerrors.BadTooManyPublishRequests:
                self._most_requests = max(1, len(self._requests))
                await asyncio.sleep(0.05)
            except ua.uaerrors.BadTimeout:
                await asyncio.sleep(0.05)
            if self._published.keys() >= subscriptions.keys() and not self._starting():
                self._ask()
                return self._deliver(received)
            if time.monotonic() > deadline + patience:
                raise Silence("the server answers, but not for every subscription")

    def stop(self) -> None:
        """The connection has ended. What was on its way can be republished."""
        for request in self._requests:
            request.remove_done_callback(self._on_answer)
            request.add_done_callback(lambda done: done.cancelled() or done.exception())
            request.cancel()
        self._requests.clear()
        self._answers = deque(a for a in self._answers if a[0].exception() is None)

    def _ask(self) -> None:
        wanted = min(len(self._items.subscriptions) + self._spare_requests, self._most_requests)
        for _ in range(wanted - len(self._requests) - len(self._answers)):
            request = ua.PublishRequest()
            request.Parameters.SubscriptionAcknowledgements = self._acknowledge
            self._acknowledge = []
            task = asyncio.create_task(self._session.request(request, timeout=0))
            task.add_done_callback(self._on_answer)
            self._requests.add(task)

    def _on_answer(self, request: asyncio.Task[bytes]) -> None:
        if request in self._requests and not request.cancelled():
            request.exception()  # it may never be read, if the session is given up
            self._answers.append((request, time.monotonic_ns() // 1000))
            self._answered.set()
        self._requests.discard(request)

    async def _answer_by(self, deadline: float) -> bool:
        # If it was we who stalled, the answer is in the socket: look once more before giving up.
        for timeout in (deadline - time.monotonic(), 0.1):
            self._answered.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    await self._answered.wait()
            if self._answers:
                return True
        return False

    async def _take(self, data: bytes) -> bool:
        """Returns whether a subscription that we wait for is in the middle of a run."""
        reader = Reader(data)
        answered, _ = reader.response_header()
        number = reader.unsigned(4)
        reader.take(4 * reader.count())
        more = reader.unsigned(1)
        message = decode_message(reader)
        self._counters.messages += 1
        subscription = self._items.subscriptions.get(number)
        if subscription is None:  # its first message overtook the answer that announces it
            return False
        missed = (message.sequence - subscription.expected) % _SEQUENCE
        if missed > _SEQUENCE // 2:
            if message.is_keep_alive:
                missed = 0
            elif _SEQUENCE - missed <= _MAX_MISSED:
                return False  # a double
            else:
                raise SourceError("the server numbers its messages afresh")
        if missed > _MAX_MISSED:
            raise SourceError(f"{missed} messages were lost")
        for _ in range(missed):
            self._keep(subscription, await self._republish(subscription))
        if not message.is_keep_alive:
            self._keep(subscription, message)
        published = message.published or from_ticks(answered) or wall_clock()
        self._newest = max(self._newest, published)
        # A run of messages holds what the server had when the run began, however long it takes.
        began, length = self._runs.pop(number, (published, 0))
        if more and length < _LONGEST_RUN and self._held < _MAX_HELD:
            self._runs[number] = (began, length + 1)
            return number not in self._published
        self._published[number] = began
        self._spare_requests = min(max(_SPARE_REQUESTS, length + 1), _MOST_SPARE_REQUESTS)
        return False

    async def _republish(self, subscription: Subscription) -> Message:
        request = ua.RepublishRequest()
        request.Parameters.SubscriptionId = subscription.id
        request.Parameters.RetransmitSequenceNumber = subscription.expected
        try:
            reader = Reader(await self._session.request(request))
        except ua.UaStatusCodeError as error:
            # A held value may be stale now. Only a new subscription sends them all again.
            raise SourceError(f"a message was lost, and {explain(error)}") from None
        reader.response_header()
        self._counters.republished += 1
        return decode_message(reader)

    def _keep(self, subscription: Subscription, message: Message) -> None:
        self._acknowledge.append(
            ua.SubscriptionAcknowledgement(subscription.id, subscription.expected)
        )
        subscription.expected = subscription.expected % _SEQUENCE + 1
        self._values += self._items.take_news()
        for values in message.values:
            if values.item.max(initial=0) >= len(self._items.status):
                values = values.take(values.item < len(self._items.status))
            self._items.note(values)
            self._values.append(values)
            self._held += len(values.item)

    def _starting(self) -> bool:
        """Samples would otherwise open with tags missing that are merely on their way."""
        by = self._first_values_by
        if by and (self._items.all_heard or time.monotonic() > by):
            self._first_values_by = None
        return self._first_values_by is not None

    def _deliver(self, received: int) -> Delivery:
        values = Values.join(self._values + self._items.take_news())
        delivery = Delivery(values, min(self._published.values()), self._newest, received)
        self._values, self._published, self._newest = [], {}, LONG_AGO
        self._counters.values += self._held
        self._held = 0
        return delivery
