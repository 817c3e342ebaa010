"""What a person may choose. Everything else is chosen from the training data."""

from dataclasses import dataclass

from offnorm.models.errors import ModelError
from offnorm.models.monitors.table import MONITORS, method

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
    mode_change_samples: the longest that a signalled change of mode goes unscored.
    """

    monitors: tuple[str, ...] = ()
    false_rate: float = 0.005
    on_delay: int = 4
    off_delay: int = 5
    deadband: float = 0.1
    context: tuple[str, ...] = ()
    steps: tuple[str, ...] = ()
    mode_change_samples: int = 1500

    def __post_init__(self) -> None:
        for name in self.monitors:
            if name not in MONITORS:
                raise ModelError(f"unknown monitor {name!r}; choose from {', '.join(MONITORS)}")
        for key, (low, high) in _RANGES.items():
            if not low <= (value := getattr(self, key)) <= high:
                raise ModelError(f"{key} is {value}; it must be between {low:g} and {high:,}")

    def monitors_for(self, *, batch: bool) -> tuple[str, ...]:
        """The monitors that a batch or a continuous unit runs."""
        defaults = ("mdngnpe" if batch else "mpnmf", "innovations")
        return tuple(dict.fromkeys(self.monitors)) or defaults

    def statistics_for(self, *, batch: bool) -> tuple[str, ...]:
        monitors = self.monitors_for(batch=batch)
        names = [f"{monitor}.{name}" for monitor in monitors for name in method(monitor).statistics]
        return (*names, "batch.overrun") if batch else tuple(names)
