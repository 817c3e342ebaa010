import numpy as np
import pytest

from offnorm.agent.errors import InputError
from offnorm.agent.pipeline.alarm_report import report
from offnorm.agent.pipeline.alarm_states import TRANSITIONS, AlarmState, Trigger
from offnorm.agent.pipeline.records import Alarm, Event
from offnorm.agent.times import DAY
from tests.support.mixer import PERIOD, START, Bench, mixer_rows

HOUR = 60 * PERIOD


@pytest.fixture
def bench():
    return Bench()


def test_every_state_can_be_reached_and_left():
    assert set(TRANSITIONS.values()) == set(AlarmState)
    assert {state for (state, _), after in TRANSITIONS.items() if after != state} == set(AlarmState)


def test_a_fault_raises_one_alarm_that_names_its_tag_and_waits_to_be_seen(bench):
    bench.feed(mixer_rows(400, level=(100, 150, 8)))
    assert bench.kinds == ["raised", "cleared"]
    alarm = bench.annunciator.alarm
    assert alarm.state is AlarmState.RETURNED_UNACKNOWLEDGED
    assert alarm.raised == START + (100 + bench.model.settings.on_delay - 1) * PERIOD
    assert abs(alarm.onset - (START + 100 * PERIOD)) <= 10 * PERIOD
    blame = alarm.blame[0]
    assert blame.tag == "level"
    assert blame.actual - blame.expected == pytest.approx(8, abs=3)
    bench.annunciator.acknowledge("shift B")
    assert bench.annunciator.state is AlarmState.NORMAL
    assert bench.of(Alarm)[-1].acknowledged_by == "shift B"


@pytest.mark.parametrize("size", [1, 7])
def test_alarms_do_not_depend_on_how_samples_arrive(bench, size):
    rows, other = mixer_rows(400, level=(50, 80, 8), speed=(300, 340, -9)), Bench()
    bench.feed(rows)
    other.feed(rows, size)
    told = [[(e.kind, e.time, e.message) for e in each.of(Event)] for each in (bench, other)]
    assert told[0] == told[1]
    assert bench.kinds.count("raised") == 2
    np.testing.assert_allclose(bench.column("index"), other.column("index"))


def test_an_acknowledged_alarm_stays_quiet_while_nothing_changes(bench):
    rows = mixer_rows(1500, level=(20, 1500, 6))
    bench.feed(rows[:60])
    bench.annunciator.acknowledge("shift B")
    bench.feed(rows[60:])
    assert bench.kinds == ["raised", "acknowledged"]


@pytest.mark.parametrize("shelved", [False, True])
@pytest.mark.parametrize(("tag", "size"), [("speed", 10), ("level", 40)])
def test_a_standing_alarm_does_not_hide_the_next_fault(bench, shelved, tag, size):
    rows = mixer_rows(300, level=(20, 300, 12))
    rows.values[200:, rows.tags.index(tag)] += size
    bench.feed(rows[:100])
    if shelved:
        bench.annunciator.silence(Trigger.SHELVE, HOUR, "shift B", "")
    else:
        bench.annunciator.acknowledge("shift B")
    bench.feed(rows[100:])
    assert bench.kinds[2:] == ["worsened"]
    assert 200 <= (bench.of(Event)[-1].time - START) // PERIOD < 220
    assert bench.annunciator.state is AlarmState.UNACKNOWLEDGED
    assert bench.annunciator.alarm.top_tags[0] == tag


def test_an_alarm_that_nobody_has_acknowledged_announces_a_second_fault_too(bench):
    bench.feed(mixer_rows(300, level=(20, 300, 12), speed=(200, 300, 10)))
    assert bench.kinds == ["raised", "worsened"]
    assert 200 <= (bench.of(Event)[-1].time - START) // PERIOD < 220
    assert bench.annunciator.alarm.top_tags[0] == "speed"


def test_shelving_silences_until_its_time_is_up(bench):
    bench.annunciator.silence(Trigger.SHELVE, HOUR, "shift B", "pump work")
    bench.feed(mixer_rows(60, level=(20, 60, 8)))
    bench.unit.tick(HOUR - 1)
    assert bench.kinds == ["shelved", "silenced"]
    bench.unit.tick(HOUR)
    assert bench.kinds[2:] == ["unsilenced", "raised"]
    assert bench.annunciator.state is AlarmState.UNACKNOWLEDGED


def test_a_unit_out_of_service_announces_nothing_however_bad(bench):
    bench.annunciator.silence(Trigger.REMOVE, HOUR, "shift B", "")
    bench.feed(mixer_rows(200, level=(20, 200, 8), speed=(100, 200, 50)))
    assert bench.kinds == ["out_of_service", "silenced", "silenced"]
    with pytest.raises(InputError, match="out of service"):
        bench.annunciator.silence(Trigger.SHELVE, HOUR, "shift B", "")


def test_acknowledging_an_older_alarm_does_not_acknowledge_the_new_one(bench):
    bench.feed(mixer_rows(340, level=(20, 50, 8), speed=(300, 340, 9)))
    with pytest.raises(InputError, match="newer alarm, 2"):
        bench.annunciator.acknowledge("shift B", 1)


def test_a_stopped_unit_does_not_alarm_but_the_fault_that_tripped_it_stays_listed():
    bench = Bench(["running"])
    running = {"running": ["1"] * 50 + ["0"] * 50}
    bench.feed(mixer_rows(100, controls=running, level=(30, 100, 9), flow=(50, 100, -50)))
    assert bench.kinds == ["raised", "cleared"]
    assert "stopped" in bench.of(Event)[-1].message
    assert bench.annunciator.state is AlarmState.RETURNED_UNACKNOWLEDGED
    bench.annunciator.acknowledge("shift B")
    assert bench.annunciator.state is AlarmState.SUPPRESSED
    bench.feed(mixer_rows(20, first=100, controls={"running": ["1"] * 20}, speed=(0, 20, 9)))
    assert bench.annunciator.state is AlarmState.UNACKNOWLEDGED


def test_an_alarm_outlasts_the_loss_of_its_tag_and_of_the_link(bench):
    bench.feed(mixer_rows(200, level=(20, 200, 8)))
    bench.feed(mixer_rows(300, first=200, level=(0, 300, np.nan)))
    bench.feed(mixer_rows(100, first=5000, level=(0, 100, np.nan)))
    assert bench.kinds == ["raised"]


def test_a_tag_taken_out_of_service_stops_alarming_and_comes_back_on_time(bench):
    rows = mixer_rows(260, level=(20, 260, 8))
    bench.feed(rows[:60])
    bench.unit.take_tag_out("level", HOUR, "shift B", "new transmitter")
    bench.feed(rows[60:200])
    assert bench.kinds == ["raised", "tag.service", "cleared"]
    bench.unit.tick(HOUR)
    bench.feed(rows[200:])
    assert bench.kinds[3:] == ["tag.service", "raised"]


def test_the_report_finds_standing_and_chattering_alarms(bench):
    bench.feed(mixer_rows(60, level=(20, 60, 8)))
    first = vars(bench.annunciator.alarm)
    spans = [(0, 2 * DAY), *((3 * DAY + n * 10 * PERIOD, PERIOD) for n in range(3)), (4 * DAY, 1)]
    alarms = [
        Alarm(**first | {"id": n, "raised": raised, "cleared": raised + lasted})
        for n, (raised, lasted) in enumerate(spans, 1)
    ]
    found = report("mixer", alarms, 10 * DAY, PERIOD, 10 * DAY)
    assert (found.per_day, found.standing, found.chattering) == (0.5, [1], [2, 3, 4])
    assert found.most_blamed == {"level": 5}
