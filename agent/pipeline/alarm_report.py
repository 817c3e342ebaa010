"""How a unit's alarm has behaved, by the measures of ISA-18.2."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from offnorm.agent.pipeline.records import Alarm
from offnorm.agent.times import DAY

# The standard's three in a minute is for loops that scan in a second; this is the same in samples.
_CHATTER_ALARMS = 3
_CHATTER_SAMPLES = 60
_MOST_TAGS = 5


@dataclass(frozen=True)
class AlarmReport:
    """standing: alarms that lasted over a day. chattering: three or more within 60 samples."""

    unit: str
    days_watched: float
    alarms: int
    per_day: float | None
    standing: list[int]
    chattering: list[int]
    most_blamed: dict[str, int]
    faults: int
    normal: int


def report(unit: str, alarms: Sequence[Alarm], watched: int, period: int, time: int) -> AlarmReport:
    """`alarms` are oldest first; `watched` is the plant time scored, and `time` the latest."""
    chattering = set()
    for first in range(len(alarms) - _CHATTER_ALARMS + 1):
        burst = alarms[first : first + _CHATTER_ALARMS]
        if 0 <= burst[-1].raised - burst[0].raised <= _CHATTER_SAMPLES * period:
            chattering |= {alarm.id for alarm in burst}
    verdicts = Counter(alarm.verdict for alarm in alarms)
    return AlarmReport(
        unit=unit,
        days_watched=watched / DAY,
        alarms=len(alarms),
        per_day=len(alarms) * DAY / watched if watched else None,
        standing=[alarm.id for alarm in alarms if (alarm.cleared or time) - alarm.raised > DAY],
        chattering=sorted(chattering),
        most_blamed=dict(
            Counter(t for a in alarms for t in a.top_tags[:1]).most_common(_MOST_TAGS)
        ),
        faults=verdicts["fault"],
        normal=verdicts["normal"],
    )
