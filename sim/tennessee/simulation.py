"""Plant, instruments, faults and control stepped together, for one run or a batch of them."""

from collections.abc import Callable, Sequence

import numpy as np

from offnorm.sim.errors import SimError
from offnorm.sim.plant import Floats, require
from offnorm.sim.tennessee.control.lyman_georgakis import LymanGeorgakis
from offnorm.sim.tennessee.control.modes import MODES
from offnorm.sim.tennessee.control.ricker import Ricker
from offnorm.sim.tennessee.faults import FAULTS, Disturbances
from offnorm.sim.tennessee.instruments import ANALYSER_TAGS, SENSOR_TAGS, Instruments
from offnorm.sim.tennessee.interlocks import Interlocks
from offnorm.sim.tennessee.process import Process, Snapshot
from offnorm.sim.tennessee.randomness import Randomness
from offnorm.sim.tennessee.runs import Runs
from offnorm.sim.tennessee.state import VALVE_POSITIONS, published_state, settled_state
from offnorm.sim.tennessee.valves import VALVE_TAGS, VALVES

TAGS = (*SENSOR_TAGS, *VALVE_TAGS[:-1])
"""The 33 that monitoring studies use. The agitator never moves, and the analysers are slow."""
EXTRA_TAGS = (VALVE_TAGS[-1], *ANALYSER_TAGS)
COLUMNS = tuple(tag.name for tag in TAGS + EXTRA_TAGS)

FAULT_DESCRIPTIONS = {number: fault.description for number, fault in FAULTS.items()}
ROW_HOURS = 0.05


class Simulation:
    """One run for each seed, under Lyman and Georgakis's control or, given `modes`, Ricker's.

    `start` gives the state in which a mode begins. Commands act on the next row. A run that trips
    stands still from then on, with its cause in `trips`, while the rest of its batch goes on.

    The step is explicit Euler at the control structure's own length. It is part of the benchmark
    and no accuracy setting: noise is drawn each step, and the tuning counts on the lags.

    >>> batch = Simulation(seeds=[1, 2])
    >>> batch.start_fault(4, run=1)
    >>> batch.rows(3).shape
    (2, 3, 53)
    """

    def __init__(
        self,
        seeds: Sequence[int],
        modes: Sequence[int] | None = None,
        start: Callable[[int], Floats] = settled_state,
    ) -> None:
        if not len(seeds) or min(seeds) < 0:
            raise SimError("each run needs a seed, a whole number from 0 up")
        if modes is not None and len(modes) != len(seeds):
            raise SimError(f"{len(seeds)} seeds need {len(seeds)} modes, not {len(modes)}")
        self._runs = runs = Runs(len(seeds))
        if modes is None:
            self.state: Floats = runs.spread(published_state(None))
        else:
            for mode in modes:
                require("mode", mode, MODES)
            self.state = runs.gather([start(mode) for mode in modes])
        self.trips: dict[int, str] = {}

        randomness = Randomness(runs, seeds)
        self._disturbances = Disturbances(runs, randomness)
        self._process = Process(runs, self.state, self._disturbances.at(0))
        self._interlocks = Interlocks(runs)
        step = LymanGeorgakis.step if modes is None else Ricker.step
        _, plant = self._process.evaluate(self.state)
        self._instruments = Instruments(runs, randomness, plant, step)
        positions = self.state[VALVE_POSITIONS]
        self._control = (
            LymanGeorgakis(runs)
            if modes is None
            else Ricker(runs, modes, self._instruments.readings, positions)
        )

        self._steps = 0
        self._step_lengths = np.full_like(self.state, step)
        self._faults: list[set[int]] = [set() for _ in seeds]
        self._held: dict[tuple[str, int], float] = {}  # (valve, run): its fixed output

    @property
    def modes(self) -> list[int]:
        """The mode that each run is in or on its way to; empty without Ricker's control."""
        return self._control.schedule.modes if isinstance(self._control, Ricker) else []

    def start_fault(self, number: int, run: int = 0) -> None:
        require("fault", number, FAULT_DESCRIPTIONS)
        for valve in FAULTS[number].holds:
            self._held.setdefault((valve, run), self._control.nominal(valve, run))
        self._faults[run].add(number)
        self._switch_faults()

    def clear_fault(self, number: int, run: int = 0) -> None:
        require("fault", number, FAULT_DESCRIPTIONS)
        for valve in FAULTS[number].holds:
            self._held.pop((valve, run), None)
        self._faults[run].discard(number)
        self._switch_faults()

    def change_mode(self, mode: int, run: int = 0) -> None:
        if not isinstance(self._control, Ricker):
            raise SimError("this control structure holds the base case only; start with --mode 1")
        require("mode", mode, MODES)
        self._control.schedule.change(run, mode)

    def rows(self, count: int) -> Floats:
        """The next rows, three minutes apart, as (runs, count, columns)."""
        rows = np.empty((self._runs.count, count, len(COLUMNS)))
        for row in range(count):
            self._run_to_next_row()
            shown = self._instruments.readings | dict(
                zip(VALVES, self._control.outputs, strict=True)
            )
            rows[:, row] = np.array([shown[name] for name in COLUMNS]).T
        return rows

    def _switch_faults(self) -> None:
        self._disturbances.switch(self._faults)
        self._process.valves.stick(
            [{valve for number in on for valve in FAULTS[number].sticks} for on in self._faults]
        )

    def _run_to_next_row(self) -> None:
        control, instruments = self._control, self._instruments
        steps_per_row = round(ROW_HOURS / control.step)
        while True:
            self._process.valves.command(control.outputs)
            while True:
                clock = self._steps + control.lead
                plant = self._step()
                if clock % control.interval == 0:
                    break
            instruments.read_sensors(plant)
            control.act(clock, instruments.readings)
            for (valve, run), output in self._held.items():
                self._runs.columns(control.outputs)[VALVES.index(valve), run] = output
            if clock and clock % steps_per_row == 0:
                return

    def _step(self) -> Snapshot:
        """Advance one step, and return the plant as it was at the start of it."""
        now = self._steps * self._control.step
        if self._disturbances.changed(now):
            self._process.impose(self._disturbances.at(now))
        rates, plant = self._process.evaluate(self.state)
        for run, cause in self._interlocks.check(plant).items():
            self.trips[run] = cause
            self._runs.columns(self._step_lengths)[:, run] = 0
            self._instruments.silence(run)
        self._instruments.run_analysers(plant, self._steps)
        self.state = self.state + rates * self._step_lengths
        self._steps += 1
        return plant
