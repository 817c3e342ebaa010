"""The six faults of Hui and Zhao (2020). Each acts on a real input, so the culture responds."""

from collections.abc import Mapping
from typing import NamedTuple

from offnorm.sim.penicillin.broth import Inputs

RAMP_HOURS = 250


class Fault(NamedTuple):
    description: str
    input: str
    step: float = 0.0  # as a share of the input
    ramp: float = 0.0  # in the input's own unit, reached after RAMP_HOURS


FAULTS = {
    1: Fault("Aeration steps up by 5 %", "aeration", step=0.05),
    2: Fault("Aeration ramps up by 0.4 L/h in 250 h", "aeration", ramp=0.4),
    3: Fault("Agitator power steps up by 4 %", "power", step=0.04),
    4: Fault("Agitator power ramps down by 0.5 W in 250 h", "power", ramp=-0.5),
    5: Fault("Glucose feed steps up by 9 %", "feed", step=0.09),
    6: Fault("Glucose feed ramps up by 0.008 L/h in 250 h", "feed", ramp=0.008),
}


def disturb(inputs: Inputs, hour: int, onsets: Mapping[int, int], severity: float) -> Inputs:
    """The inputs at this hour of a batch, given the hour at which each fault begins."""
    for number, onset in onsets.items():
        if hour >= onset:
            fault = FAULTS[number]
            stepped = getattr(inputs, fault.input) * (1 + severity * fault.step)
            value = stepped + severity * fault.ramp * (hour - onset) / RAMP_HOURS
            inputs = inputs._replace(**{fault.input: value * (value > 0)})
    return inputs
