"""Tags that stand still when they always moved, or move when they never did."""

import numpy as np

from offnorm.agent.pipeline.health import Problem
from offnorm.agent.pipeline.tag_health import Debounced, flagged, name_some, run_lengths
from offnorm.models.model import Model
from offnorm.models.rows import Flags, Floats, Ints

_FROZEN_FACTOR = 3
_LEAST_FROZEN_ROWS = 20
# Several tags that all stand still at once are far less likely to do so by chance than one.
_LEAST_STALE_ROWS = 5
_LEAST_STALE_TAGS = 3
# A constant that has been through a 32-bit float or a file's rounding is still that constant.
_SAME = 1e-5


def frozen_after(model: Model) -> Floats:
    """(tags,) the samples without a change that make a tag frozen. Context may rest for ever."""
    rows = np.maximum(_FROZEN_FACTOR * model.profile.longest_run, _LEAST_FROZEN_ROWS)
    restless = model.profile.moved & ~np.isin(model.tags, model.settings.context)
    return np.where(restless, rows, np.inf)


def frozen(values: Floats, model: Model) -> Flags:
    """(n, tags): each frozen stretch from its beginning. `values` has the model's tags."""
    still = np.diff(values, axis=0, prepend=np.nan) == 0
    none: Ints = np.zeros(values.shape[1], np.int64)
    whole = run_lengths(still, none) + run_lengths(still[::-1], none)[::-1] - 1
    return whole >= frozen_after(model)


class Constants:
    """The tags that never moved in training, and so have no part in the index."""

    def __init__(self, model: Model) -> None:
        self._places = np.flatnonzero(~model.profile.moved & ~np.isnan(model.profile.value))
        self._value = model.profile.value[self._places]
        self.tags = [model.tags[j] for j in self._places]

    def moved(self, values: Floats) -> Flags:
        """(n, constants). `values` has the model's tags."""
        return np.abs(values[:, self._places] - self._value) > _SAME * np.abs(self._value)

    def problem(self, moved: Flags) -> Problem:
        tags = flagged(self.tags, moved)
        message = f"never moved in training, so not watched, but has moved: {name_some(tags)}"
        return Problem("tags_moved", message, tags)


class Stillness:
    """Follows the rows that were scored: a unit that is idle may well stand still."""

    def __init__(self, model: Model) -> None:
        count = len(model.tags)
        self._tags = model.tags
        self._frozen_after = frozen_after(model)
        self._restless = np.isfinite(self._frozen_after)
        self._stale_after = np.inf
        if np.count_nonzero(self._restless) >= _LEAST_STALE_TAGS:
            liveliest = model.profile.longest_run[self._restless].min()
            self._stale_after = max(_FROZEN_FACTOR * liveliest, _LEAST_STALE_ROWS)
        self._probe = int(self._frozen_after.argmin())
        self._constants = Constants(model)
        self._last = np.full((1, count), np.nan)
        self._runs: Ints = np.zeros(count, np.int64)
        self._frozen = np.zeros(count, np.bool_)
        self._moved = Debounced(len(self._constants.tags), delay=1)

    def follow(self, values: Floats) -> None:
        if not len(values):
            return
        still = values == np.concatenate((self._last, values[:-1]))
        self._last = values[-1:]
        runs = run_lengths(still, self._runs)
        self._runs = runs[-1]
        self._frozen = np.maximum.reduce(runs) >= self._frozen_after
        if self._constants.tags:
            self._moved.follow(self._constants.moved(values))

    def problems(self) -> list[Problem]:
        found = []
        runs, after = self._runs, self._stale_after
        if runs[self._probe] >= after and runs[self._restless].min() >= after:
            message = "all tags have stopped changing; the server may be serving a dead controller"
            found.append(Problem("tags_frozen", message, flagged(self._tags, self._restless)))
        elif tags := flagged(self._tags, self._frozen):
            message = f"frozen, far longer than ever in training: {name_some(tags)}"
            found.append(Problem("tags_frozen", message, tags))
        if self._moved.standing.any():
            found.append(self._constants.problem(self._moved.standing))
        return found
