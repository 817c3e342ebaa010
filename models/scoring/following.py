"""What a model is following, which no replay of recent rows could find again: the standing alarm,
the changes, and a start-up or a change of mode. It is carried over a restart and a swap.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from offnorm.models.model import Model
from offnorm.models.rows import Floats, Ints, Rows
from offnorm.models.scoring.changes import Change, Changes, still_needed
from offnorm.models.scoring.condition import Condition, Standing
from offnorm.models.scoring.departure import Departure
from offnorm.models.scoring.holds import Hold
from offnorm.models.scoring.identify import Belief
from offnorm.models.scoring.recent import RECENT_ROWS
from offnorm.models.scoring.state import Memory, State
from offnorm.models.scoring.transition import Transition


@dataclass(frozen=True, eq=False)
class Following:
    """As it stood after the row at `slot`, in a model with these `tags` and `statistics`.

    since: the slot at which the monitors last started afresh.
    mode:  the id of the mode that the alarm and the changes were last measured in.
    """

    tags: tuple[str, ...]
    statistics: tuple[str, ...]
    slot: int
    since: int
    mode: int
    stopped: bool
    transition: Transition
    condition: Condition
    changes: Changes

    @classmethod
    def of(cls, model: Model, state: State) -> Self:
        since = state.slot + 1 if state.memory.monitors is None else state.memory.since
        return cls(
            model.tags,
            model.statistics,
            state.slot,
            since,
            state.mode,
            state.stopped,
            state.transition,
            state.condition,
            state.changes,
        )

    def under(self, model: Model, excused: Collection[str] = ()) -> Self:
        """In another model's tags and statistics. The alarm forgets the `excused` tags."""
        places = np.array([model.tags.index(t) if t in model.tags else -1 for t in self.tags])
        count, changes = len(model.tags), self.changes
        items = [
            each._replace(departure=_moved(each.departure, places, count))
            for each in (*changes.items, *self._excused_holds(excused))
            if places[each.departure.tag] >= 0
        ]
        widening = changes.widening
        if widening is not None:
            known = dict(zip(self.statistics, widening.tolist(), strict=False))
            widening = np.array([known.get(name, 1.0) for name in model.monitor_statistics])
        condition = _condition_under(
            self.condition, np.where(np.isin(self.tags, list(excused)), -1, places), count
        )
        return replace(
            self,
            tags=model.tags,
            statistics=model.statistics,
            condition=condition,
            changes=Changes.of(items, widening),
        )

    def _excused_holds(self, excused: Collection[str]) -> list[Change]:
        """A confirmed fault whose tag is taken out of service is a change, until that is back."""
        standing, listed = self.condition.standing, {c.departure.tag for c in self.changes.items}
        away = {
            each.departure.tag: Change(each.departure, each.since)
            for each in (standing.holds if standing and standing.is_fault else ())
            if each.ratio > 1 and self.tags[each.departure.tag] in excused
        }
        return [change for tag, change in away.items() if tag not in listed]

    def accepting(self, tags: Collection[str]) -> Self:
        """Less the changes and holds of these tags, which the next model has as its baseline."""
        items = (each for each in self.changes.items if self.tags[each.departure.tag] not in tags)
        return replace(self.released(tags), changes=Changes.of(items, self.changes.widening))

    def released(self, tags: Collection[str]) -> Self:
        """Less the holds of these tags, unless the alarm has been called a fault."""

        def without(standing: Standing) -> Standing:
            kept = (each for each in standing.holds if self.tags[each.departure.tag] not in tags)
            return standing if standing.is_fault else standing._replace(holds=tuple(kept))

        return replace(self, condition=self.condition.mapped(without))

    def vouched_for(self) -> Self:
        """For a model that has a person's word. What it still finds odd will show again."""
        settled = (each for each in self.changes.items if each.alarms)
        return replace(self, changes=Changes.of(settled, self.changes.widening))


def _spread(values: Floats, places: Ints, count: int) -> Floats:
    out = np.zeros(count)
    out[places[places >= 0]] = values[places >= 0]
    return out


def _moved(departure: Departure, places: Ints, count: int) -> Departure:
    weights, base = (_spread(each, places, count) for each in (departure.weights, departure.base))
    return departure._replace(tag=places.item(departure.tag), weights=weights, base=base)


def _condition_under(condition: Condition, places: Ints, count: int) -> Condition:
    def kept(tags: Sequence[int]) -> tuple[int, ...]:
        return tuple(places.item(j) for j in tags if j >= 0 and places[j] >= 0)

    def moved(standing: Standing) -> Standing:
        known = standing.known._replace(
            deviation=_spread(standing.known.deviation, places, count),
            leaders=kept(standing.known.leaders),
        )
        holds = tuple(
            each._replace(departure=_moved(each.departure, places, count))
            for each in standing.holds
            if places[each.departure.tag] >= 0
        )
        return standing._replace(known=known, holds=holds)

    if (before := condition.before) is not None:
        before = _spread(before, places, count) if (places >= 0).sum() == count else None
    return condition.mapped(moved)._replace(blamed=kept(condition.blamed), before=before)


def resume(model: Model, rows: Rows, following: Following) -> State:
    """The state after these recent rows. `following` is in the model's tags already.

    The rows up to its slot only warm the monitors. Later ones are scored as they were before.
    """
    assert rows.times is not None and model.period is not None
    slots = rows.times // model.period
    stop = int(np.flatnonzero(slots == following.slot).max(initial=-1) + 1) or len(rows)
    start = stop - int(np.argmin(np.append(slots[:stop][::-1] >= following.since, False)))
    state = State(
        warming=True, mode=following.mode, condition=following.condition, changes=following.changes
    )
    state = model.score(rows[:start], state)[1]
    state = model.score(rows[start:stop], state._replace(memory=Memory()))[1]
    # It has the place of a mode, which may differ in this model.
    transition = following.transition
    if transition.leaving >= len(model.modes):
        transition = transition._replace(leaving=-1)
    state = state._replace(
        warming=False,
        stopped=following.stopped,
        transition=transition,
        mode=following.mode,
        condition=following.condition,
        changes=following.changes,
    )
    return model.score(rows[stop:], state)[1]


def handed_over(model: Model, rows: Rows, following: Following, vouched: bool) -> State:
    """For a model that takes over. It drops the offsets that it has no need of."""
    following = following.vouched_for() if vouched else following
    state = resume(model, rows, following)
    changes, belief = state.changes, state.belief
    if belief != Belief() and state.memory.recent and any(each.alarms for each in changes.items):
        z = np.concatenate(state.memory.recent)[-RECENT_ROWS:]
        slots = np.arange(state.slot + 1 - len(z), state.slot + 1)
        needed = still_needed(changes, model.modes[belief.mode], z, slots, vouched)
        state = resume(model, rows, replace(following, changes=needed))
    return state


def with_open_alarm(model: Model, state: State, blamed: Sequence[str]) -> State:
    """For an alarm that is known to stand, though nothing is known of how it came."""
    places = tuple(model.tags.index(tag) for tag in blamed if tag in model.tags)
    condition = state.condition.opened(len(model.tags), state.slot)._replace(blamed=places)
    return state._replace(condition=condition)


def as_fault(state: State) -> State:
    """The standing alarm has been called a fault, so it never settles."""
    standing = state.condition.standing
    assert standing is not None
    return state._replace(
        condition=state.condition._replace(standing=standing._replace(is_fault=True))
    )


def change_as_fault(model: Model, state: State, tags: Collection[str]) -> State:
    """The changes of these tags are an alarm again, until the tags come back."""
    changes, condition = state.changes, state.condition
    called = [each for each in changes.items if model.tags[each.departure.tag] in tags]
    left = [each for each in changes.items if model.tags[each.departure.tag] not in tags]
    since = min(each.since for each in called)
    standing = condition.standing or condition.opened(len(model.tags), state.slot).standing
    assert standing is not None
    holds = tuple(Hold(each.departure, 0.0, state.slot) for each in called if each.departure.back)
    condition = condition._replace(
        standing=standing._replace(
            holds=(*standing.holds, *holds),
            is_fault=True,
            onset=min(standing.onset, since),
            announced=state.slot,
        ),
        blamed=tuple(each.departure.tag for each in called),
        age=max(condition.age, state.slot - since),
        streak=0,
    )
    widening = None if any(each.alarms and not each.offset for each in called) else changes.widening
    return state._replace(condition=condition, changes=Changes.of(left, widening), memory=Memory())
