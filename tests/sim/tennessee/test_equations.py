"""The equations against check values, to the last printed digit."""

from decimal import Decimal

import numpy as np
import pytest

from offnorm.sim.tennessee.components import ENERGY, MOLAR_MASS, A, C, G, H
from offnorm.sim.tennessee.faults import Conditions, Disturbances
from offnorm.sim.tennessee.instruments import Instruments
from offnorm.sim.tennessee.interlocks import Interlocks
from offnorm.sim.tennessee.process import Process
from offnorm.sim.tennessee.randomness import Randomness
from offnorm.sim.tennessee.runs import Runs
from offnorm.sim.tennessee.state import HOLDUPS, REACTOR, STATES, STRIPPER, published_state

ONE = Runs(1)


def printed(text):
    return pytest.approx(float(text), abs=0.51 * 10.0 ** Decimal(text).as_tuple().exponent)


def evaluate(state):
    return Process(ONE, state, Conditions()).evaluate(state)


def base_case_with(**values):
    state = published_state(None)
    for name, value in values.items():
        state[STATES.index(name)] = value
    return state


@pytest.mark.parametrize("mode", [None, 1, 2, 3, 4, 5, 6])
def test_published_states_are_steady_and_read_as_published(mode, expected):
    rates, plant = evaluate(published_state(mode))
    readings = Instruments(ONE, Randomness(ONE, [0]), plant, step=0.001).readings

    column, digits = (f"mode-{mode}", 5) if mode else ("base", 6)
    # The table drops trailing zeros.
    table = {name: float(row[column]) for name, row in expected("steady-readings").items()}
    assert readings == {name: printed(f"{value:.{digits - 1}e}") for name, value in table.items()}
    assert np.abs(rates).max() < (0.011 if mode else 0.001)


@pytest.mark.parametrize("count", [1, 3])
def test_rates_away_from_steady_state(count, expected):
    runs = Runs(count)
    state = runs.spread(published_state(None) * (1 + 0.002 * np.sin(np.arange(1, 51))))
    disturbances = Disturbances(runs, Randomness(runs, range(count)))
    disturbances.switch([{1, 2, 3, 4, 5, 7}] * count)
    process = Process(runs, state, disturbances.at(0))
    process.valves.command(runs.spread([50.0] * 12))

    rates, _ = process.evaluate(state)

    table = {name: printed(row["rate"]) for name, row in expected("disturbed-rates").items()}
    for run in runs.columns(rates).T:
        assert dict(zip(STATES, run, strict=True)) == table


def test_mass_is_conserved():
    state = published_state(None) * (1 + 0.01 * np.cos(np.arange(50)))
    rates, plant = evaluate(state)
    gained = (rates[HOLDUPS].reshape(4, 9) @ MOLAR_MASS).sum()
    fed = (
        plant.a_feed_rate * (0.9999 * 2 + 0.0001 * 25.4)
        + plant.d_feed_rate * (0.9999 * 32 + 0.0001 * 25.4)
        + plant.e_feed_rate * (0.9999 * 46 + 0.0001 * 48)
        + plant.ac_feed_rate * (0.485 * 2 + 0.005 * 25.4 + 0.51 * 28)
    )
    left = plant.purge_rate * plant.separator.molar_mass + plant.product_rate * (
        MOLAR_MASS @ plant.stripper.liquid
    )
    assert gained == pytest.approx(fed - left)


@pytest.mark.parametrize("amount", [0, -1e-6])
def test_no_product_is_made_once_a_reactant_has_run_out(amount):
    normal, _ = evaluate(published_state(None))
    starved, _ = evaluate(base_case_with(reactor_c=amount))
    assert np.isfinite(starved).all()
    made = [rates[HOLDUPS].reshape(4, 9).sum(axis=0)[[G, H]] for rates in (normal, starved)]
    product = 10 * published_state(None)[STATES.index("product_valve")]
    assert (made[0] - made[1]).sum() == pytest.approx(product, rel=0.03)


def test_a_dry_stripper_still_passes_its_gas_overhead():
    rates, plant = evaluate(base_case_with(separator_valve=0, product_valve=0))
    kept = rates[STRIPPER] / plant.ac_feed_rate
    assert kept[[A, C]] == pytest.approx([0.485 * 0.005, 0.51 * 0.01])


def scaled(vessel, factor):
    state = published_state(None)
    first = STATES.index(f"{vessel}_d")
    state[first : first + 6] *= factor  # the liquid and its energy, so at the same temperature
    return state


def overheated():
    state = published_state(None)
    state[REACTOR][:3] = 0.1  # or the pressure would trip it first
    state[REACTOR][ENERGY] *= 1.6
    return state


@pytest.mark.parametrize(
    ("state", "cause"),
    [
        (base_case_with(reactor_a=15), "reactor pressure above 3000 kPa"),
        (overheated(), "reactor temperature above 175 °C"),
        (scaled("reactor", 0.1), "reactor liquid below 2 m³"),
        (scaled("reactor", 1.5), "reactor liquid above 24 m³"),
        (scaled("separator", 0.2), "separator liquid below 1 m³"),
        (scaled("separator", 2.5), "separator liquid above 12 m³"),
        (scaled("stripper", 0.05), "stripper liquid below 1 m³"),
        (scaled("stripper", 2), "stripper liquid above 8 m³"),
    ],
)
def test_each_interlock_trips_its_own_run_once(state, cause):
    runs = Runs(2)
    both = runs.gather([published_state(None), state])
    _, plant = Process(runs, both, Conditions(*runs.spread(Conditions()))).evaluate(both)
    interlocks = Interlocks(runs)
    assert interlocks.check(plant) == {1: cause}
    assert interlocks.check(plant) == {}
