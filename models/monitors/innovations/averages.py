"""The bank of moving averages that each tag has.

In normal running a tag's residual is white noise of known size. A fault shifts it, swells it, or
makes it follow itself. Each average looks for one of these, at one speed.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from offnorm.models.monitors.innovations.predictor import LEVEL, RESIDUAL, SIGNALS, STATIC, TIED
from offnorm.models.rows import Flags, Floats

SQUARE, AUTOCOVARIANCE = SIGNALS, SIGNALS + 1
"""The residual times itself, and times the sum of a few predecessors."""

# What is averaged, and the weight of the newest row, under the statistic that reports it.
BANK = {
    "shift": ((RESIDUAL, 0.25), (RESIDUAL, 0.06), (RESIDUAL, 0.015)),
    "noise": ((SQUARE, 0.2), (SQUARE, 0.02), (AUTOCOVARIANCE, 0.02)),
    "level": ((STATIC, 0.3), (STATIC, 0.04), (TIED, 0.3), (LEVEL, 0.4)),
}
SOURCE = np.array([source for group in BANK.values() for source, _ in group])
LAMBDA = np.array([rate for group in BANK.values() for _, rate in group])
FIRSTS = np.cumsum([0, *map(len, BANK.values())])[:-1]
QUADRATIC = SOURCE[:, None] >= SQUARE

_LEAST = np.where(QUADRATIC, 0.0, -np.inf)
_HIGH, _LOW = np.array(4.0), np.array(-4.0)
"""One wild value must not hold an average up, so residuals are clipped at this many deviations."""
_WILD, _ORDINARY = 5.5**2, 4.2**2
"""A row is wild if a signal's square exceeds the one, and ordinary if none exceeds the other."""
_LONE_ROWS, _PLAIN_ROWS, _RECOVERY_ROWS = 20, 5, 8


def inputs_of(signals: Floats, before: Floats) -> tuple[Floats, Floats]:
    """What each average takes in (n, averages, tags), and the residuals to be `before` next."""
    span, tags = before.shape
    residual = np.minimum(np.maximum(signals[:, :tags], _LOW), _HIGH)
    recent = np.concatenate([before, residual])
    echo = (
        residual * sum([recent[k : k - span] for k in range(1, span)], recent[:-span]) / span**0.5
    )
    sources = np.concatenate([residual, signals[:, tags:], residual * residual, echo], axis=1)
    return sources.reshape(len(signals), -1, tags).take(SOURCE, axis=1), recent[-span:].copy()


def average(
    inputs: Floats,
    last: Floats,
    decays: Iterable[Floats],
    low: Floats,
    high: Floats,
    gone: Flags | None,
) -> Floats:
    """Turns weighted inputs into bounded moving averages, in place, and gives the last.

    The tags that are `gone` (n, tags) have no input. The averages of one stand still if it leads
    all the others, so that its fault is not forgotten. Otherwise they fade, since they may only
    have echoed another tag's fault.
    """
    for place, (row, decay) in enumerate(zip(inputs, decays, strict=False)):
        if gone is not None and gone[place].any():
            size = np.einsum("at,at->t", last, last)
            decay = np.where(size > size.max(where=~gone[place], initial=0.0), 1.0, decay)
        row += last * decay
        last = np.maximum(np.minimum(row, high, out=row), low, out=row)
    return last.copy()


def sizes_of(averages: Floats) -> Floats:
    """In place. Less noise than usual is no fault; every other average counts either way."""
    return np.abs(np.maximum(averages, _LEAST, out=averages), out=averages)


class Episode(NamedTuple):
    """spoiled: the rows still to come whose prediction rests on a lone wild row.
    wary:    those after which a wild row would be a lone one again.
    wild:    the wild rows of this episode, and `calm` the ordinary rows in a row since.
    """

    spoiled: int = 0
    wary: int = 0
    wild: int = 0
    calm: int = 0


def follow_episode(
    squares: Floats, lags: int, episode: Episode
) -> tuple[list[int], list[int], Episode]:
    """Keeps a plain disturbance from echoing on after its end. `squares` is (n, SIGNALS, tags).

    Gives the ordinary rows that were predicted from a lone wild one, whose residuals must be
    dropped or a glitch would outlast the on-delay. Then the rows at which the averages may start
    again, because the rows have been ordinary for a while after being wild.
    """
    spoiled, wary, wild, calm = episode
    dropped, recovered = [], []
    for row, (residual, static, tied, level) in enumerate(np.maximum.reduce(squares, 2).tolist()):
        if spoiled:
            spoiled -= 1
            if max(static, tied, level) < _ORDINARY:
                dropped.append(row)
                residual = 0.0
        wary -= wary > 0
        if residual > _WILD:
            spoiled, wary = spoiled if wary else lags, _LONE_ROWS
        largest = max(residual, static)
        calm = calm + 1 if largest < _ORDINARY else 0
        wild += largest > _WILD
        if wild and calm >= _RECOVERY_ROWS:
            if wild >= _PLAIN_ROWS:
                recovered.append(row)
            wild = 0
    return dropped, recovered, Episode(spoiled, wary, wild, calm)
