"""What the agent made of a scenario, and whether that was expected. No I/O."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from offnorm.agent.cli.rig.scenario_file import Expectation, Scenario, ScenarioEvent
from offnorm.agent.pipeline import records
from offnorm.agent.times import describe_duration
from offnorm.sim.events import LINK_FAULTS, Event

RECOVERY_ROWS = 50
"""Unless an event says otherwise, an alarm this soon after its end is still put down to it."""
_FROZEN = ("freeze", "health")


@dataclass(frozen=True)
class Evidence:
    """What a run left in the store. `start` and `end` are the plant times that it covered."""

    start: int
    end: int
    period: int
    alarms: Sequence[records.Alarm]
    health: Sequence[records.Event]
    scored: Mapping[str, Sequence[int]]  # for each unit, the times of the samples with an index
    columns: Mapping[str, str]  # the feed's name for each tag
    worsened: Sequence[records.Event] = ()  # a standing alarm was announced again


@dataclass(frozen=True)
class Finding:
    """outcome: caught, missed, quiet, alarmed, masked or not reached."""

    event: str
    at: int
    expected: Expectation
    outcome: str
    held: bool = False
    delay: int | None = None
    tags: tuple[str, ...] = ()
    detail: str = ""


@dataclass(frozen=True)
class Verdict:
    findings: list[Finding]
    false_alarms: list[records.Alarm]
    failures: list[str]


def judge(scenario: Scenario, events: Sequence[Event], seen: Evidence) -> Verdict:
    pairs = list(zip(scenario.events, events, strict=True))
    # No change of mode, bad quality or dead link is a reason for an alarm.
    excuses = [
        _window(wish, event, seen)
        for wish, event in pairs
        if wish.expected in ("alarm", "anything") or (event.kind, wish.expected) == _FROZEN
    ]
    false = [a for a in seen.alarms if not any(a.raised in window for window in excuses)]
    findings = [_finding(wish, event, seen, events, false) for wish, event in pairs]
    failures = [f"{f.event}: {f.detail or f.outcome}" for f in findings if not f.held]
    if len(false) > scenario.false_alarms:
        count = f"{len(false)} false alarm{'s' * (len(false) > 1)}"
        failures.append(f"{count}, and the scenario allows {scenario.false_alarms}")
    failures += [f"{unit} scored no sample" for unit, times in seen.scored.items() if not times]
    return Verdict(findings, false, failures)


def _window(wish: ScenarioEvent, event: Event, seen: Evidence) -> range:
    start = seen.start + event.at
    if event.duration is None:
        return range(start, seen.end)
    recovery = wish.recovery or RECOVERY_ROWS * seen.period
    return range(start, min(start + event.duration + recovery, seen.end))


def _finding(
    wish: ScenarioEvent,
    event: Event,
    seen: Evidence,
    events: Sequence[Event],
    false: Sequence[records.Alarm],
) -> Finding:
    found = Finding(str(event), event.at, wish.expected, "not reached")
    window = _window(wish, event, seen)
    if not window:
        return replace(found, held=wish.expected == "anything", detail="the run ended before it")
    # Once this event is over and another has begun, an alarm is that one's.
    over = event.at + (event.duration or 1)
    if (event.duration or event.kind == "mode") and (later := [e for e in events if e.at >= over]):
        window = range(window.start, min(window.stop, seen.start + min(e.at for e in later)))
    if wish.expected == "quiet":
        return _quiet(found, window, seen, false)
    by_alarm, by_health = _alarm(found, window, seen), _health(found, event, window, seen, events)
    if wish.expected == "anything":
        return replace(
            by_health if by_alarm.delay is None and by_health.held else by_alarm, held=True
        )
    found = by_alarm if wish.expected == "alarm" else by_health
    if found.held and wish.within and (found.delay or 0) > wish.within:
        return replace(found, held=False, detail=f"not within {describe_duration(wish.within)}")
    if found.held and (unblamed := [tag for tag in wish.blame if tag not in found.tags]):
        return replace(found, held=False, detail=f"did not blame {', '.join(unblamed)}")
    if not found.held and wish.expected == "health" and by_alarm.held:
        return replace(found, detail='it alarmed instead; expect = "alarm" accepts that')
    return found


def _quiet(
    found: Finding, window: range, seen: Evidence, false: Sequence[records.Alarm]
) -> Finding:
    if alarm := next((alarm for alarm in false if alarm.raised in window), None):
        delay = alarm.raised - window.start
        return replace(found, outcome="alarmed", delay=delay, tags=tuple(alarm.top_tags))
    watched = any(time in window for times in seen.scored.values() for time in times)
    return replace(
        found, outcome="quiet", held=True, detail="" if watched else "nothing was scored"
    )


def _alarm(found: Finding, window: range, seen: Evidence) -> Finding:
    told = [(alarm.raised, alarm.top_tags) for alarm in seen.alarms]
    told += [(each.time or 0, each.data["alarm"]["top_tags"]) for each in seen.worsened]
    if first := min((each for each in told if each[0] in window), default=None):
        delay, tags = first[0] - window.start, tuple(first[1])
        return replace(found, outcome="caught", held=True, delay=delay, tags=tags)
    if any(a.raised < window.start < (a.cleared or seen.end) for a in seen.alarms):
        return replace(found, outcome="masked", detail="an earlier alarm was still standing")
    if not any(time in window for times in seen.scored.values() for time in times):
        return replace(found, outcome="missed", detail="nothing was scored meanwhile")
    return replace(found, outcome="missed")


def _health(
    found: Finding, event: Event, window: range, seen: Evidence, events: Sequence[Event]
) -> Finding:
    cuts = [e.at for e in events if e.kind in LINK_FAULTS and e.at < event.at]
    for each in seen.health:
        tags = tuple(each.data["tags"])
        if event.kind in LINK_FAULTS:
            # The agent dates it by the last message that it took, which is from before the cut.
            concerns = each.data["problem"] == "link_down"
            earliest = seen.start + max(cuts, default=-1)
        else:
            named = event.tag in (seen.columns.get(tag) for tag in tags)
            concerns, earliest = named or (bool(tags) and not event.tag), window.start
        if concerns and each.time is not None and earliest <= each.time < window.stop:
            delay = max(0, each.time - window.start)
            return replace(
                found, outcome="caught", held=True, delay=delay, tags=tags, detail=each.message
            )
    return replace(found, outcome="missed")
