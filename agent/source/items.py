"""A session's subscriptions and monitored items: made, checked, and made again until they work."""

import asyncio
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from asyncua import ua
from asyncua.ua import StatusCodes

from offnorm.agent.pipeline.health import Problem
from offnorm.agent.pipeline.readings import LONG_AGO
from offnorm.agent.pipeline.samples import state_of
from offnorm.agent.source.connection import SESSION_TIMEOUT
from offnorm.agent.source.errors import SourceError, status_name
from offnorm.agent.source.nodes import Nodes
from offnorm.agent.source.rates import Rates
from offnorm.agent.source.session import Session, results
from offnorm.agent.source.values import GONE, Values
from offnorm.agent.times import SECOND, format_duration

RETRY_INTERVAL = 3.0
AUDIT_EVERY = 10  # retry intervals
_PROBE = 100
_QUEUE = (100, 1000)
_MAX_SUBSCRIPTIONS = 50
_FULL = StatusCodes.BadTooManyMonitoredItems


@dataclass
class Subscription:
    id: int
    expected: int = 1  # the next sequence number


class Items:
    def __init__(self, session: Session, nodes: Nodes, sampling: int | None) -> None:
        self._session = session
        self._nodes = nodes
        self._asked_sampling = sampling
        self._namespaces: list[str] = []
        self._live: dict[int, tuple[int, int]] = {}  # item: subscription, monitored item
        self._out_of_room = False  # one more subscription did not help
        self._last_retried = -1
        self._news: list[Values] = []
        self._heard = np.zeros(len(nodes), bool)
        self._number = np.full(len(nodes), np.nan)
        self._text = np.empty(len(nodes), object)
        self._stamp = np.full(len(nodes), LONG_AGO)
        self._newest_stamp = np.full(len(nodes), LONG_AGO)
        self._interval = 0  # of publishing, as asked for
        self._moved: list[int] = []
        self.resolved: list[ua.NodeId | None] = [None] * len(nodes)
        self.subscriptions: dict[int, Subscription] = {}
        self.status = np.full(len(nodes), StatusCodes.BadWaitingForInitialData)
        self.rates = Rates(nodes.periods)

    @property
    def any_live(self) -> bool:
        return bool(self._live)

    @property
    def all_heard(self) -> bool:
        return bool(self._heard[list(self._live)].all())

    def fault(self, item: int, *, text_will_do: bool) -> str | None:
        """The name of the status that keeps an item's value from use."""
        status, number = int(self.status[item]), self._number[item]
        if status >> 30:
            return status_name(status)
        if math.isfinite(number) or (text_will_do and self._text[item] is not None):
            return None
        return None if math.isfinite(state_of(self._text[item])) else "BadTypeMismatch"

    async def subscribe(self) -> None:
        self._interval = min(self.rates.wanted_interval, round(self._session.timeout * SECOND / 4))
        await self._add_subscription()
        await self.check_namespaces()
        await self._create_all(self._missing())
        await self.keep_pace()

    async def keep_pace(self) -> None:
        """Ask for more messages, if a period needs more values than they can tell apart."""
        if (wanted := self.rates.wanted_interval) >= self._interval:
            return
        revised = []
        with suppress(ua.UaStatusCodeError):  # then it shows as a slow rate
            for subscription in list(self.subscriptions):
                request = _paced(ua.ModifySubscriptionRequest(), wanted)
                request.Parameters.SubscriptionId = subscription
                response = await self._session.call(request, ua.ModifySubscriptionResponse)
                revised.append(_keep_alive(response.Parameters))
            self.rates.publishing = max(revised)
        self._interval = wanted

    def note(self, values: Values) -> None:
        """Keep each item's last word."""
        self._heard[values.item] = True
        self.status[values.item] = values.status
        self._number[values.item] = values.number
        self._text[values.item] = values.text
        self._stamp[values.item] = values.source_time
        np.maximum.at(self._newest_stamp, values.item, values.source_time)
        self.rates.count(values.item)

    def take_news(self) -> list[Values]:
        """Failures to make items, in the form of values."""
        news, self._news = self._news, []
        return news

    async def check_namespaces(self) -> None:
        namespaces = await self._session.namespaces()
        if namespaces != self._namespaces:
            resolved = self._nodes.resolve(namespaces)
            if any(resolved[item] != self.resolved[item] for item in self._live):
                raise SourceError("the server renumbered its namespaces")
            self._namespaces, self.resolved = namespaces, resolved
            self._moved = self._nodes.moved(namespaces)

    async def maintain(self) -> None:
        while True:
            for _ in range(AUDIT_EVERY):
                await asyncio.sleep(RETRY_INTERVAL)
                self.rates.judge()
                await self.check_namespaces()
                gone = np.flatnonzero(np.isin(self.status & 0xFFFF0000, GONE)).tolist()
                await self._delete([item for item in gone if item in self._live])
                await self._retry()
            await self._audit()

    def problems(self) -> list[Problem]:
        found, intervals = [], self.rates.effective
        if tags := self._names(np.flatnonzero(self.status == _FULL).tolist()):
            message = f"the server has no room for {_some(tags)}; raise its limit or use fewer tags"
            found.append(Problem("items_do_not_fit", message, tags))
        if tags := self._names(np.flatnonzero(self.rates.slow).tolist()):
            message = (
                f"the server samples {_some(tags)} as seldom as every "
                f"{format_duration(int(intervals.max()))}, so samples repeat; use that period"
            )
            found.append(Problem("slow_rate", message, tags))
        if tags := self._names(self._moved):
            message = (
                f"the ns= index of {_some(tags)} now means another namespace, so the first is "
                f"followed; write nsu= ids, or delete {self._nodes.path} and restart"
            )
            found.append(Problem("namespace_moved", message, tags))
        return found

    def _names(self, items: list[int]) -> tuple[str, ...]:
        return self._nodes.names(items) if items else ()

    async def _audit(self) -> None:
        """An item can outlive its node and fall silent, which looks just like a constant tag."""
        quiet = [item for item in self._live if not self._heard[item]]
        self._heard[:] = False
        now = await self._session.read_values([self._node(item) for item in quiet])
        same = np.isclose(now.number, self._number[quiet], rtol=0, atol=0, equal_nan=True)
        same &= now.text == self._text[quiet]
        same = np.where(now.good, same, True) & (now.status >> 30 == self.status[quiet] >> 30)
        # A last word that an earlier one's stamp outranked is in no sample until it is sent again.
        same &= self._stamp[quiet] >= self._newest_stamp[quiet]
        if not same.all():
            await asyncio.sleep(RETRY_INTERVAL + self.rates.effective.max() / SECOND)
            await self._delete([i for i in np.array(quiet)[~same].tolist() if not self._heard[i]])
            await self._retry()

    def _node(self, item: int) -> ua.NodeId:
        node = self.resolved[item]
        assert node is not None
        return node

    async def _add_subscription(self) -> int:
        request = _paced(ua.CreateSubscriptionRequest(), self._interval)
        request.Parameters.PublishingEnabled = True
        result = (await self._session.call(request, ua.CreateSubscriptionResponse)).Parameters
        self.rates.publishing = max(self.rates.publishing, _keep_alive(result))
        self.subscriptions[result.SubscriptionId] = Subscription(result.SubscriptionId)
        return int(result.SubscriptionId)

    def _missing(self) -> list[int]:
        return [item for item in range(len(self._nodes)) if item not in self._live]

    async def _retry(self) -> None:
        """A few in turn, to spare the server, and all of them as soon as one is back."""
        before = len(self._live)
        missing = sorted(self._missing(), key=lambda item: item <= self._last_retried)[:_PROBE]
        self._last_retried = missing[-1] if missing else -1
        await self._create_all(missing)
        if len(self._live) > before:
            await self._create_all(self._missing())

    async def _create_all(self, missing: Sequence[int]) -> None:
        if not missing:
            return
        failed = {i: StatusCodes.BadNodeIdUnknown for i in missing if self.resolved[i] is None}
        waiting = [item for item in missing if item not in failed]
        requests = dict(zip(waiting, await self._requests(waiting), strict=True))
        for subscription in list(self.subscriptions):
            requests = await self._create(subscription, requests, failed)
        while requests and not self._out_of_room and len(self.subscriptions) < _MAX_SUBSCRIPTIONS:
            before = len(requests)
            with suppress(ua.uaerrors.BadTooManySubscriptions):
                requests = await self._create(await self._add_subscription(), requests, failed)
            self._out_of_room = len(requests) == before
        failed |= dict.fromkeys(requests, _FULL)
        changed = {item: status for item, status in failed.items() if self.status[item] != status}
        if changed:
            self._news.append(Values.failed(list(changed), list(changed.values())))
            self.note(self._news[-1])
        self._nodes.remember(self._live, self._namespaces)

    async def _requests(self, items: Sequence[int]) -> list[ua.MonitoredItemCreateRequest]:
        nodes = [self._node(item) for item in items]
        fastest = await self._session.read(nodes, ua.AttributeIds.MinimumSamplingInterval)
        requests = []
        for item, node, least in zip(items, nodes, fastest, strict=True):
            polled = min(self._nodes.periods[item] // 2, SECOND)
            # Where a node is not reported by exception, 0 would have the server poll flat out.
            sampling = self._asked_sampling or (0 if least == 0 else polled)
            queue = math.ceil(SESSION_TIMEOUT * SECOND / max(sampling or polled, 1))
            request = ua.MonitoredItemCreateRequest()
            request.ItemToMonitor = ua.ReadValueId(node, ua.AttributeIds.Value)
            request.MonitoringMode = ua.MonitoringMode.Reporting
            parameters = request.RequestedParameters
            parameters.ClientHandle = item
            parameters.SamplingInterval = sampling / 1000
            parameters.QueueSize = min(max(queue, _QUEUE[0]), _QUEUE[1])
            parameters.DiscardOldest = True
            requests.append(request)
        return requests

    async def _create(
        self,
        subscription: int,
        requests: dict[int, ua.MonitoredItemCreateRequest],
        failed: dict[int, int],
    ) -> dict[int, ua.MonitoredItemCreateRequest]:
        """Returns the requests that the subscription had no room for."""
        request = ua.CreateMonitoredItemsRequest()
        request.Parameters.SubscriptionId = subscription
        request.Parameters.TimestampsToReturn = ua.TimestampsToReturn.Both
        left, answered = dict(requests), iter(requests)
        batches = self._session.in_batches(request, "ItemsToCreate", list(requests.values()))
        with suppress(ua.uaerrors.BadTooManyMonitoredItems):
            async for batch, data in batches:
                for result in results(ua.CreateMonitoredItemsResponse, data, len(batch)):
                    item, status = next(answered), result.StatusCode.value
                    if status != _FULL:
                        del left[item]
                        if status >> 31:
                            failed[item] = status
                        else:
                            self._accept(item, subscription, result)
        return left

    def _accept(self, item: int, subscription: int, result: ua.MonitoredItemCreateResult) -> None:
        self._live[item] = (subscription, result.MonitoredItemId)
        self._newest_stamp[item] = LONG_AGO
        sampling = _microseconds(result.RevisedSamplingInterval)
        self.rates.revise(item, sampling, result.RevisedQueueSize)

    async def _delete(self, items: Sequence[int]) -> None:
        doomed = [self._live.pop(item) for item in items]
        for subscription in {owner for owner, _ in doomed}:
            ids = [number for owner, number in doomed if owner == subscription]
            request = ua.DeleteMonitoredItemsRequest()
            request.Parameters.SubscriptionId = subscription
            response = ua.DeleteMonitoredItemsResponse
            await self._session.call_each(request, "MonitoredItemIds", ids, response)


def _paced(request: Any, interval: int) -> Any:
    parameters = request.Parameters
    parameters.RequestedPublishingInterval = interval / 1000
    parameters.RequestedMaxKeepAliveCount = 1  # they carry plant time
    parameters.RequestedLifetimeCount = round(2 * SESSION_TIMEOUT * SECOND / interval)
    return request


def _keep_alive(revised: Any) -> int:
    count = max(revised.RevisedMaxKeepAliveCount, 1)
    return _microseconds(revised.RevisedPublishingInterval * count)


def _microseconds(milliseconds: float) -> int:
    """Servers also answer -1, NaN or a huge number for "does not apply"."""
    return round(milliseconds * 1000) if 0 < milliseconds <= 3_600_000 else 0


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
