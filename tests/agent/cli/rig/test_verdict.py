import pytest

from offnorm.agent.cli.rig.scenario_file import Scenario
from offnorm.agent.cli.rig.verdict import Evidence, judge
from offnorm.agent.pipeline.alarm_states import AlarmState
from offnorm.agent.pipeline.records import Alarm, Blame, Event
from offnorm.sim.plant import HOUR

FAULT = {"at": "100h", "kind": "fault", "number": 1, "duration": "20h", "recovery": "10h"}
MODE = {"at": "100h", "kind": "mode", "number": 2}
BAD = {"at": "100h", "kind": "bad", "tag": "PT101", "duration": "5h"}
OUTAGE = {"at": "100h", "kind": "outage", "duration": "5h"}


def alarm(raised, cleared=None, tag="level"):
    blame, cleared = (Blame(tag, 1.0, None, None, None),), cleared and cleared * HOUR
    return Alarm(1, "tank", raised * HOUR, 0, AlarmState.NORMAL, 2.0, blame, 1, cleared=cleared)


def health(hour, tags=(), problem="tags_bad"):
    data = {"tags": list(tags), "problem": problem}
    return Event("health.raised", "trouble", time=int(hour * HOUR), data=data)


def verdict(events, alarms=(), problems=(), end=500, scored=range(500), worsened=(), **keys):
    scenario = Scenario(plant="te", duration="500h", events=events, **keys)
    times = {"tank": [hour * HOUR for hour in scored]}
    seen = Evidence(0, end * HOUR, HOUR, alarms, problems, times, {"pressure": "PT101"}, worsened)
    return judge(scenario, [each.event(0, {}) for each in scenario.events], seen)


def test_a_caught_fault_has_its_delay_and_tags():
    result = verdict([FAULT | {"within": "4h", "blame": ["level"]}], [alarm(104, 121), alarm(125)])
    (found,) = result.findings
    assert (found.outcome, found.delay, found.tags) == ("caught", 4 * HOUR, ("level",))
    assert not result.failures


@pytest.mark.parametrize(
    ("event", "evidence", "failure"),
    [
        (FAULT, {}, "fault 1: missed"),
        (FAULT | {"within": "3h"}, {"alarms": [alarm(104)]}, "not within 3 h"),
        (FAULT | {"blame": ["pressure"]}, {"alarms": [alarm(104)]}, "did not blame pressure"),
        (FAULT, {"alarms": [alarm(90)], "false_alarms": 1}, "an earlier alarm was still standing"),
        (FAULT, {"alarms": [alarm(101, 110), alarm(130)]}, "1 false alarm, and the scenario"),
        (FAULT, {"end": 90}, "the run ended before it"),
        (FAULT, {"scored": range(50)}, "nothing was scored meanwhile"),
        (MODE, {"alarms": [alarm(300)], "false_alarms": 1}, "mode 2: alarmed"),
        (MODE, {"scored": []}, "tank scored no sample"),
        (BAD, {"problems": [health(101, ["level"]), health(99, ["pressure"])]}, "missed"),
        (BAD, {"problems": [health(101, ["pressure"])], "alarms": [alarm(102)]}, "1 false alarm"),
        (OUTAGE, {"problems": [health(101, ["pressure"])]}, "outage: missed"),
    ],
)
def test_what_fails(event, evidence, failure):
    (only,) = verdict([event], **evidence).failures
    assert failure in only


@pytest.mark.parametrize(
    ("event", "evidence"),
    [
        (MODE, {}),
        (BAD, {"problems": [health(101, ["pressure"])]}),
        (OUTAGE, {"problems": [health(95, problem="link_down")]}),
        (FAULT | {"expect": "anything"}, {}),
        (FAULT | {"expect": "anything"}, {"alarms": [alarm(101)]}),
    ],
)
def test_what_passes(event, evidence):
    assert not verdict([event], **evidence).failures


def test_an_alarm_after_the_next_event_began_does_not_catch_the_one_before():
    result = verdict([FAULT, FAULT | {"at": "122h", "number": 2}], [alarm(125)])
    assert [found.outcome for found in result.findings] == ["missed", "caught"]


def test_a_standing_alarm_that_is_announced_again_catches_a_second_fault():
    again = Event("alarm.worsened", "", time=112 * HOUR, data={"alarm": {"top_tags": ["flow"]}})
    second = FAULT | {"at": "110h", "number": 2, "blame": ["flow"]}
    result = verdict([FAULT, second], [alarm(101)], worsened=[again])
    assert ([found.delay for found in result.findings], result.failures) == ([HOUR, 2 * HOUR], [])


def test_each_outage_needs_a_health_event_of_its_own():
    result = verdict([OUTAGE, OUTAGE | {"at": "110h"}], problems=[health(99, problem="link_down")])
    assert [found.outcome for found in result.findings] == ["caught", "missed"]
