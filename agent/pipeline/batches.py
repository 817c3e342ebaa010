"""Batch tracking: makes sure that no batch is scored from the wrong position."""

from offnorm.agent.pipeline.samples import Samples
from offnorm.models.rows import IDLE, UNKNOWN, Labels


class BatchTracker:
    """Marks the first sample of a batch whose start was not seen as UNKNOWN.

    That is the model's sign that the batch was joined midway. It is stored with the sample, so an
    exported file says the same.
    """

    def __init__(self, period: int, idle: str | None) -> None:
        self._period = period
        self._idle = idle
        self._batch: str | None = None
        self._time: int | None = None

    def resume(self, labels: Labels, time: int) -> None:
        """Go on from stored samples."""
        self._batch = next((label for label in labels[::-1] if label != UNKNOWN), None)
        self._time = time

    def follow(self, samples: Samples) -> Labels:
        assert samples.rows.times is not None
        labels = samples.rows.controls["batch"].copy()
        times, changed = samples.rows.times.tolist(), samples.changed["batch"]
        for row, (label, time) in enumerate(zip(labels.tolist(), times, strict=True)):
            if self._is_idle(label, changed[row]):
                labels[row] = label = IDLE
            if label not in (self._batch, UNKNOWN):
                adjacent = self._time is not None and 0 < time - self._time <= self._period
                if label != IDLE and not adjacent and not changed[row]:
                    labels[row] = UNKNOWN
                self._batch = label
            self._time = time
        return labels

    def _is_idle(self, label: str, changed: bool) -> bool:
        if self._idle is not None:
            return label == self._idle
        # A number cannot be empty, so PLCs write 0. But a tag that was empty can say so itself.
        is_a_batch = self._batch == label or (changed and self._batch in (None, IDLE))
        return label == "0" and not is_a_batch
