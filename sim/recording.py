"""Rows that are already known: a user's file, an export, or a run that ships with the package."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from offnorm.sim.plant import Floats, Tag


@dataclass(frozen=True)
class Recording:
    """times: (n,) microseconds since 1970 UTC. values: (n, tags), NaN where there is no number."""

    tags: tuple[Tag, ...]
    times: NDArray[np.int64]
    values: Floats
    labels: Mapping[str, Sequence[str]] = field(default_factory=dict)
