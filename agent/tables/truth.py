"""Which rows of a file are known to be faulty."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from offnorm.agent.errors import InputError
from offnorm.agent.tables.times.spans import Span
from offnorm.models.rows import Flags, Ints, Labels


@dataclass(frozen=True)
class Truth:
    """At most one way of marking faults. With none, every row is normal.

    column:    0, false, no, ok and normal are normal; empty is not known; all else is a fault.
    fault_row: the first faulty row of the file, or of each batch, counted from 1.
    faults:    stretches of time.
    counted, skip_rows: rows outside the one, or among the other, are scored but not counted.
    """

    column: str | None = None
    fault_row: int | None = None
    faults: Sequence[Span] = ()
    counted: Span = field(default_factory=Span)
    skip_rows: int = 0

    def __post_init__(self) -> None:
        if (self.column is not None) + (self.fault_row is not None) + bool(self.faults) > 1:
            raise InputError(
                "give only one of --label-column, --fault-row, and --fault or --events"
            )

    def mark(
        self, times: Ints | None, starts: Flags, copies: Ints, labels: Labels | None
    ) -> tuple[Flags, Flags]:
        """Which samples are faulty, and which count.

        `starts` marks the first of a file or batch. Each stands for `copies` rows of the file.
        """
        rows = np.cumsum(copies)
        counted = self.counted.holds(times, len(rows)) & (rows > self.skip_rows)
        faulty = np.zeros(len(rows), dtype=bool)
        if labels is not None:
            normal = {x for x in set(labels) if re.fullmatch(r"(?i)-?0|false|no|ok|normal", x)}
            unknown = {x for x in set(labels) if re.fullmatch(r"(?i)|\?|nan|#?n/?a|null", x)}
            if not normal and len(set(labels) - unknown) > 1:
                raise InputError(f"column {self.column!r} marks no row as normal, with 0")
            faulty = np.array([label not in normal for label in labels])
            counted &= [label not in unknown for label in labels]
        if self.fault_row is not None:
            faulty = rows - np.maximum.accumulate((rows - copies) * starts) >= self.fault_row
        for span in self.faults:
            faulty |= span.holds(times, len(rows))
        return faulty, counted
