"""Trains on one half of an array and scores the other, a row at a time: SCORER FILE.npy.

Prints microseconds of CPU for each row. Each scorer imports its own library, so that a peer can
run in another environment.
"""

import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

Scorer = Callable[[Any], object]


def offnorm(monitors: tuple[str, ...], history: Any) -> Scorer:
    from offnorm.models.fit import fit
    from offnorm.models.rows import Rows
    from offnorm.models.settings import Settings

    tags = tuple(f"T{i}" for i in range(history.shape[1]))
    model = fit([Rows(tags, history)], Settings(monitors=monitors), period=None)
    state = model.start()

    def score(row: Any) -> None:
        nonlocal state
        _, state = model.score(Rows(tags, row), state)

    return score


def pyphi(history: Any) -> Scorer:
    from pyphi import calc

    return partial(calc.pca_pred, pcaobj=calc.pca(history, 3, shush=True))


def pyod(history: Any) -> Scorer:
    from pyod.models.mcd import MCD

    scorer: Scorer = MCD(random_state=0).fit(history).decision_function
    return scorer


SCORERS: dict[str, Callable[[Any], Scorer]] = {
    "pca": partial(offnorm, ("pca",)),
    "defaults": partial(offnorm, ()),
    "pyphi": pyphi,
    "pyod": pyod,
}

history, new = np.split(np.load(sys.argv[2]), 2)
score, rounds = SCORERS[sys.argv[1]](history), []
for _ in range(15):
    began = time.process_time()
    for row in new[:, None]:
        score(row)
    rounds.append(1e6 * (time.process_time() - began) / len(new))
print(np.median(rounds))
