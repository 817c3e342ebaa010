"""Subscriptions that read from the archive, carry plant time, and can hold the plant back.

A subscription is a cursor into the archive. Its messages keep one promise: every value stamped up
to a message's publish time is in that message or an earlier one. asyncua has no public hooks for
this, so these classes override private methods; the tests use its client as the judge.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from asyncua import ua
from asyncua.server.internal_server import InternalServer
from asyncua.server.internal_subscription import InternalSubscription
from asyncua.server.subscription_service import SubscriptionService

from offnorm.sim.feeds import TICK
from offnorm.sim.server.archive import Archive, to_datetime
from offnorm.sim.server.items import Items
from offnorm.sim.server.packing import data_change_notification, pack_changes

log = logging.getLogger(__name__)

MESSAGE_ROWS = 100
MESSAGE_VALUES = 100_000
SETTLE_SECONDS = 0.5  # a client that has added no item for this long has added them all
STALL_SECONDS = 30.0  # the plant waits no longer for a client that takes no message
_UNACKNOWLEDGED = 50  # messages kept for Republish; each can be 3 MB
_FASTEST_PUBLISHING_MS = 10.0
_RECHECK_SECONDS = 0.05


class Subscriptions(SubscriptionService):  # type: ignore[misc]
    """All clients' subscriptions. `columns` maps a node to its column of the archive."""

    def __init__(
        self, iserver: InternalServer, archive: Archive, columns: Mapping[ua.NodeId, int]
    ) -> None:
        super().__init__(iserver.aspace, iserver)
        self.archive = archive
        self.columns = columns
        self.window = max(1, min(MESSAGE_ROWS, MESSAGE_VALUES // len(columns)))
        self.progress = asyncio.Event()

    async def create_subscription(
        self,
        params: ua.CreateSubscriptionParameters,
        callback: Callable[..., Any],
        session_id: ua.NodeId,
        request_callback: Callable[..., Any] | None = None,
    ) -> ua.CreateSubscriptionResult:
        if len(self.subscriptions) >= self.iserver.max_subscriptions:
            raise ua.uaerrors.BadTooManySubscriptions
        self._revise(params)
        self._sub_id_counter += 1
        result = ua.CreateSubscriptionResult(
            self._sub_id_counter,
            params.RequestedPublishingInterval,
            params.RequestedLifetimeCount,
            params.RequestedMaxKeepAliveCount,
        )
        subscription = _Subscription(
            self,
            result,
            self.aspace,
            callback,
            session_id,
            request_callback=request_callback,
            delete_callback=lambda: self.subscriptions.pop(result.SubscriptionId, None),
            no_acks_limit=_UNACKNOWLEDGED,
            publishing_enabled=params.PublishingEnabled,
            max_notifications_per_publish=params.MaxNotificationsPerPublish,
        )
        await subscription.start()
        self.subscriptions[result.SubscriptionId] = subscription
        return result

    def modify_subscription(
        self, params: ua.ModifySubscriptionParameters
    ) -> ua.ModifySubscriptionResult:
        self._revise(params)
        return super().modify_subscription(params)

    def _revise(
        self, params: ua.CreateSubscriptionParameters | ua.ModifySubscriptionParameters
    ) -> None:
        """By the rules of OPC UA Part 4 for CreateSubscription, which asyncua does not keep."""
        interval = max(_FASTEST_PUBLISHING_MS, params.RequestedPublishingInterval)
        keep_alive = self._clamp_keep_alive_count(max(1, params.RequestedMaxKeepAliveCount))
        lifetime = self._clamp_lifetime_count(params.RequestedLifetimeCount)
        params.RequestedPublishingInterval = interval
        params.RequestedMaxKeepAliveCount = keep_alive
        params.RequestedLifetimeCount = max(lifetime, 3 * keep_alive)

    async def transfer_subscriptions(
        self, params: ua.TransferSubscriptionsParameters, session_id: ua.NodeId, callback: Any
    ) -> Any:
        # asyncua would go on looking for Publish requests on the old connection.
        for number in self.subscriptions.keys() & params.SubscriptionIds:
            self.subscriptions[number].pub_request_callback = callback.__self__.get_publish_request
        return await super().transfer_subscriptions(params, session_id, callback)

    def listeners(self) -> list["_Subscription"]:
        """Those that watch a tag over an open connection. Only they can hold the plant back."""
        return [
            subscription
            for subscription in self.subscriptions.values()
            if isinstance(subscription, _Subscription) and subscription.listening
        ]

    async def subscribed(self) -> None:
        """Wait until a client has created its items and been sent their first values."""
        while not self._settled():
            await asyncio.sleep(_RECHECK_SECONDS)
        await self.deliver(self.archive.now)

    def _settled(self) -> bool:
        listeners = self.listeners()
        return any(each.sent_at for each in listeners) and all(
            time.monotonic() - each.items.last_added >= SETTLE_SECONDS for each in listeners
        )

    async def deliver(self, until: int) -> None:
        """Wait until every listener has heard a publish time of `until`, and is few rows behind."""
        began = time.monotonic()
        urged: set[_Subscription] = set()
        while late := [each for each in self.listeners() if each.lags(until)]:
            self.progress.clear()
            for subscription in late:
                if subscription not in urged:
                    # Once only: each try that finds no Publish request counts against its lifetime.
                    urged.add(subscription)
                    subscription.owed_until = until
                    await subscription.publish_results()
                elif time.monotonic() - max(began, subscription.sent_at) > STALL_SECONDS:
                    subscription.stalled = True
                    log.warning(
                        "a client has taken nothing for %g s; it no longer holds the plant back",
                        STALL_SECONDS,
                    )
            # A listener that hangs up makes no progress, so look again now and then.
            with suppress(TimeoutError):
                async with asyncio.timeout(_RECHECK_SECONDS):
                    await self.progress.wait()


class _Subscription(InternalSubscription):  # type: ignore[misc]
    def __init__(self, service: Subscriptions, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.service = service
        self.items = self.monitored_item_srv = Items(self, service.archive, service.columns)
        self.cursor = service.archive.end
        self.sent_until = self.owed_until = np.iinfo(np.int64).min
        self.sent_at = 0.0
        self.stalled = False

    @property
    def listening(self) -> bool:
        processor = self.pub_result_callback.__self__
        watching = bool(self.items.watched) and self._publishing_enabled
        return watching and not self.stalled and not processor._transport.is_closing()

    def lags(self, until: int) -> bool:
        unsent = self.service.archive.end - self.cursor
        return self.sent_until < until or unsent > 2 * self.service.window

    async def publish_results(self, requestdata: Any = None) -> Any:
        await self.items.sample_clocks()
        return await super().publish_results(requestdata)

    def has_published_results(self) -> bool:
        unsent = self._publishing_enabled and self.cursor < self.service.archive.end
        return unsent or self.sent_until < self.owed_until or super().has_published_results()

    def _pop_triggered_datachanges(self, result: ua.PublishResult, limit: int | None = None) -> int:
        queued = self._pop_notifications(self._triggered_datachanges, None)
        archive, table = self.service.archive, self.items.table()
        # Only a subscription whose client was away or stalled can be this far behind.
        oldest = max(archive.first, archive.end - max(self.items.queue, 4 * MESSAGE_ROWS))
        start = max(self.cursor, oldest)
        rows = self.service.window if limit is None else max(1, limit // max(1, len(table)))
        frames = range(start, min(archive.end, start + min(rows, self.service.window)))
        count, packed = 0, b""
        if frames:
            count, packed = pack_changes(archive, frames, table, overflowed=start > self.cursor)
        self.cursor = frames.stop
        if queued or count:
            notification = data_change_notification(queued, count, packed)
            result.NotificationMessage.NotificationData.append(notification)
        return 0

    def _pop_publish_result(self) -> ua.PublishResult:
        result = super()._pop_publish_result()
        archive = self.service.archive
        behind = self._publishing_enabled and self.cursor < archive.end
        self.sent_until = archive.time(self.cursor) - TICK if behind else archive.now
        result.NotificationMessage.PublishTime = to_datetime(self.sent_until)
        result.MoreNotifications = result.MoreNotifications or behind
        self.sent_at, self.stalled = time.monotonic(), False
        self.service.progress.set()
        return result
