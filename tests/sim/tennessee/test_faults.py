import numpy as np
import pytest

from offnorm.sim.tennessee.faults import FAULTS, Conditions, Disturbances
from offnorm.sim.tennessee.randomness import Randomness
from offnorm.sim.tennessee.runs import Runs
from offnorm.sim.tennessee.simulation import COLUMNS, Simulation
from offnorm.sim.tennessee.valves import VALVES, Valves

ONE = Runs(1)


def departures(fault, hours, cleared_at=np.inf):
    """Each condition's departure from normal, every 0.01 hours, where it has one."""
    disturbances = Disturbances(ONE, Randomness(ONE, [5]))
    disturbances.switch([{fault}])
    history = []
    for now in np.arange(0, hours, 0.01):
        if now >= cleared_at:
            disturbances.switch([set()])
            cleared_at = np.inf
        history.append(disturbances.at(now) if disturbances.changed(now) else history[-1])
    moves = (np.array(history) - Conditions()).T
    return {name: move for name, move in zip(Conditions._fields, moves, strict=True) if move.any()}


@pytest.mark.parametrize(
    ("fault", "sizes"),
    [
        (8, {"ac_feed_a": 0.03, "ac_feed_b": 0.003}),
        (9, {"d_feed_temperature": 10}),
        (10, {"ac_feed_temperature": 10}),
        (11, {"reactor_coolant_inlet": 10}),
        (12, {"condenser_coolant_inlet": 10}),
        (13, {"g_kinetics": 0.25, "h_kinetics": 0.25}),
        (16, {"reboiler_transfer": 0.25}),
    ],
)
def test_a_wandering_fault_moves_smoothly_within_its_bounds_and_fades(fault, sizes):
    moves = departures(fault, hours=47, cleared_at=40)
    assert moves.keys() == sizes.keys()
    for name, size in sizes.items():
        move = moves[name] / size
        assert -1 <= move.min() < -0.5 and 0.5 < move.max() <= 1
        assert np.abs(np.diff(move)).max() < 0.3
        assert not move[:10].any() and not move[-50:].any()


@pytest.mark.parametrize(
    ("fault", "name", "depth"),
    [
        (17, "reactor_transfer", 0.35),
        (18, "condenser_transfer", 0.25),
        (20, "effluent_conductance", 0.25),
    ],
)
def test_a_recurring_fault_worsens_slowly_and_recovers_in_six_minutes(fault, name, depth):
    moves = departures(fault, hours=20)
    assert moves.keys() == {name}
    loss = -moves[name] / depth
    first_peak = np.flatnonzero(np.diff(loss) < 0)[0]
    assert first_peak > 50
    assert loss[first_peak] == pytest.approx(1, abs=0.03)
    assert loss[(10 + first_peak) // 2] == pytest.approx(0.25, abs=0.02)
    assert loss[first_peak + 11] < 0.01
    assert np.count_nonzero(np.diff(loss > 0.9)) >= 6


def test_a_sticking_valve_ignores_small_moves_until_it_is_freed():
    positions = np.full(12, 50.0)
    valves = Valves(ONE, positions)

    def still(command):
        valves.command(np.full(12, command))
        return [
            name for name, rate in zip(VALVES, valves.rates(positions), strict=True) if not rate
        ]

    valves.stick([{"steam_valve"}])
    assert still(51.9) == ["steam_valve"]
    assert still(52.1) == []
    assert len(still(50.0)) == 12
    valves.stick([set()])
    assert still(50.1) == []


@pytest.fixture(scope="module")
def every_fault():
    """One seed, so that the runs differ by their fault alone. Run 0 has none."""
    simulation = Simulation([3] * 22)
    for number in FAULTS:
        simulation.start_fault(number, run=number)
    return dict(zip(COLUMNS, np.moveaxis(simulation.rows(30), 2, 0), strict=True))


def test_every_fault_changes_the_plant_in_its_own_way(every_fault):
    assert len(np.unique(every_fault["reactor_pressure"][:, -1])) == 22


def test_faults_leave_the_marks_that_they_have_in_the_braatz_files(every_fault):
    coolant = every_fault["reactor_coolant_valve"]
    assert coolant[4, 10:].mean() == pytest.approx(44.9, abs=0.5)
    assert coolant[14].std() == pytest.approx(7.42, rel=0.25)
    assert every_fault["recycle_flow"][19].std() == pytest.approx(0.528, rel=0.35)
    assert every_fault["ac_feed_valve"][7, 20:].mean() == pytest.approx(76.7, abs=5)
    assert np.abs(every_fault["a_feed"][6]).max() < 0.006
    assert (every_fault["ac_feed_valve"][21] == 61.302).all()


def test_a_run_in_a_batch_equals_the_same_run_alone(every_fault):
    alone = Simulation([3])
    alone.start_fault(8)
    together = np.array([every_fault[name][8, :10] for name in COLUMNS]).T
    np.testing.assert_allclose(alone.rows(10)[0], together, rtol=1e-8)


def test_losing_the_a_feed_trips_the_plant_six_hours_later():
    simulation = Simulation([0])
    simulation.start_fault(6)
    columns = dict(zip(COLUMNS, simulation.rows(135)[0].T, strict=True))

    assert simulation.trips == {0: "reactor pressure above 3000 kPa"}
    pressure = columns["reactor_pressure"]
    stopped = np.flatnonzero(pressure >= 3000)[0]
    assert stopped + 1 == pytest.approx(279 - 160, abs=8)  # as in the Braatz file
    assert np.ptp(pressure[stopped + 1 :]) < 1e-6
    assert np.ptp(columns["purge_b"][stopped + 4 :]) > 0.01  # the analysers run on
