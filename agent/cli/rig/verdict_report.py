"""A scenario's verdict, for people and for programs."""

from dataclasses import asdict
from typing import Any

from offnorm.agent.cli.common import print_table
from offnorm.agent.cli.rig.verdict import Evidence, Finding, Verdict
from offnorm.agent.pipeline.status import AlarmView
from offnorm.agent.text import printable
from offnorm.agent.times import SECOND, describe_duration


def print_report(verdict: Verdict, seen: Evidence) -> None:
    if verdict.findings:
        print_table(
            ["at", "event", "expected", "outcome", "delay", "held", "blamed"],
            [
                [
                    describe_duration(each.at),
                    each.event,
                    each.expected,
                    each.outcome,
                    None if each.delay is None else describe_duration(each.delay),
                    "yes" if each.held else "NO",
                    _remarks(each),
                ]
                for each in verdict.findings
            ],
        )
        print()
    scored = ", ".join(f"{len(times):,} of {unit}" for unit, times in seen.scored.items())
    print(f"samples scored in {describe_duration(seen.end - seen.start)}: {scored}")
    print(f"false alarms: {len(verdict.false_alarms)}")
    for alarm in verdict.false_alarms:
        when = describe_duration(alarm.raised - seen.start)
        print(printable(f"  at {when}, {alarm.unit}: {', '.join(alarm.top_tags)}"))
    print("FAILED" if verdict.failures else "passed")


def _remarks(finding: Finding) -> str:
    tags = ", ".join(finding.tags)
    # A health event's own words name its tags.
    if finding.held and finding.detail:
        return finding.detail
    return "; ".join(part for part in (tags, finding.detail) if part)


def as_json(verdict: Verdict, seen: Evidence) -> dict[str, Any]:
    """`at` and `delay` are in plant seconds."""
    events = [
        asdict(each)
        | {"at": each.at / SECOND, "delay": None if each.delay is None else each.delay / SECOND}
        for each in verdict.findings
    ]
    return {
        "passed": not verdict.failures,
        "failures": verdict.failures,
        "events": events,
        "false_alarms": [AlarmView.of(a).model_dump(mode="json") for a in verdict.false_alarms],
        "scored": {unit: len(times) for unit, times in seen.scored.items()},
    }
