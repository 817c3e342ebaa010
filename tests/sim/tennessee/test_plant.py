import numpy as np
import pytest

from offnorm.sim.errors import SimError
from offnorm.sim.plant import Tripped
from offnorm.sim.settings import Setup
from offnorm.sim.table import create_plant
from offnorm.sim.tennessee.simulation import COLUMNS, Simulation


def rows(plant, count):
    values = np.array([plant.step().values for _ in range(count)])
    return dict(zip(COLUMNS, values.T, strict=True))


def test_the_seed_decides_the_run():
    first, again, other = (create_plant("te", Setup(seed)).step().values for seed in (1, 1, 2))
    assert (first == again).all()
    assert (first != other)[:33].all()


@pytest.mark.parametrize("mode", [None, 4])
def test_every_value_has_a_tag_and_lies_in_its_range(mode):
    plant = create_plant("te", Setup(mode=mode))
    assert len(plant.tags) == 33
    for tag, value in zip(plant.tags + plant.extra_tags, plant.step().values, strict=True):
        assert tag.span[0] <= value <= tag.span[1], tag.name


def test_faults_start_and_clear_on_the_next_row_and_can_stand_together():
    plant = create_plant("te", Setup(mode=1))
    plant.start_fault(6)
    plant.start_fault(21)
    both = rows(plant, 2)
    plant.clear_fault(6)
    one = rows(plant, 2)
    plant.clear_fault(21)
    none = rows(plant, 2)
    assert (both["a_feed"] < 0.01).all() and (one["a_feed"] > 0.2).all()
    assert [*both["ac_feed_valve"], *one["ac_feed_valve"]] == [60.566] * 4
    assert (none["ac_feed_valve"] != 60.566).all()


def test_the_label_shows_the_goal_as_soon_as_a_change_of_mode_begins():
    plant = create_plant("te", Setup(mode=1))
    assert plant.step().labels == {"mode": "1"}
    plant.change_mode(3)
    assert plant.step().labels == {"mode": "3"}
    assert rows(plant, 19)["recycle_valve"][-1] == pytest.approx(1 + 76.621 / 24)


def test_a_tripped_plant_stays_tripped():
    plant = create_plant("te", Setup(mode=4))
    plant.start_fault(6)
    with pytest.raises(Tripped, match="stripper liquid below 1 m³"):
        rows(plant, 160)
    plant.clear_fault(6)
    with pytest.raises(Tripped):
        plant.step()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: create_plant("te", Setup(mode=7)), "no mode 7; choose from 1, 2"),
        (lambda: create_plant("te", Setup(mode=0)), "no mode 0"),
        (lambda: create_plant("te", Setup(seed=-1)), "from 0 up"),
        (lambda: create_plant("te", Setup()).start_fault(22), "no fault 22"),
        (lambda: create_plant("te", Setup()).clear_fault(0), "no fault 0"),
        (lambda: create_plant("te", Setup()).change_mode(2), "start with --mode 1"),
        (lambda: create_plant("te", Setup(mode=1)).change_mode(9), "no mode 9"),
        (lambda: Simulation([]), "needs a seed"),
        (lambda: Simulation([1, 2], modes=[1]), "2 seeds need 2 modes"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(SimError, match=message):
        mistake()
