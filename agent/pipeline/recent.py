"""A unit's latest samples, kept to warm a model after a swap."""

from collections import deque

from offnorm.models.rows import IDLE, UNKNOWN, Rows

LEAST_ROWS = 200
MOST_BATCH_ROWS = 50_000
# Many small arrays cost far more than their numbers.
_JOIN_EVERY = 32


class Recent:
    """At least `keep` rows, and all of the running batch: its start fixes its position."""

    def __init__(self) -> None:
        self.keep = LEAST_ROWS
        self._joined: deque[Rows] = deque()
        self._loose: list[Rows] = []
        self._count = 0
        self._batch = IDLE
        self._in_batch = 0

    def add(self, rows: Rows) -> None:
        self._loose.append(rows)
        self._count += len(rows)
        for label in rows.controls["batch"].tolist() if "batch" in rows.controls else ():
            if label not in (self._batch, UNKNOWN):
                # Rows of unknown id just before a batch are what says that it was joined midway.
                self._batch, self._in_batch = label, 1
            self._in_batch += self._batch != IDLE
        if len(self._loose) >= _JOIN_EVERY or len(rows) >= _JOIN_EVERY:
            self._joined.append(Rows.join(self._loose))
            self._loose.clear()
            while self._count - len(self._joined[0]) >= self._wanted:
                self._count -= len(self._joined.popleft())

    @property
    def _wanted(self) -> int:
        return max(self.keep, min(self._in_batch, MOST_BATCH_ROWS))

    def rows(self) -> Rows | None:
        if not self._count:
            return None
        rows = Rows.join([*self._joined, *self._loose])[-self._wanted :]
        if self._in_batch > MOST_BATCH_ROWS:
            rows.controls["batch"][0] = UNKNOWN
        return rows
