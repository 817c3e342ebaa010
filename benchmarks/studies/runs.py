"""What both papers' studies share: statistics over their limits, and the rates they give."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from offnorm.agent.tables.dialect import Dialect
from offnorm.agent.tables.whole_file import read_columns
from offnorm.models.limits import kde_limit
from offnorm.models.rows import Floats
from studies.product import score

RATE = 0.01
"""Both papers put each statistic's limit at 99 %."""

Ratios = dict[str, Floats]
"""By statistic: its value over its limit, as (runs, rows)."""


class Study(NamedTuple):
    """Tables by their place in the page, and each chart's panels by its file's name."""

    tables: dict[str, str]
    charts: dict[str, "Chart"]


class Chart(NamedTuple):
    """One run under each method. `marks` are the rows after which something changes."""

    title: str
    marks: tuple[int, ...]
    panels: dict[str, dict[str, Floats]]
    modes: bool = False


def read_tags(path: Path) -> Floats:
    columns = read_columns(path, Dialect(), print).columns
    return np.column_stack([values for name, values in columns.items() if name != "batch"])


def with_training_limits(
    statistics: Callable[[Floats], Floats], training: Floats
) -> Callable[[Floats], Floats]:
    """The papers' way: a kernel density estimate on the very rows that were fitted."""
    limits = [kde_limit(column, RATE) for column in statistics(training).T]
    return lambda rows: statistics(rows) / limits


def product_ratios(model: Path, path: Path, runs: int, names: dict[str, str]) -> Ratios:
    """`names` maps our label to a column of `offnorm score`."""
    rows = score(model, path)

    def ratio(column: str) -> Floats:
        values = [float(r[column] or "nan") / float(r.get(f"{column}_limit") or 1) for r in rows]
        return np.reshape(values, (runs, -1))

    return {label: ratio(column) for label, column in names.items()}


def rates(ratios: Floats, normal_rows: int) -> tuple[float, float]:
    """Detected and false, in per cent."""
    above = ratios > 1
    return 100 * above[:, normal_rows:].mean(), 100 * above[:, :normal_rows].mean()
