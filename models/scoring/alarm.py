"""From the index to the alarm: the delays, the onset, holds, and announcing a second fault."""

from enum import Enum, auto

import numpy as np

from offnorm.models.gaussian import known_mean
from offnorm.models.rows import Floats
from offnorm.models.scores import Scores
from offnorm.models.scoring import holds
from offnorm.models.scoring.condition import Condition, Standing
from offnorm.models.scoring.holds import FAULT_ROWS, Hold
from offnorm.models.scoring.recent import Piece
from offnorm.models.settings import NEVER, Settings

# The onset is Page's (1954) estimate: the last row at which a CUSUM of the index stood at zero.
_USUAL_INDEX = 0.7
_MOST_CUSUM = 2.0
_MOST_BLAMED = 3
_UNFOLDING_ROWS = 20
"""A fault takes a while to show all that it does. Nothing is announced again so soon."""
_LEAST_DELAY = 4
_REVIEW_EVERY, _REVIEW_ROWS = 10, 100
_GROWTH_SD, _GROWTH_SHARE = 0.5, 0.05
"""An alarm is growing if it gains so many standard deviations, and this share of its size."""


class Pause(Enum):
    """Why the judge hands a row back, to be looked at before it goes on."""

    ABOUT_TO_RAISE = auto()
    STEADY = auto()


class Judge:
    """Goes through the scores of one block, row by row, and writes the alarm into them.

    quick: the columns of the contrasts' statistics, if the model has them. That of holds follows.
    """

    def __init__(
        self,
        condition: Condition,
        scores: Scores,
        values: Floats,
        settings: Settings,
        quick: slice | None,
        settle_rows: float,
    ) -> None:
        self.condition = condition
        self._scores, self._values, self._settings = scores, values, settings
        self._quick, self._settle_rows = quick, settle_rows

    def unscored(self, start: int, stop: int) -> None:
        """Such rows neither add to a delay nor undo it, but an alarm cannot clear across them."""
        condition, count = self.condition, stop - start
        if condition.open:
            self._scores.alarm[start:stop] = True
            self._scores.onset[start:stop] = condition.age + np.arange(count)
            self.condition = condition.unseen_for(count)._replace(
                streak=0, age=condition.age + count
            )
        elif condition.cusum:
            self.condition = condition._replace(age=condition.age + count)

    def run(self, piece: Piece, start: int, stop: int) -> tuple[int, Pause | None]:
        """Judges rows until one that pauses it. Gives that row, or else `stop`."""
        levels, row = self._scores.index[start:stop].tolist(), start
        while row < stop:
            now = self.condition
            if (
                now.parked is not None
                and now.calm >= _UNFOLDING_ROWS
                and self._is_still_away(piece, row)
            ):
                return row, Pause.ABOUT_TO_RAISE
            if now.standing is None and now.parked is None and levels[row - start] <= 1:
                row += self._quiet(levels, row - start)
            elif pause := self._eventful(piece, row):
                return row, pause
            else:
                row += 1
        return stop, None

    def _is_still_away(self, piece: Piece, row: int) -> bool:
        """Whether a tag of the parked alarm is. If none is, that alarm is forgotten."""
        parked = self.condition.parked
        assert parked is not None
        rows = piece.mode.in_units(piece.history(row, _UNFOLDING_ROWS))
        held = (each.measured(rows) for each in parked.holds)
        if not (away := tuple(each for each in held if each.ratio > 1)):
            self.condition = self.condition._replace(parked=None)
            return False
        worst = max(away, key=lambda hold: hold.ratio)
        self._show(row, worst)
        self.condition = self.condition._replace(
            parked=parked._replace(holds=away), blamed=(worst.departure.tag,), age=len(rows)
        )
        return True

    def _show(self, row: int, hold: Hold) -> None:
        if self._quick is not None:
            self._scores.statistics[row, -1] = max(hold.ratio, 0.0)
        self._scores.hold(row, hold.departure.tag, hold.ratio)

    def _quiet(self, levels: list[float], first: int) -> int:
        """The usual case, kept quick: no alarm, and rows below 1. Gives how many there are."""
        _, _, _, cusum, age, before, calm, _, _ = self.condition
        count = 0
        for place in range(first, len(levels)):
            if (level := levels[place]) > 1:
                break
            cusum = min(max(cusum + level - _USUAL_INDEX, 0.0), _MOST_CUSUM)
            age, count = age + 1 if cusum else 0, count + 1
        calm += count
        self.condition = Condition(
            None, 0, (), cusum, age, before if calm < 2 * FAULT_ROWS else None, calm
        )
        return count

    def _eventful(self, piece: Piece, row: int) -> Pause | None:
        scores, settings, slot = self._scores, self._settings, piece.slots.item(row - piece.start)
        fired = self._quick is not None and self._follow_contrasts(piece, row, slot)
        level, tag, now = scores.index.item(row), scores.top_tag.item(row), self.condition
        if now.standing is None and level <= 1:
            self._quiet([level], 0)
            self.condition = self.condition._replace(returning=now.returning, parked=now.parked)
            return None
        cusum, streak, blamed = (
            min(max(now.cusum + level - _USUAL_INDEX, 0.0), _MOST_CUSUM),
            0,
            now.blamed,
        )
        if level > 1:
            if tag >= 0 and tag not in blamed:
                blamed = (*blamed[:1], *blamed[1:][2 - _MOST_BLAMED :], tag)
            streak = 0 if now.open else now.streak + 1
        elif level <= 1 - settings.deadband and not np.isnan(self._values[row, list(blamed)]).any():
            streak = now.streak + 1
        self.condition = now._replace(streak=streak, blamed=blamed, cusum=cusum, age=now.age + 1)
        if now.standing is None:
            return Pause.ABOUT_TO_RAISE if streak >= settings.on_delay else None
        if streak >= settings.off_delay:
            self.condition = Condition(before=now.before, calm=0, returning=now.returning)
            return None
        return self._stand(piece, row, slot, fired)

    def raise_(self, piece: Piece, row: int) -> None:
        """After `Pause.ABOUT_TO_RAISE`, if nothing speaks against it."""
        slot = piece.slots.item(row - piece.start)
        fired = self._quick is not None and self._has_fired(row)
        # Just after a fresh start no contrast has seen the tags before, so the usual level serves.
        early = self._quick is not None and not fired and len(piece.history(row)) < FAULT_ROWS
        opened = self.condition.opened(piece.z.shape[1], slot)
        self.condition = opened._replace(before=piece.mode.level if early else None)
        self._scores.announced[row] = True
        self._stand(piece, row, slot, fired)

    def _has_fired(self, row: int) -> bool:
        scores = self._scores
        return bool((scores.statistics[row, self._quick] > scores.limits[row, self._quick]).any())

    def _follow_contrasts(self, piece: Piece, row: int, slot: int) -> bool:
        """Takes returns out of the index, and puts holds in. Gives whether a contrast fired."""
        assert self._quick is not None
        scores, now, mode = self._scores, self.condition, piece.mode
        statistics = scores.statistics[row]
        if fired := self._has_fired(row):
            assert piece.quick_tag is not None
            if not slot % mode.stride:
                tag = piece.quick_tag.item(row - piece.start)
                returning = holds.is_return(mode, piece.history(row), tag, now.before)
                self.condition = now = now._replace(returning=returning)
            if now.returning:
                statistics[self._quick], fired = 0.0, False
                scores.index[row] = (statistics / scores.limits[row]).max()
        if now.standing is not None and now.standing.holds:
            values = mode.in_units(piece.history(row, 2))
            held = tuple(hold.followed(values) for hold in now.standing.holds)
            self.condition = now._replace(standing=now.standing._replace(holds=held))
            self._show(row, max(held, key=lambda hold: hold.ratio))
        if scores.index[row] <= 1:
            scores.top_tag[row] = -1
        return fired

    def _stand(self, piece: Piece, row: int, slot: int, fired: bool) -> Pause | None:
        scores, now = self._scores, self.condition
        assert now.standing is not None
        scores.alarm[row], scores.onset[row] = True, now.age - 1
        standing = self._with_news(now.standing, piece, row, slot, fired)
        self.condition = now = self.condition._replace(standing=standing, calm=0)
        if piece.mode.reference.is_batch:
            return None
        if fired and slot - standing.announced < FAULT_ROWS:
            standing = self._with_hold(standing, piece, row, slot)
        elif now.before is None and FAULT_ROWS <= slot - standing.announced < 2 * FAULT_ROWS:
            self.condition = now._replace(
                before=holds.earlier_level(piece.mode, piece.history(row))
            )
        if self._quick and not slot % _REVIEW_EVERY and slot - standing.onset >= FAULT_ROWS:
            standing = self._with_noise_hold(standing, piece, row, slot)
        steady = False
        if np.isnan(self._values[row, list(now.blamed[:1])]).any():
            standing = standing._replace(steady_since=standing.steady_since + 1)
        elif not slot % _REVIEW_EVERY and not standing.is_fault:
            size = self._size(standing, piece, row)
            if size > (1 + _GROWTH_SHARE) * standing.size + _GROWTH_SD:
                standing = standing._replace(size=size, steady_since=slot)
            steady = slot - standing.steady_since >= self._settle_rows
            steady = (steady or self._has_faded(standing, row, slot)) and scores.index[row] > 1
        self.condition = self.condition._replace(standing=standing)
        return Pause.STEADY if steady else None

    def _has_faded(self, standing: Standing, row: int, slot: int) -> bool:
        """Only holds keep it standing, and their tags might have wandered as far by now."""
        scores = self._scores
        if self._settings.settle_after == NEVER or slot - standing.announced < FAULT_ROWS:
            return False
        quiet = (scores.statistics[row, :-1] <= scores.limits[row, :-1]).all()
        away = [each for each in standing.holds if each.ratio > 1]
        return bool(quiet and away and all(abs(h.departure.now) < h.wandered(slot) for h in away))

    def _with_news(
        self, standing: Standing, piece: Piece, row: int, slot: int, fired: bool
    ) -> Standing:
        """Announces the alarm again if it is markedly worse, or has a second cause."""
        scores, known = self._scores, standing.known
        level, tag = scores.index.item(row), scores.top_tag.item(row)
        if level <= 1:
            return standing._replace(news=0)
        if standing.holds and self._quick is not None:
            # A hold grows with whatever its tag wanders, which is no news.
            level = max((scores.statistics[row, :-1] / scores.limits[row, :-1]).max(), 1.0)
        deviation = np.abs(piece.z[row - piece.start]) * piece.mode.blameable
        # A contrast that fires again after a calm spell has seen a new move.
        afresh = fired and slot - standing.fired > FAULT_ROWS
        if 0 <= slot - standing.announced < _UNFOLDING_ROWS:
            cause = None
            known = known.absorbing(level, tag, deviation)
        elif afresh and piece.quick_tag is not None:
            cause = piece.quick_tag.item(row - piece.start)
        else:
            cause = known.news(level, tag, deviation)
        news = 0 if cause is None else standing.news + 1
        if cause is None or news < max(self._settings.on_delay, _LEAST_DELAY):
            return standing._replace(
                known=known, news=news, fired=slot if fired and not afresh else standing.fired
            )
        scores.announced[row], scores.top_tag[row] = True, cause
        self.condition = self.condition._replace(before=None) if afresh else self.condition
        known = known.absorbing(level, tag, deviation)
        return standing._replace(known=known, news=0, announced=slot, fired=slot, steady_since=slot)

    def _with_hold(self, standing: Standing, piece: Piece, row: int, slot: int) -> Standing:
        assert piece.quick_tag is not None
        tag, mode = piece.quick_tag.item(row - piece.start), piece.mode
        taken = [each for each in standing.holds if each.since >= standing.announced]
        if len(taken) >= _MOST_BLAMED or any(each.departure.tag == tag for each in taken):
            return standing
        z = piece.history(row)
        if (before := self.condition.before) is None:
            before = holds.baseline(mode, z, tag)
            self.condition = self.condition._replace(before=before)
        if before is None or (hold := holds.take_hold(mode, z, tag, before, slot)) is None:
            return standing
        # One that is held already keeps its first baseline.
        away = [each for each in standing.holds if each.ratio > 1]
        if any(each.departure.tag == tag for each in away):
            return standing
        return standing._replace(holds=(*away, hold))

    def _with_noise_hold(self, standing: Standing, piece: Piece, row: int, slot: int) -> Standing:
        """Holds a tag whose noise has doubled for longer than a burst lasts."""
        tag = self._scores.top_tag.item(row)
        if tag < 0 or any(h.departure.tag == tag and h.ratio > 1 for h in standing.holds):
            return standing
        noise = holds.noise_of(piece.mode, piece.history(row, FAULT_ROWS), tag)
        if not noise.size > noise.base[tag]:
            return standing
        return standing._replace(holds=(*standing.holds, Hold(noise, 0.0, slot)))

    def _size(self, standing: Standing, piece: Piece, row: int) -> float:
        """How far the alarm's tags are out, in standard deviations."""
        mean = known_mean(piece.history(row, min(self.condition.age, _REVIEW_ROWS)))
        blamed = np.abs(piece.mode.residuals(mean))[list(self.condition.blamed)]
        held = [abs(each.departure.now) / each.limit for each in standing.holds if each.limit]
        return float(max([*blamed.tolist(), *held], default=0.0))
