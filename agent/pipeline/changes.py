"""A unit's one list of changes, as people and retraining see it. Every move is recorded."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from offnorm.agent.pipeline.records import Emit, Event, Settled
from offnorm.agent.pipeline.status import ChangeView, change_sentence
from offnorm.agent.times import to_datetime
from offnorm.models.rows import Flags, Ints
from offnorm.models.scoring.changes import Changes

BEGAN, JOINED, ENDED = "change.began", "change.joined", "change.ended"
_MOST_SETTLED = 100


def views_of(
    changes: Changes, tags: tuple[str, ...], period: int, units: Mapping[str, str]
) -> list[ChangeView]:
    views = []
    for departure, since, _, alarms in changes.items:
        tag, related = tags[departure.tag], np.count_nonzero(departure.weights) > 1
        views.append(
            ChangeView(
                tag=tag,
                since=to_datetime(since * period),
                what="noise" if departure.noise else "relation" if related else "level",
                size=departure.now,
                units=units.get(tag, ""),
                was_an_alarm=alarms > 0,
            )
        )
    return views


class ChangeList:
    """settled: the alarms that have become changes, oldest first, for retraining to allow for."""

    def __init__(self, unit: str, period: int, emit: Emit) -> None:
        self.tags: tuple[str, ...] = ()
        self.settled: list[Settled] = []
        self._unit = unit
        self._period = period
        self._emit = emit

    def follow(
        self,
        changes: Changes,
        tags: tuple[str, ...],
        units: Mapping[str, str],
        times: Ints,
        changed: Flags,
        why: str = "the plant came back",
    ) -> None:
        """`changes` are those after the rows at these `times`, of which some were `changed`."""
        views, last = views_of(changes, tags, self._period, units), int(times[-1])
        listed, was = tuple(each.tag for each in views), bool(self.tags)
        data = {"changes": [each.model_dump(mode="json") for each in views]}
        # An event has the time of the first row that it holds for, which may be the next one.
        flags = np.concatenate([[was], changed, [bool(listed)]])
        starts = np.append(times, last + 1)
        for row in np.flatnonzero(np.diff(flags)).tolist():
            if flags[row + 1]:
                kind, message = BEGAN, change_sentence(views) if views else "runs differently"
            else:
                kind, message = ENDED, f"no longer changed: {why}"
            self._emit(Event(kind, message, self._unit, int(starts[row]), None, data))
        if flags.all() and set(listed) - set(self.tags):
            self._emit(Event(JOINED, change_sentence(views), self._unit, last, None, data))
        self.tags = listed
        self._note_settled(changes, tags, last)

    def _note_settled(self, changes: Changes, tags: tuple[str, ...], now: int) -> None:
        corrected = {
            tags[each.departure.tag]: each
            for each in changes.items
            if each.offset
            or (each.alarms and each.departure.noise and changes.widening is not None)
        }
        for place, entry in enumerate(self.settled):
            change = corrected.get(entry.tag)
            if entry.end is None and (change is None or change.offset != entry.offset):
                self.settled[place] = replace(entry, end=now)
        for tag, change in corrected.items():
            earlier = [each for each in self.settled if each.tag == tag]
            if not earlier or earlier[-1].end is not None:
                start = max([change.since * self._period, *(each.end or 0 for each in earlier)])
                self.settled.append(Settled(tag, start, None, change.offset, bool(earlier)))
        del self.settled[:-_MOST_SETTLED]
