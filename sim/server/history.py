"""Raw history reads from the archive, in pages. asyncua's own truncate with no continuation."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

import numpy as np
from asyncua import ua
from asyncua.server.history import HistoryManager
from asyncua.server.internal_server import InternalServer
from numpy.typing import NDArray

from offnorm.sim.server.archive import Archive, from_datetime

PAGE = 1000


class History(HistoryManager):  # type: ignore[misc]
    def __init__(
        self, iserver: InternalServer, archive: Archive, columns: Mapping[ua.NodeId, int]
    ) -> None:
        super().__init__(iserver)
        self._archive = archive
        self._columns = columns

    async def read_history(self, params: ua.HistoryReadParameters) -> list[ua.HistoryReadResult]:
        if params.ReleaseContinuationPoints:
            return [ua.HistoryReadResult() for _ in params.NodesToRead]
        return [self._page(params.HistoryReadDetails, node) for node in params.NodesToRead]

    def _page(self, details: Any, node: ua.HistoryReadValueId) -> ua.HistoryReadResult:
        if node.NodeId not in self.iserver.aspace:
            return _refusal(ua.StatusCodes.BadNodeIdUnknown)
        raw = isinstance(details, ua.ReadRawModifiedDetails) and not details.IsReadModified
        if not raw or node.NodeId not in self._columns:
            return _refusal(ua.StatusCodes.BadHistoryOperationUnsupported)
        column = self._columns[node.NodeId]
        frames, backwards = self._frames(details, column)
        # The continuation point is the number of the next frame, so it needs no state here.
        if node.ContinuationPoint:
            if len(node.ContinuationPoint) != 8:
                return _refusal(ua.StatusCodes.BadContinuationPointInvalid)
            resume = int.from_bytes(node.ContinuationPoint, signed=True)
            frames = frames[frames <= resume if backwards else frames >= resume]
        size = min(details.NumValuesPerNode or PAGE, PAGE)
        values = [self._archive.data_value(int(frame), column) for frame in frames[:size]]
        return ua.HistoryReadResult(
            ua.StatusCode(ua.StatusCodes.Good if values else ua.StatusCodes.GoodNoData),
            int(frames[size]).to_bytes(8) if len(frames) > size else None,
            ua.HistoryData(values),
        )

    def _frames(
        self, details: ua.ReadRawModifiedDetails, column: int
    ) -> tuple[NDArray[np.intp], bool]:
        """The frames asked for, in the order asked for: the start is included, the end is not."""
        archive = self._archive
        frames = archive.recorded(archive.first, archive.end, column)
        times = archive.times[frames - archive.first]
        start, end = _given(details.StartTime), _given(details.EndTime)
        backwards = start is None or (end is not None and end < start)
        if start is None:
            start, end = archive.now if end is None else end, None
        if backwards:
            frames, times, start = frames[::-1], -times[::-1], -start
            end = None if end is None else -end
        low = int(np.searchsorted(times, start))
        high = len(times) if end is None else int(np.searchsorted(times, max(end, start + 1)))
        if details.ReturnBounds:
            low, high = max(0, int(np.searchsorted(times, start, "right")) - 1), high + 1
        return frames[low:high], backwards


def _given(moment: datetime | None) -> int | None:
    """OPC UA leaves a time open by sending the first moment of 1601."""
    return None if moment is None or moment.year <= 1601 else from_datetime(moment)


def _refusal(code: int) -> ua.HistoryReadResult:
    return ua.HistoryReadResult(ua.StatusCode(code))
