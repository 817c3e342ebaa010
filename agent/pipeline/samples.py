"""What the sampler hands on: a unit's values and qualities on its time grid."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from offnorm.models.rows import UNKNOWN, Control, Flags, Rows

Qualities = NDArray[np.uint8]

STATE_WORDS = {
    **dict.fromkeys(("on", "run", "running", "started", "open", "opened", "yes", "active"), 1.0),
    **dict.fromkeys(("off", "stop", "stopped", "closed", "shut", "no", "inactive"), 0.0),
    "true": 1.0,
    "false": 0.0,
}
"""What a tag with two states may say in place of a number, in any case."""


class Quality(IntEnum):
    """Why a value is or is not there. The numbers are stored, so never reuse one."""

    GOOD = 0
    UNCERTAIN = 1
    BAD = 2
    ABSENT = 3  # the server has no such node, or has not sent its value
    NOT_A_NUMBER = 4  # text, an array, a structure, NaN or infinity
    OUT_OF_RANGE = 5
    OUT_OF_SERVICE = 6
    MISSING_CODE = 7  # such as -9999


@dataclass(frozen=True)
class Samples:
    """One or more consecutive samples of one unit.

    rows:    values are NaN wherever the quality is not GOOD; control labels are as the server sent.
    quality: (n, tags)
    changed: (n,) for each control tag: it was seen to go from one known value to another since the
             sample before. A first value after subscribing is no change.
    """

    rows: Rows
    quality: Qualities
    changed: Mapping[Control, Flags] = field(default_factory=dict)

    def __getitem__(self, which: slice | Flags) -> "Samples":
        changed = {role: flags[which] for role, flags in self.changed.items()}
        return Samples(self.rows[which], self.quality[which], changed)


def state_of(text: object) -> float:
    """1 or 0 for one of the STATE_WORDS, and NaN for anything else."""
    return STATE_WORDS.get(str(text).strip().lower(), np.nan)


def running_label(label: str) -> str:
    """A running tag as "1" or "0". What plainly says neither is not known, and so is not scored."""
    if re.fullmatch(r"(?i)0|false|off|no|stop(ped)?", label):
        return "0"
    return "1" if re.fullmatch(r"(?i)-?[\d.]+|true|on|yes|run(ning)?", label) else UNKNOWN
