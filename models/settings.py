"""What a person may choose. Everything else is chosen from the training data."""

from dataclasses import dataclass, fields
from enum import StrEnum
from typing import Any

from offnorm.models.errors import ModelError
from offnorm.models.monitors.table import MONITORS, method


class Kind(StrEnum):
    """What a tag is, and so how it is watched."""

    MEASUREMENT = "measurement"
    COUNTER = "counter"
    ANGLE = "angle"
    STATE = "state"
    ANALYSER = "analyser"
    SET_POINT = "set point"


ALARM_KEYS = ("on_delay", "off_delay", "deadband", "mode_change_samples", "settle_after")
"""The settings that can be changed without training."""
LEARNED_KEYS = ("monitors", "false_rate", "context", "steps", "kinds", "codes")
NEVER = 2**62
_RANGES = {
    "false_rate": (1e-5, 0.2),
    "on_delay": (1, 100_000),
    "off_delay": (1, 100_000),
    "deadband": (0.0, 0.9),
    "mode_change_samples": (0, 10_000_000),
}


@dataclass(frozen=True)
class Settings:
    """How a unit is watched.

    monitors:   names from MONITORS; none means the defaults for the kind of unit.
    false_rate: the share of normal samples whose index may exceed 1, over all monitors together.
    on_delay:   samples in a row above 1 that raise an alarm.
    off_delay:  samples in a row at or below 1 - deadband that clear it.
    context:    tags that help predict the others and are never blamed.
    steps:      the steps that are watched; none means all.
    mode_change_samples: the longest that a signalled change of mode goes unscored. None
                means as long as such changes took in the history.
    settle_after: the microseconds for which an alarm must be steady to become a change, or NEVER.
    kinds:      pairs of a tag and its kind, where that is not to be recognised from the data.
    codes:      pairs of a tag and the values that mean "missing" in it, likewise.
    """

    monitors: tuple[str, ...] = ()
    false_rate: float = 0.005
    on_delay: int = 4
    off_delay: int = 5
    deadband: float = 0.1
    context: tuple[str, ...] = ()
    steps: tuple[str, ...] = ()
    mode_change_samples: int | None = None
    settle_after: int = 2 * 86_400 * 10**6
    kinds: tuple[tuple[str, str], ...] = ()
    codes: tuple[tuple[str, tuple[float, ...]], ...] = ()

    def __post_init__(self) -> None:
        # They may have come through JSON, which has lists only.
        for field in fields(self):
            object.__setattr__(self, field.name, _with_tuples(getattr(self, field.name)))
        for name in self.monitors:
            if name not in MONITORS:
                raise ModelError(f"unknown monitor {name!r}; choose from {', '.join(MONITORS)}")
        for key, (low, high) in _RANGES.items():
            if (value := getattr(self, key)) is not None and not low <= value <= high:
                raise ModelError(f"{key} is {value}; it must be between {low:g} and {high:,}")

    def monitors_for(self, *, batch: bool) -> tuple[str, ...]:
        """The monitors that a batch or a continuous unit runs."""
        defaults = ("mdngnpe", "innovations") if batch else ("mpnmf", "innovations", "contrasts")
        return tuple(dict.fromkeys(self.monitors)) or defaults

    def statistics_for(self, *, batch: bool) -> tuple[str, ...]:
        return statistics_of(self.monitors_for(batch=batch), batch=batch)


def statistics_of(monitors: tuple[str, ...], *, batch: bool) -> tuple[str, ...]:
    """Those of the monitors, and then any that the model adds."""
    names = [f"{monitor}.{name}" for monitor in monitors for name in method(monitor).statistics]
    own = ["batch.overrun"] if batch else ["contrasts.held"] * ("contrasts" in monitors)
    return (*names, *own)


def _with_tuples(value: Any) -> Any:
    return tuple(map(_with_tuples, value)) if isinstance(value, list | tuple) else value
