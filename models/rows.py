"""A block of samples: what a model learns from and scores, live or from a file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Labels = NDArray[np.object_]

Control = Literal["batch", "step", "mode", "running"]

CONTROL_COLUMNS: dict[Control, str] = {
    "batch": "batch",
    "step": "step",
    "running": "running",
    "mode": "mode_tag",  # `mode` is the mode that the model identified
}
"""The column that offnorm writes each control tag in."""

IDLE = ""
"""The batch label between batches."""
UNKNOWN = "?"
"""The label of a control tag whose value is not known. Such a row is not scored."""


@dataclass(frozen=True)
class Rows:
    """Samples in the order they happened.

    values:   (n, tags); NaN is missing.
    times:    (n,) microseconds since 1970 UTC, or None for evenly spaced rows.
    controls: (n,) text labels for each control tag that the unit has. "running" is "1" or "0".
    """

    tags: tuple[str, ...]
    values: Floats
    times: Ints | None = None
    controls: Mapping[Control, Labels] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, which: slice | NDArray[Any]) -> Self:
        return type(self)(
            self.tags,
            self.values[which],
            None if self.times is None else self.times[which],
            {role: labels[which] for role, labels in self.controls.items()},
        )

    @classmethod
    def join(cls, blocks: Sequence[Self]) -> Self:
        """One block from several with the same tags and controls."""
        times = [block.times for block in blocks if block.times is not None]
        return cls(
            blocks[0].tags,
            np.concatenate([block.values for block in blocks]),
            np.concatenate(times) if len(times) == len(blocks) else None,
            {
                role: np.concatenate([block.controls[role] for block in blocks])
                for role in blocks[0].controls
            },
        )
