"""Both control structures against the statistics of normal operation."""

from collections import defaultdict

import numpy as np
import pytest

from offnorm.sim.tennessee.control.lyman_georgakis import LymanGeorgakis
from offnorm.sim.tennessee.control.modes import Schedule
from offnorm.sim.tennessee.runs import Runs
from offnorm.sim.tennessee.simulation import COLUMNS, Simulation
from offnorm.sim.tennessee.valves import VALVES


def test_the_base_case_has_the_statistics_of_the_braatz_normal_run(expected):
    # Many short runs cost less than one long one. The spread takes three hours to build up.
    columns = dict(zip(COLUMNS, Simulation(range(24)).rows(150)[:, 60:].T, strict=True))
    for name, row in expected("base-case-statistics").items():
        values = columns[name]
        assert float(row["least_sd"]) < values.std() < float(row["greatest_sd"]), name
        assert abs(values.mean() - float(row["mean"])) < 0.3 * float(row["sd"]), name
        assert abs(values.mean() - float(row["braatz_mean"])) < 0.5 * float(row["braatz_sd"]), name


def test_analysers_hold_their_value_between_reports():
    columns = dict(zip(COLUMNS, Simulation([0]).rows(11)[0].T, strict=True))
    assert np.flatnonzero(np.diff(columns["purge_b"])).tolist() == [1, 3, 5, 7, 9]
    assert np.flatnonzero(np.diff(columns["product_g"])).tolist() == [4, 9]


@pytest.fixture(scope="module")
def modes():
    """Eight seeds in each of modes 1 to 3, and one in the rest: six hours, less the first two."""
    modes = np.array([1, 2, 3] * 8 + [4, 5, 6])
    rows = Simulation(range(len(modes)), modes.tolist()).rows(120)[:, 40:]
    return {mode: dict(zip(COLUMNS, rows[modes == mode].T, strict=True)) for mode in range(1, 7)}


@pytest.mark.parametrize("mode", [1, 2, 3])
def test_rickers_control_has_its_reference_statistics(mode, modes, expected):
    for name, row in expected("mode-statistics").items():
        mean, deviation = float(row[f"mean-{mode}"]), float(row[f"sd-{mode}"])
        values = modes[mode][name]
        assert values.mean() == pytest.approx(mean, abs=0.5 * deviation, rel=2e-4), name
        assert values.std() == pytest.approx(deviation, rel=0.3), name


@pytest.mark.parametrize("mode", range(1, 7))
def test_each_mode_stays_at_its_published_optimum(mode, modes, expected):
    for name, row in expected("steady-readings").items():
        values = modes[mode][name]
        room = 0.02 * float(row[f"mode-{mode}"]) + values.std()
        assert abs(values.mean() - float(row[f"mode-{mode}"])) < room, name


def test_the_purge_is_forced_open_or_shut_until_the_pressure_is_back():
    control = LymanGeorgakis(Runs(1))

    def purge_valve(pressure):
        control.act(3, defaultdict(float, separator_pressure=pressure, purge_rate=0.33712))
        return control.outputs[VALVES.index("purge_valve")]

    pressures = [2949, 2950, 2700, 2633, 2633, 2301, 2300, 2600, 2634, 2634]
    valves = [40.064, 100, 100, 40.06, 40.06, 40.06, 0, 0, 40.06, 40.06]
    assert [purge_valve(pressure) for pressure in pressures] == pytest.approx(valves)


def test_a_change_of_mode_ramps_the_targets_of_that_run_alone():
    schedule = Schedule(Runs(2), [1, 1])
    schedule.at(10)
    schedule.change(1, 3)
    assert schedule.at(10).recycle_valve == pytest.approx([1, 1])
    assert schedule.at(22).recycle_valve == pytest.approx([1, (1 + 77.621) / 2])
    schedule.change(1, 3)  # asking again does not start the ramp again
    assert schedule.at(34).recycle_valve == pytest.approx([1, 77.621])
    assert schedule.at(99).recycle_valve == pytest.approx([1, 77.621])


def test_a_change_can_be_called_off_without_a_jump():
    schedule = Schedule(Runs(1), [1])
    schedule.change(0, 2)
    halfway = schedule.at(12)
    schedule.change(0, 1)
    assert schedule.at(12) == pytest.approx(halfway)
    assert schedule.at(60).product_g == 53.83


def test_mode_3_is_reached_from_mode_4_by_way_of_mode_1():
    schedule = Schedule(Runs(1), [4])
    schedule.change(0, 3)
    assert schedule.modes == [3]
    production = [schedule.at(hours).production for hours in (0, 48, 72, 99)]
    assert production == pytest.approx([36.04, 22.89, 18.04, 18.04])
