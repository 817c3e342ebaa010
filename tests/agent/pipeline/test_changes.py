"""An alarm that stays steady becomes a change, which is never normal."""

import numpy as np
import pytest

from offnorm.agent.errors import InputError
from offnorm.agent.pipeline.records import Alarm, Event
from offnorm.agent.pipeline.watch import Handover
from offnorm.agent.times import to_datetime
from offnorm.models.settings import NEVER
from tests.support.mixer import PERIOD, START, Bench, mixer_model, mixer_rows, version

SETTLE_ROWS = 120
STEP = mixer_rows(1200, level=(100, 900, 8))


def settling(after=SETTLE_ROWS * PERIOD):
    bench = Bench(model=mixer_model().with_alarm(settle_after=after))
    bench.unit.units = lambda: {"level": "%"}
    return bench


def row_of(event):
    return (event.time - START) // PERIOD


@pytest.fixture
def changed():
    bench = settling()
    bench.feed(STEP[:400])
    return bench


def test_a_steady_alarm_settles_and_says_what_has_changed_by_how_much_and_since_when(changed):
    assert changed.kinds == ["raised", "cleared", "change.began"]
    raised, cleared, began = changed.of(Event)
    assert SETTLE_ROWS <= row_of(cleared) - row_of(raised) < 2 * SETTLE_ROWS
    assert (began.time, "a change now" in cleared.message) == (cleared.time, True)
    status = changed.status()
    (change,) = status.changes
    assert (status.state, status.index < 1) == ("changed", True)
    assert (change.tag, change.units, change.was_an_alarm) == ("level", "%", True)
    assert change.size == pytest.approx(8, abs=0.5)
    assert change.since == to_datetime(changed.of(Alarm)[-1].onset)
    assert change.message in status.detail and " % higher than" in change.message


def test_the_unit_is_normal_again_only_when_the_plant_comes_back():
    bench, states = settling(), []
    for start in range(0, len(STEP), 10):
        bench.feed(STEP[start : start + 10])
        states.append(bench.status().state)
    assert set(states[10:90]) == {"alarm", "changed"}
    assert set(states[92:]) == {"normal"}
    assert bench.kinds == ["raised", "cleared", "change.began", "change.ended"]


def test_with_never_an_alarm_stands_however_steady():
    bench = settling(NEVER)
    bench.feed(mixer_rows(4000, level=(100, 4000, 8)))
    assert (bench.kinds, bench.status().state) == (["raised"], "alarm")


def test_an_alarm_that_is_still_growing_does_not_settle_until_it_levels_off():
    bench, rows = settling(), mixer_rows(1300)
    rows.values[100:, 1] += 6 + 0.1 * np.minimum(np.arange(1200), 600)
    bench.feed(rows[:700])
    assert set(bench.kinds) <= {"raised", "worsened"}
    bench.feed(rows[700:])
    assert bench.kinds[-2:] == ["cleared", "change.began"]


def test_an_alarm_that_was_called_a_fault_never_settles():
    bench = settling()
    bench.feed(STEP[:150])
    bench.unit.watch.confirm_fault()
    bench.feed(STEP[150:900])
    assert (bench.kinds, bench.status().state) == (["raised"], "alarm")


def test_a_changed_unit_is_watched_from_its_new_level_and_further_changes_join_the_list():
    bench = settling()
    rows = mixer_rows(1500, level=(100, 1100, 8), speed=(600, 1500, -9))
    bench.feed(rows[:620])
    status = bench.status()
    assert (status.state, status.top_tags[0], len(status.changes)) == ("alarm", "speed", 1)
    bench.feed(rows[620:1100])
    assert bench.kinds[3:] == ["raised", "cleared", "change.joined"]
    assert [change.tag for change in bench.status().changes] == ["level", "speed"]
    assert [change.size for change in bench.status().changes] == pytest.approx([8, -9], abs=0.5)
    lasting = [(each.tag, each.end, each.again) for each in bench.unit.watch.list.settled]
    assert lasting == [("level", None, False), ("speed", None, False)]
    bench.feed(rows[1100:])
    assert bench.kinds[6:] == ["change.left"]
    assert [change.tag for change in bench.status().changes] == ["speed"]


@pytest.mark.parametrize("size", [1, 37])
def test_changes_do_not_depend_on_how_samples_arrive(size):
    rows = mixer_rows(1200, level=(100, 1000, 8), speed=(500, 800, -9))
    whole, pieces = settling(), settling()
    whole.feed(rows)
    pieces.feed(rows, size)
    told = [[(e.kind, e.time, e.message) for e in each.of(Event)] for each in (whole, pieces)]
    assert told[0] == told[1]
    assert {"change.began", "change.joined", "change.ended"} <= set(whole.kinds)
    began, ended = (e.time for e in whole.of(Event) if e.kind in ("change.began", "change.ended"))
    expected = (began <= rows.times) & (rows.times < ended)
    assert whole.column("changed").tolist() == expected.tolist()


def test_a_change_that_is_called_a_fault_is_an_alarm_until_the_plant_comes_back(changed):
    changed.unit.watch.alarm_again(changed.unit.watch.listed(()), "leak")
    status = changed.status()
    assert (status.state, status.alarm_state, status.changes) == ("alarm", "unacknowledged", [])
    (blame,) = status.alarm.blame
    assert (blame.tag, blame.units, status.alarm.fault) == ("level", "%", "leak")
    assert blame.actual - blame.expected == pytest.approx(8, abs=3)
    changed.feed(STEP[400:900])
    assert changed.kinds[3:] == ["raised", "change.ended"]
    changed.feed(STEP[900:])
    assert (changed.kinds[5:], changed.status().state) == (["cleared"], "normal")


def test_only_a_change_that_is_listed_can_be_named(changed):
    with pytest.raises(InputError, match=r"'levl' is not among the changes.*level"):
        changed.unit.watch.listed(["levl"])
    with pytest.raises(InputError, match="mixer has no change"):
        settling().unit.watch.listed(())


def test_other_states_do_not_hide_a_change(changed):
    assert [each.tag for each in changed.status("link down").changes] == ["level"]
    changed.feed(mixer_rows(5, first=400, level=(0, 5, 8), flow=(0, 5, np.nan)))
    status = changed.status()
    assert (status.state, "Also changed since" in status.detail) == ("degraded", True)


def test_a_change_goes_on_under_the_next_model(changed):
    changed.unit.swap(version(changed.model, 2), changed.model)
    changed.feed(STEP[400:900])
    assert (changed.kinds[3:], changed.status().state) == ([], "changed")
    changed.feed(STEP[900:])
    assert changed.kinds[3:] == ["change.ended"]


def test_a_persons_word_on_a_model_does_not_hide_a_change_that_it_has_not_learned(changed):
    changed.unit.swap(version(changed.model, 2), changed.model, Handover(vouched=True))
    changed.feed(STEP[400:500])
    assert changed.status().state == "changed"


def test_a_swap_does_not_start_the_wait_for_settling_again(changed):
    swapped = settling()
    swapped.feed(STEP[:200])
    swapped.unit.swap(version(swapped.model, 2), swapped.model)
    swapped.feed(STEP[200:400])
    assert [(e.kind, e.time) for e in swapped.of(Event)] == [
        (e.kind, e.time) for e in changed.of(Event)
    ]
