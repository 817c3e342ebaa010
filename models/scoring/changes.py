"""Changes: the ways in which a unit runs differently from what a person last approved.

One begins when a gradual move leaves the approved range, or when an alarm has been steady for
long enough. The monitors then watch the unit from its new level.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from offnorm.models.gaussian import known_mean
from offnorm.models.mode import Mode
from offnorm.models.ranges import BLOCK_ROWS, LEVEL, NOISE, RELATION, Range
from offnorm.models.rows import Flags, Floats, Ints
from offnorm.models.scoring.departure import Departure
from offnorm.models.scoring.holds import Hold, noise_of

BLOCKS = 3
"""A gradual move must stay out of range for so many blocks of rows."""
_MOST_OFFSETS = 12
_LEAST_OFFSET = 0.25
"""In standard deviations of the tag's residual."""
_STANDARD_ERRORS = 4.0
_QUIET_SHARE = 0.05
_HEADROOM = 1.5


class Change(NamedTuple):
    """since:  the slot at which it began.
    offset:   what is taken off the tag before the monitors see it.
    alarms:   how many have settled into it; 0 if it came gradually.
    """

    departure: Departure
    since: int
    offset: float = 0.0
    alarms: int = 0


class Changes(NamedTuple):
    """One for each tag at most.

    offsets:  (tags,), those of the changes, or None if there are none.
    widening: (statistics,), what each limit is multiplied by where an offset does not help.
    """

    items: tuple[Change, ...] = ()
    offsets: Floats | None = None
    widening: Floats | None = None

    @classmethod
    def of(cls, items: Iterable[Change], widening: Floats | None) -> "Changes":
        kept = tuple(items)
        offsets = None
        if any(each.offset for each in kept):
            offsets = np.zeros(len(kept[0].departure.weights))
            offsets[[each.departure.tag for each in kept]] = [each.offset for each in kept]
        return cls(kept, offsets, widening if any(each.alarms for each in kept) else None)

    def actual(self, mode: Mode, z: Floats) -> Floats:
        """Standardised rows in the tags' own units, with the offsets put back."""
        return mode.in_units(z) + (0.0 if self.offsets is None else self.offsets)


def reviewed(
    changes: Changes, mode: Mode, z: Floats, slot: int, ranges: Sequence[Range], calm: bool
) -> Changes:
    """After another block of rows. New ones are looked for only if all of z was `calm`."""
    last = changes.actual(mode, z[-BLOCK_ROWS:])
    items = []
    for change in changes.items:
        departure = change.departure
        if (now := departure.over(last)) != now or len(last) < BLOCK_ROWS:
            items.append(change)
        elif not departure.back or departure.ratio(now) > 1:
            items.append(change._replace(departure=departure._replace(now=now)))
    if calm and len(z) >= BLOCKS * BLOCK_ROWS:
        blocks = mode.in_units(z[-BLOCKS * BLOCK_ROWS :]).reshape(BLOCKS, BLOCK_ROWS, -1)
        listed = [each.departure for each in items]
        for departure in (
            found for each in ranges for found in _out_of_range(each, blocks, listed)
        ):
            items.append(Change(departure, slot - BLOCKS * BLOCK_ROWS + 1))
    return Changes.of(items, changes.widening)


def _out_of_range(approved: Range, blocks: Floats, listed: Sequence[Departure]) -> list[Departure]:
    signals = approved.signals(blocks)
    above, below = signals.min(axis=0) - approved.high, approved.low - signals.max(axis=0)
    beyond = np.nan_to_num(np.maximum(above, below) / approved.margin)
    if beyond.max() <= 1:
        return []
    known = np.isin(approved.columns, [each.tag for each in listed])
    # A tag that has moved upsets its partners' residuals, so only the worst of those counts.
    worst = beyond[RELATION] == beyond[RELATION].max()
    beyond[RELATION] *= worst & ~(beyond[LEVEL] > 1).any()
    found = []
    for j in np.flatnonzero((beyond.max(axis=0) > 1) & ~known).tolist():
        kind = int(np.argmax(beyond[:, j] > 1))
        weights, base = np.zeros((2, blocks.shape[2]))
        weights[approved.columns] = (
            approved.relations[j] if kind == RELATION else np.eye(len(known))[j]
        )
        base[approved.columns] = approved.roughness if kind == NOISE else approved.centre
        size, edge = (
            float(signals[-1, kind, j]),
            (approved.high if above[kind, j] > 0 else -approved.low)[kind, j],
        )
        back = float(max(edge, 0.0) + approved.margin[kind, j] / 2)
        found.append(
            Departure(approved.columns.item(j), weights, base, size, size, back, kind == NOISE)
        )
    return found


def without_returned(changes: Changes, mode: Mode, z: Floats, blamed: Sequence[int]) -> Changes:
    """Less those whose `blamed` tags have just jumped back, in the rows z. That is no fault."""
    rows = changes.actual(mode, z)

    def is_back(departure: Departure) -> bool:
        if not departure.back or departure.noise or departure.tag not in blamed:
            return False
        now = departure.over(rows)
        return departure.ratio(now) < 1 and abs(now) < abs(departure.now) / 2

    return Changes.of(
        (each for each in changes.items if not is_back(each.departure)), changes.widening
    )


def settled(
    changes: Changes,
    mode: Mode,
    z: Floats,
    slots: Ints,
    holds: Sequence[Hold],
    blamed: Sequence[int],
    since: int,
) -> Changes:
    """With the alarm that stood through the rows z, from the slot `since` on."""
    earlier = 0 * mode.scale if changes.offsets is None else changes.offsets
    departures = {
        each.departure.tag: each.departure._replace(
            base=each.departure.base + earlier * (not each.departure.noise),
            size=each.departure.now,
            back=abs(each.departure.now) / 2,
        )
        for each in holds
        if each.ratio > 1
    }
    moved, widening = _silencing(mode, z, slots, changes.widening)
    # All the offsets are found together, or each would count as part of the others.
    weights = mode.offset_weights([*moved, *np.flatnonzero(earlier).tolist()]) if moved else {}
    away = np.nan_to_num(known_mean(z)) * mode.scale + earlier
    items = {each.departure.tag: each for each in changes.items}
    offsets = earlier.copy()
    for tag, row in weights.items():
        in_units = row * mode.scale[tag] / mode.scale
        offsets[tag] = size = float(in_units @ away)
        departure = Departure(tag, in_units, mode.level, size, size, abs(size) / 2)
        if tag in moved:
            departures[tag] = departure
        else:
            items[tag] = items[tag]._replace(departure=departure, offset=size)
    if blamed and not offsets[blamed[0]]:
        noisier = noise_of(mode, z, blamed[0])
        if not departures or (noisier.back and widening is not changes.widening):
            departures[blamed[0]] = noisier
    for tag, departure in departures.items():
        before = items.get(tag, Change(departure, since))
        items[tag] = Change(departure, before.since, float(offsets[tag]), before.alarms + 1)
    return Changes.of(items.values(), widening)


def _silencing(
    mode: Mode, z: Floats, slots: Ints, widening: Floats | None
) -> tuple[list[int], Floats | None]:
    """The fewest tags whose offsets quieten the monitors, and the widening that is still needed."""
    mean, weights = np.nan_to_num(known_mean(z)), dict[int, Floats]()
    steps = np.nan_to_num(np.diff(z, axis=0))
    while True:
        offsets = np.zeros(len(mean))
        offsets[list(weights)] = [row @ mean for row in weights.values()]
        ratios, blame, _ = replay(mode, z - offsets, slots)
        loud = _loud(ratios, widening)
        left = mean - offsets
        blame[(np.maximum(np.abs(mode.residuals(left)), np.abs(left)) < _LEAST_OFFSET)] = 0.0
        blame[list(weights)] = 0.0
        if not loud.any() or not blame.any() or len(weights) >= _MOST_OFFSETS:
            break
        tag = int(blame.argmax())
        trial = mode.offset_weights([*weights, tag])
        # A tag that has only grown noisy has a mean too, but one within its standard error.
        error = np.std(steps @ trial[tag]) / np.sqrt(2 * len(z))
        if abs(trial[tag] @ mean) < _STANDARD_ERRORS * error:
            break
        weights = trial
    if not loud.any():
        return list(weights), widening
    return list(weights), np.where(
        loud, _HEADROOM * ratios.max(axis=0), 1.0 if widening is None else widening
    )


def still_needed(changes: Changes, mode: Mode, z: Floats, slots: Ints, vouched: bool) -> Changes:
    """Less the offsets and the widening that a new model is quiet without, in the rows z.

    Those tags stay on the list, unless a person has `vouched` for the model.
    """
    actual, items, widening = changes.actual(mode, z), list(changes.items), changes.widening

    def is_quiet(trial: list[Change], wider: Floats | None) -> bool:
        offsets = Changes.of(trial, None).offsets
        z = mode.standardised(actual - (0.0 if offsets is None else offsets))
        return not _loud(replay(mode, z, slots)[0], wider).any()

    bare = [each._replace(offset=0.0) for each in items]
    if is_quiet(bare, None):
        items, widening = bare, None
    for place in [k for k, each in enumerate(items) if each.offset]:
        if is_quiet(trial := [*items[:place], bare[place], *items[place + 1 :]], widening):
            items = trial
    if widening is not None and is_quiet(items, None):
        widening = None
    if vouched and widening is None:
        items = [each for each in items if each.offset]
    return Changes.of(items, widening)


def _loud(ratios: Floats, widening: Floats | None) -> Flags:
    return np.asarray(
        (ratios > (1.0 if widening is None else widening)).mean(axis=0) > _QUIET_SHARE
    )


def replay(mode: Mode, z: Floats, slots: Ints) -> tuple[Floats, Floats, tuple[Any, ...]]:
    """From a fresh start: each statistic over its limit once warm, each tag's blame, the memory."""
    verdict = mode.score(z, None, not np.isnan(z).any(), slots, 0, None)
    warm = slice(len(z) // 3, None)
    blame = np.tensordot(mode.votes, verdict.blame(), axes=1)[warm].sum(axis=0)
    return (verdict.statistics / verdict.limits)[warm], blame, verdict.memory
