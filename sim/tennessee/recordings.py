"""Runs of the simulator that ship with it, because a demo cannot wait for days of plant time.

"mode-1" to "mode-3" are normal history. "demo" runs in one mode, changes to another, settles, meets
a fault and recovers. `python -m offnorm.sim.tennessee.make_recordings` makes them again.
"""

import numpy as np

from offnorm.sim.errors import SimError
from offnorm.sim.plant import MINUTE
from offnorm.sim.recording import Recording
from offnorm.sim.tennessee.simulation import TAGS
from offnorm.sim.tennessee.state import DATA

HISTORY_MODES = (1, 2, 3)
HISTORY_ROWS = 4000
NAMES = (*(f"mode-{mode}" for mode in HISTORY_MODES), "demo")

DEMO_MODES = (1, 2)
DEMO_CHANGE_ROW = 200  # the first with the new label. The ramp takes 480 rows
DEMO_SETTLED_ROW = 1400
DEMO_FAULT = 4
DEMO_FAULT_ROWS = (1700, 1850)  # as a slice
DEMO_ROWS = 2400

_FIRST_TIME = int(np.datetime64("2026-01-01", "us").astype(np.int64))


def load(name: str) -> Recording:
    """The recordings follow one another in time, in the order of `NAMES`."""
    if name not in NAMES:
        raise SimError(f"there is no recording {name!r}; choose from {', '.join(NAMES)}")
    with (DATA / f"{name}.npz").open("rb") as file, np.load(file) as arrays:
        values, modes = arrays["values"].astype(np.float64), arrays["modes"]
    rows = NAMES.index(name) * HISTORY_ROWS + np.arange(len(values), dtype=np.int64)
    labels = {"mode": [str(mode) for mode in modes]}
    return Recording(TAGS, _FIRST_TIME + 3 * MINUTE * rows, values, labels)
