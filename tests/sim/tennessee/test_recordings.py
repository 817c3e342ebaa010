from itertools import islice

import numpy as np
import pytest

from offnorm.sim.errors import SimError
from offnorm.sim.plant import MINUTE
from offnorm.sim.tennessee import recordings
from offnorm.sim.tennessee.make_recordings import play


def columns(name):
    recording = recordings.load(name)
    return {
        tag.name: values for tag, values in zip(recording.tags, recording.values.T, strict=True)
    }


def test_the_recordings_are_what_the_simulator_makes_today():
    fresh = np.array([values for values, _ in islice(play(), 5)])
    for run, name in enumerate(recordings.NAMES):
        np.testing.assert_allclose(recordings.load(name).values[:5], fresh[:, run], rtol=1e-5)


def test_the_recordings_follow_one_another_three_minutes_apart():
    times = np.concatenate([recordings.load(name).times for name in recordings.NAMES])
    assert set(np.diff(times)) == {3 * MINUTE}


@pytest.mark.parametrize("mode", recordings.HISTORY_MODES)
def test_history_has_its_modes_reference_statistics(mode, expected):
    assert recordings.load(f"mode-{mode}").labels == {"mode": [str(mode)] * 4000}
    history, table = columns(f"mode-{mode}"), expected("mode-statistics")
    for name in table.keys() & history.keys():
        mean, deviation = float(table[name][f"mean-{mode}"]), float(table[name][f"sd-{mode}"])
        assert history[name].mean() == pytest.approx(mean, abs=0.3 * deviation, rel=2e-4), name
        assert history[name].std() == pytest.approx(deviation, rel=0.15), name


def test_the_demo_is_normal_except_while_it_changes_mode_and_during_its_fault():
    before, after = recordings.DEMO_MODES
    change, settled = recordings.DEMO_CHANGE_ROW, recordings.DEMO_SETTLED_ROW
    start, stop = recordings.DEMO_FAULT_ROWS
    labels = [str(before)] * change + [str(after)] * (recordings.DEMO_ROWS - change)
    assert recordings.load("demo").labels == {"mode": labels}

    def shifted(first, last, mode):
        demo, history = columns("demo"), columns(f"mode-{mode}")
        return {
            name
            for name, normal in history.items()
            if abs(demo[name][first:last].mean() - normal.mean()) > normal.std() + 1e-6
        }

    assert shifted(0, change, before) == set()
    assert len(shifted(change, settled, after)) > 10
    assert shifted(settled, start, after) == set()
    assert shifted(start, stop, after) == {"reactor_coolant_valve"}
    assert shifted(stop, None, after) == set()


def test_an_unknown_recording_is_refused():
    with pytest.raises(SimError, match="choose from mode-1"):
        recordings.load("mode-4")
