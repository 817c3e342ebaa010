import numpy as np

from offnorm.sim.events import Event
from offnorm.sim.instruments import Instruments
from offnorm.sim.plant import HOUR, Tag


def readings(*faults, hours=4):
    """Tag a truly reads 10, 11, 12... and fails from the second hour."""
    instruments = Instruments([Tag("a"), Tag("b")], seed=0)
    shown = []
    for hour in range(hours):
        if hour == 1:
            for kind, size in faults:
                instruments.start(Event(kind, tag="a", size=size), HOUR)
        true = np.array([10.0 + hour, 5.0])
        shown.append(instruments.read(hour * HOUR, true))
        assert list(true) == [10 + hour, 5]
    assert [row[1] for row in shown] == [5] * hours
    return [row[0] for row in shown]


def test_bias_drift_freeze_and_bad_quality():
    assert readings(("bias", 2)) == [10, 13, 14, 15]
    assert readings(("drift", -3)) == [10, 11, 9, 7]
    assert readings(("freeze", 0)) == [10, 10, 10, 10]
    assert list(np.isnan(readings(("bad", 0)))) == [False, True, True, True]


def test_faults_add_up_but_a_frozen_tag_stays_frozen():
    assert readings(("bias", 2), ("drift", 1)) == [10, 13, 15, 17]
    assert readings(("freeze", 0), ("bias", 2)) == [10, 10, 10, 10]


def test_noise_has_its_size_and_repeats():
    noisy = readings(("noise", 2), hours=2000)
    assert 1.9 < np.std(noisy - np.arange(2000)) < 2.1
    assert noisy == readings(("noise", 2), hours=2000)
