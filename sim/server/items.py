"""What one subscription watches. As in subscriptions.py, private methods are overridden."""

import time
from collections.abc import Mapping
from typing import Any

import numpy as np
from asyncua import ua
from asyncua.server.internal_subscription import InternalSubscription
from asyncua.server.monitored_item_service import MonitoredItemService, MonitoredItemValues
from asyncua.ua.uaprotocol_auto import DataChangeFilter
from numpy.typing import NDArray

from offnorm.sim.server.archive import Archive

STATUS = ua.NodeId(ua.ObjectIds.Server_ServerStatus)
CLOCK = ua.NodeId(ua.ObjectIds.Server_ServerStatus_CurrentTime)
_UNSUPPORTED = ua.StatusCode(ua.StatusCodes.BadMonitoredItemFilterUnsupported)


class Items(MonitoredItemService):  # type: ignore[misc]
    """Notes which tags are watched. asyncua itself sends each item's first value."""

    def __init__(
        self, subscription: InternalSubscription, archive: Archive, columns: Mapping[ua.NodeId, int]
    ) -> None:
        super().__init__(subscription, subscription.monitored_item_srv.aspace)
        self.watched: dict[int, tuple[int, int, int]] = {}
        self.queue = 0
        self.last_added = 0.0
        self._archive = archive
        self._columns = columns
        self._clocks: dict[int, tuple[int, ua.NodeId]] = {}
        self._table: NDArray[np.int64] | None = None

    def table(self) -> NDArray[np.int64]:
        if self._table is None:
            self._table = np.array(list(self.watched.values()), np.int64).reshape(-1, 3)
        return self._table

    async def sample_clocks(self) -> None:
        """Clients watch the server's time as a sign of life, and nothing writes it."""
        for handle, node in self._clocks.values():
            await super().trigger_datachange(handle, node, ua.AttributeIds.Value)

    async def trigger_datachange(
        self, handle: int, nodeid: ua.NodeId, attr: ua.AttributeIds
    ) -> None:
        mid = self._monitored_datachange[handle]
        item = self._monitored_items[mid]
        if attr == ua.AttributeIds.Value and nodeid in self._columns:
            self._watch(mid, self._columns[nodeid], self._archive.end)
            item.mvalue = MonitoredItemValues()  # so that the value is sent, changed or not
            self.last_added = time.monotonic()
        elif attr == ua.AttributeIds.Value and nodeid in (STATUS, CLOCK):
            self._clocks[mid] = (handle, nodeid)
        await super().trigger_datachange(handle, nodeid, attr)

    async def _create_data_change_monitored_item(
        self, params: ua.MonitoredItemCreateRequest, read_denial: Any
    ) -> ua.MonitoredItemCreateResult:
        if _filters(params.RequestedParameters):
            return ua.MonitoredItemCreateResult(_UNSUPPORTED)
        result = await super()._create_data_change_monitored_item(params, read_denial)
        result.RevisedSamplingInterval = 0  # every change is reported
        return result

    def _modify_monitored_item(
        self, params: ua.MonitoredItemModifyRequest
    ) -> ua.MonitoredItemModifyResult:
        mid, wanted = params.MonitoredItemId, params.RequestedParameters
        item = self._monitored_items.get(mid)
        if item is None or item.callback_handle is None:  # unknown, or one for events
            return super()._modify_monitored_item(params)
        if _filters(wanted):
            return ua.MonitoredItemModifyResult(_UNSUPPORTED)
        item.client_handle = wanted.ClientHandle
        item.queue_size = self._revise_queue_size(wanted.QueueSize)
        if mid in self.watched:
            self._watch(mid, *self.watched[mid][1:])
        return ua.MonitoredItemModifyResult(ua.StatusCode(), 0, item.queue_size)

    async def _set_monitoring_mode(self, mode: ua.MonitoringMode, mid: int) -> ua.StatusCode:
        if mode != ua.MonitoringMode.Reporting:
            self._forget(mid)
        return await super()._set_monitoring_mode(mode, mid)

    def _delete_monitored_items(self, mid: int) -> ua.StatusCode:
        self._forget(mid)
        return super()._delete_monitored_items(mid)

    def _watch(self, mid: int, column: int, since: int) -> None:
        item = self._monitored_items[mid]
        self.watched[mid] = (item.client_handle, column, since)
        self.queue = max(self.queue, item.queue_size)
        self._table = None

    def _forget(self, mid: int) -> None:
        self.watched.pop(mid, None)
        self._clocks.pop(mid, None)
        self._table = None


def _filters(parameters: ua.MonitoringParameters) -> bool:
    """Whether the client asks for less than every change, which is all that this server sends."""
    wanted = parameters.Filter
    if not isinstance(wanted, DataChangeFilter):  # as decoded; ua's class is a subclass
        return bool(wanted)
    deadband = wanted.DeadbandType != ua.DeadbandType.None_ and wanted.DeadbandValue != 0
    return bool(deadband or wanted.Trigger == ua.DataChangeTrigger.Status)
