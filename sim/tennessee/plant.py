"""Tennessee Eastman as a plant that the server and `sim export` can run."""

from offnorm.sim.plant import MINUTE, Plant, Row, Tripped
from offnorm.sim.settings import Setup
from offnorm.sim.tennessee.control.modes import MODES
from offnorm.sim.tennessee.simulation import EXTRA_TAGS, FAULT_DESCRIPTIONS, TAGS, Simulation


class TennesseeEastman(Plant):
    """With no mode, as in the Braatz files. With one, under Ricker's control and already settled.

    The mode label is what an operator would select: it shows the goal as soon as a change begins.
    """

    tags = TAGS
    extra_tags = EXTRA_TAGS
    period = 3 * MINUTE
    faults = FAULT_DESCRIPTIONS
    modes = MODES
    settings = ("mode",)
    run_rows = 960
    normal_rows = 160

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        modes = None if setup.mode is None else [setup.mode]
        self._simulation = Simulation([setup.seed], modes)
        self.controls = ("mode",) if modes else ()
        self.modes = MODES if modes else {}

    def step(self) -> Row:
        simulation = self._simulation
        if not simulation.trips:
            values = simulation.rows(1)[0, 0]
        if simulation.trips:
            raise Tripped(simulation.trips[0])
        return Row(values, {"mode": str(simulation.modes[0])} if self.modes else {})

    def start_fault(self, number: int) -> None:
        self._simulation.start_fault(number)

    def clear_fault(self, number: int) -> None:
        self._simulation.clear_fault(number)

    def change_mode(self, number: int) -> None:
        self._simulation.change_mode(number)
