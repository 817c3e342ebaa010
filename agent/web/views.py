"""What the charts draw, in the one form that the API sends and a report holds."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Self

import numpy as np
from pydantic import BaseModel, Field

from offnorm.agent.pipeline.records import Blame
from offnorm.agent.pipeline.status import Statistic
from offnorm.agent.store.cells import Cells, range_peaks
from offnorm.models.rows import Floats, Ints

# JSON has no NaN: pydantic writes it as null.
Numbers = Sequence[float | None]
Times = Annotated[list[float], Field(description="Milliseconds since 1970.")]
LARGEST_RATIO = 1e12
_BAND_DEVIATIONS = 3


def _millis(times: Ints) -> list[float]:
    values: list[float] = (times / 1000).tolist()
    return values


class ScoreCells(BaseModel):
    """Arrays of one length. A cell is one sample or more, and has the highest value among them."""

    start: Times
    end: Times
    gap: list[bool] = Field(description="Samples are missing within the cell.")
    unscored: list[bool] = Field(description="Some of its samples have no index.")
    mode: list[int] = Field(description="The mode's id at its end; -1 for none.")
    model: list[int] = Field(description="The model's version at its end; -1 for none.")
    batch: list[str | None] = Field(description="The batch at its start.")
    index: Numbers
    ratios: dict[str, Numbers] = Field(description="Each statistic over its limit.")

    @classmethod
    def of(cls, cells: Cells, statistics: Sequence[str], batch: list[str | None]) -> Self:
        index, *ratios = np.minimum(cells.peaks, LARGEST_RATIO).round(5).T.tolist()
        return cls(
            start=_millis(cells.start),
            end=_millis(cells.end),
            gap=(cells.held < cells.end - cells.start).tolist(),
            unscored=(cells.scored < cells.held).tolist(),
            mode=cells.mode.tolist(),
            model=cells.model.tolist(),
            batch=batch,
            index=index,
            ratios=dict(zip(statistics, ratios, strict=True)),
        )


class Ranges(BaseModel):
    """The lowest and the highest in each cell."""

    start: Times
    end: Times
    low: Numbers
    high: Numbers

    @classmethod
    def of(cls, cells: Cells, j: int) -> Self:
        high, low = np.hsplit(cells.peaks, 2)
        return cls(
            start=_millis(cells.start),
            end=_millis(cells.end),
            low=(-low[:, j]).tolist(),
            high=high[:, j].tolist(),
        )


class TagTrend(BaseModel):
    tag: str
    units: str
    values: Ranges
    band: Ranges | None = Field(
        description="The expected value ± 3 standard deviations. Null where that follows the batch "
        "or context tags, and the range has over 16,000 samples or 600,000 values."
    )

    @classmethod
    def of(cls, tag: str, units: str, j: int, values: Cells, band: Cells | None) -> Self:
        """`j` is the tag's place among those that the cells hold."""
        expected = None if band is None else Ranges.of(band, j)
        return cls(tag=tag, units=units, values=Ranges.of(values, j), band=expected)


def band_peaks(expected: Floats, spread: Floats) -> Floats:
    return range_peaks(expected - _BAND_DEVIATIONS * spread, expected + _BAND_DEVIATIONS * spread)


class Moment(BaseModel):
    """One sample, and how much each tag had to do with its index."""

    time: datetime
    index: float | None = None
    statistics: dict[str, Statistic] = {}
    mode: int | None = None
    batch: str | None = None
    model: int | None = None
    note: str = Field("", description="Why there are no contributions, if there are none.")
    tags: list[Blame] = Field(description="Largest share first. `spread` is one deviation.")
    missing: dict[str, str] = Field({}, description="Why each tag without a good value has none.")
