"""How fast the Tennessee Eastman simulator runs, in process CPU time.

    OPENBLAS_NUM_THREADS=1 python benchmarks/tennessee.py

The exit status is 1 if a target is missed.
"""

import sys
import time

from offnorm.sim.tennessee.faults import FAULTS
from offnorm.sim.tennessee.plant import TennesseeEastman
from offnorm.sim.tennessee.simulation import ROW_HOURS, Simulation

LEAST_HOURS_A_SECOND = 1
MOST_SECONDS_FOR_THE_SET = 60


def seconds_for(faults: list[int | None], mode: int | None = None) -> float:
    """One batch of benchmark runs: 48 hours each, with the fault from the ninth."""
    began = time.process_time()
    simulation = Simulation(range(len(faults)), None if mode is None else [mode] * len(faults))
    simulation.rows(TennesseeEastman.normal_rows)
    for run, fault in enumerate(faults):
        if fault is not None:
            simulation.start_fault(fault, run)
    simulation.rows(TennesseeEastman.run_rows - TennesseeEastman.normal_rows)
    return time.process_time() - began


def report(case: str, figure: str, met: bool) -> bool:
    print(f"{case:44}{figure:>28}  {'met' if met else 'MISSED'}", flush=True)
    return met


def main() -> int:
    results = []
    for case, fault, mode in (
        ("One run, Lyman-Georgakis, normal", None, None),
        ("One run, Lyman-Georgakis, random fault 8", 8, None),
        ("One run, Ricker, mode 1", None, 1),
    ):
        speed = TennesseeEastman.run_rows * ROW_HOURS / seconds_for([fault], mode)
        results.append(
            report(case, f"{speed:.1f} simulated hours/s", speed >= LEAST_HOURS_A_SECOND)
        )
    seconds = seconds_for([None, *FAULTS])
    met = seconds < MOST_SECONDS_FOR_THE_SET
    results.append(report("The 22 Braatz-style runs, as one batch", f"{seconds:.1f} s", met))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
