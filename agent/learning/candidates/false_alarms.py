"""Which alarms retraining may learn from, so that a model that cries wolf cures itself.

What recurs is normal. So nothing is learned from an alarm that stands, from one that a person
has called a fault, or from the first few. A long one must have recurred on its own tag.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from offnorm.agent.learning import spans
from offnorm.agent.learning.spans import Span
from offnorm.agent.pipeline.records import Alarm, Settled
from offnorm.models import tuning
from offnorm.models.rows import Rows


def forgiven(alarms: Sequence[Alarm], bad: Sequence[Span], period: int) -> list[Alarm]:
    over = [
        each
        for each in alarms
        if each.cleared is not None and not spans.overlap([(each.onset, each.cleared)], bad)
    ]
    if len(over) < tuning.WOLF_ALARMS:
        return []
    led = Counter(each.top_tags[0] for each in over if each.top_tags)
    return [
        each
        for each in over
        if (each.cleared or 0) - each.raised <= tuning.BRIEF_ROWS * period
        or max((led[tag] for tag in each.top_tags[:1]), default=0) >= tuning.TAG_ALARMS
    ]


def passing_changes(settled: Sequence[Settled]) -> list[Span]:
    """A tag's first change that began as an alarm, and is over, may well have been a fault."""
    return [(each.start, each.end) for each in settled if each.end is not None and not each.again]


def without_offsets(rows: Rows, settled: Sequence[Settled]) -> Rows:
    """As if a tag's first such change had not come, so that it stays as closely watched."""
    assert rows.times is not None
    values = rows.values.copy()
    for each in settled:
        if each.end is None and not each.again and each.tag in rows.tags:
            values[rows.times >= each.start, rows.tags.index(each.tag)] -= each.offset or np.nan
    return replace(rows, values=values)
