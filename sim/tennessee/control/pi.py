"""The one control law that both structures use."""

from offnorm.sim.tennessee.runs import Value


class PI:
    """Proportional and integral action in incremental form, which cannot wind up.

    `reset` is the integral time and `period` the time between calls, in the same unit. With
    vectors for the gain, the reset and the error, one object is a bank of loops.
    """

    def __init__(self, gain: Value, reset: Value, period: float) -> None:
        self._gain = gain
        self._gain_with_integral = gain * (1 + period / reset)
        self.last_error: Value = 0.0

    def move(self, error: Value) -> Value:
        """How far the output moves."""
        move = self._gain_with_integral * error - self._gain * self.last_error
        self.last_error = error
        return move
