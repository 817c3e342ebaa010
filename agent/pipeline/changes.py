"""A unit's one list of changes, as people and retraining see it. Every move is recorded."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from offnorm.agent.pipeline.records import Emit, Event, Settled
from offnorm.agent.pipeline.status import ChangeView, change_sentence
from offnorm.agent.pipeline.tag_health import name_some
from offnorm.agent.times import to_datetime
from offnorm.models.scoring.changes import Changes

BEGAN, JOINED, LEFT, ENDED = "change.began", "change.joined", "change.left", "change.ended"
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


def listing(changes: Changes, tags: tuple[str, ...]) -> dict[str, int]:
    """Each changed tag, and how many alarms have settled into its change."""
    return {tags[each.departure.tag]: each.alarms for each in changes.items}


class ChangeList:
    """settled: the alarms that have become changes, oldest first, for retraining to allow for."""

    def __init__(self, unit: str, period: int, emit: Emit) -> None:
        self.listed: dict[str, int] = {}
        self.settled: list[Settled] = []
        self._unit = unit
        self._period = period
        self._emit = emit

    def follow(
        self, changes: Changes, tags: tuple[str, ...], units: Mapping[str, str], time: int, why: str
    ) -> bool:
        """The `changes` hold from `time` on, and `why` any has ended. Gives whether any moved."""
        before, self.listed = self.listed, listing(changes, tags)
        self._note_settled(changes, tags, before, time)
        if self.listed == before:
            return False
        views = views_of(changes, tags, self._period, units)
        data = {"changes": [each.model_dump(mode="json") for each in views]}

        def record(kind: str, message: str) -> None:
            self._emit(Event(kind, message, self._unit, time, None, data))

        if gone := [tag for tag in before if tag not in self.listed]:
            record(LEFT if views else ENDED, f"no longer changed: {name_some(gone)}; {why}")
        if self.listed.items() - before.items():
            record(JOINED if before else BEGAN, change_sentence(views))
        return True

    def _note_settled(
        self, changes: Changes, tags: tuple[str, ...], before: Mapping[str, int], now: int
    ) -> None:
        corrected = {
            tags[each.departure.tag]: each
            for each in changes.items
            if each.offset
            or (each.alarms and each.departure.noise and changes.widening is not None)
        }
        for place, entry in enumerate(self.settled):
            change = corrected.get(entry.tag)
            if entry.end is not None or (change is not None and change.offset == entry.offset):
                continue
            # Another tag's change may refine this one's offset, which does not end it.
            if change is not None and change.offset and change.alarms == before.get(entry.tag):
                self.settled[place] = replace(entry, offset=change.offset)
            else:
                self.settled[place] = replace(entry, end=now)
        for tag, change in corrected.items():
            earlier = [each for each in self.settled if each.tag == tag]
            if not earlier or earlier[-1].end is not None:
                start = max([change.since * self._period, *(each.end or 0 for each in earlier)])
                self.settled.append(Settled(tag, start, None, change.offset, bool(earlier), now))
        del self.settled[:-_MOST_SETTLED]
