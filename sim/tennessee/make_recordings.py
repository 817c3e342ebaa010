"""Make the package's simulated data again: `python -m offnorm.sim.tennessee.make_recordings`."""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from offnorm.sim.plant import Floats
from offnorm.sim.tennessee import recordings
from offnorm.sim.tennessee.control.modes import MODES
from offnorm.sim.tennessee.simulation import TAGS, Simulation
from offnorm.sim.tennessee.state import STATES, published_state

_SETTLING_ROWS, _AVERAGED_ROWS = 1440, 960
_FIRST_SEED = 1000  # clear of the seeds that people try first


def settle() -> Floats:
    """The average state, as (states, modes), long after a start from each published optimum."""
    simulation = Simulation(list(MODES), list(MODES), start=published_state)
    simulation.rows(_SETTLING_ROWS)
    total = np.zeros_like(simulation.state)
    for _ in range(_AVERAGED_ROWS):
        simulation.rows(1)
        total += simulation.state
    return total / _AVERAGED_ROWS


def play() -> Iterator[tuple[Floats, list[int]]]:
    """Row after row of all the recordings as one batch: (runs, tags) values, and the modes."""
    before, after = recordings.DEMO_MODES
    modes = [*recordings.HISTORY_MODES, before]
    demo = recordings.NAMES.index("demo")
    simulation = Simulation(range(_FIRST_SEED, _FIRST_SEED + len(modes)), modes)
    fault_starts, fault_ends = recordings.DEMO_FAULT_ROWS
    for row in range(recordings.HISTORY_ROWS):
        if row == recordings.DEMO_CHANGE_ROW:
            simulation.change_mode(after, demo)
        if row == fault_starts:
            simulation.start_fault(recordings.DEMO_FAULT, demo)
        if row == fault_ends:
            simulation.clear_fault(recordings.DEMO_FAULT, demo)
        yield simulation.rows(1)[:, 0, : len(TAGS)], list(simulation.modes)


def main() -> None:
    folder = Path(__file__).parent / "data"
    print("Settling the six modes", file=sys.stderr)
    lines = [",".join(["state", *(f"mode-{mode}" for mode in MODES)])]
    for name, values in zip(STATES, settle(), strict=True):
        lines.append(",".join([name, *(f"{value:.8g}" for value in values)]))
    (folder / "settled-states.csv").write_text("\n".join(lines) + "\n", encoding="utf-8")

    print(f"Recording {', '.join(recordings.NAMES)}", file=sys.stderr)
    rows = list(play())
    for run, name in enumerate(recordings.NAMES):
        kept = rows[: recordings.DEMO_ROWS] if name == "demo" else rows
        np.savez_compressed(
            folder / f"{name}.npz",
            values=np.array([values[run] for values, _ in kept], dtype=np.float32),
            modes=np.array([modes[run] for _, modes in kept], dtype=np.int8),
        )


if __name__ == "__main__":
    main()
