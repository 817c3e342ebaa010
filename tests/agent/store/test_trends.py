"""A long trend, from summaries, must say what the samples themselves would."""

import asyncio
from dataclasses import replace

import numpy as np
import pytest

from offnorm.agent.errors import InputError
from offnorm.agent.pipeline.records import Block, Judgement, Standing, Version
from offnorm.agent.store import trends
from offnorm.agent.store.blocks import list_segments
from offnorm.agent.store.database import Database
from offnorm.agent.store.store import Store
from offnorm.agent.store.trends import Scores, Tags, Window, find_peak, read_trend
from offnorm.models.rows import Rows
from tests.support.mixer import PERIOD, START, TAGS, layout

COUNT = 20_000
SPIKES = {7: 50.0, 9_001: 90.0, COUNT - 2: 70.0}
TIMES = START + PERIOD * (np.arange(COUNT) + 500 * (np.arange(COUNT) >= 12_000))
INDEX = np.random.default_rng(0).uniform(0, 1, COUNT)
INDEX[list(SPIKES)] = list(SPIKES.values())
VALUES = np.outer(INDEX, [1, -1, 2, 3, 4, 5])


def block(first, stop, model, tags=TAGS):
    index, zeros = INDEX[first:stop], np.zeros(stop - first, int)
    pair = np.column_stack((index, index / 2))
    judged = Judgement(model, index, zeros > 0, zeros, zeros + 1, zeros - 1, 3 * pair, 0 * pair + 3)
    rows = Rows(tags, VALUES[first:stop, : len(tags)], TIMES[first:stop])
    quality = np.zeros(rows.values.shape, np.uint8)
    return Block(layout(tags=tags), rows, quality, judged if model else None)


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    """Two models with other statistics, a stretch with none, a gap, and a tag that is added."""

    async def fill():
        store = Store(folder)
        first = Version(1, "mixer", 0, "supplied", Standing.RETIRED, TAGS, ("a", "b"))
        for record in (
            first,
            replace(first, id=2, statistics=("b", "c")),
            block(0, 3000, 1, TAGS[:5]),
            block(3000, 4000, 0),
            block(4000, COUNT, 2),
        ):
            store.put(record)
        await store.close()

    folder = tmp_path_factory.mktemp("trends")
    asyncio.run(fill())
    return Database(folder)


def opened(database, first=0, last=COUNT - 1):
    with database.read() as connection:
        segments, scores = list_segments(connection, "mixer"), Scores(connection, "mixer")
    return Window.of(segments, int(TIMES[first]), int(TIMES[last]) + PERIOD), scores


def test_every_cell_has_the_extremes_of_its_own_samples(database, monkeypatch):
    monkeypatch.setattr(trends, "_PAGE", 50)
    window, scores = opened(database)
    cells = read_trend(database, window, scores, 200 * PERIOD)
    tags = read_trend(database, window, Tags(["level", "current"]), 200 * PERIOD)
    assert (cells.held.sum(), cells.scored.sum()) == (COUNT * PERIOD, (COUNT - 1000) * PERIOD)
    assert scores.names == ["b", "c", "a"]
    row = np.arange(COUNT)
    old, new = np.where(row < 3000, INDEX, np.nan), np.where(row >= 4000, INDEX, np.nan)
    current = np.where(row >= 3000, VALUES[:, 5], np.nan)
    for found, series in (
        (cells, [np.fmax(old, new), np.fmax(old / 2, new), new / 2, old]),
        (tags, [VALUES[:, 1], current, -VALUES[:, 1], -current]),
    ):
        expected = np.fmax.reduceat(np.column_stack(series), np.searchsorted(TIMES, found.start))
        np.testing.assert_allclose(found.peaks, expected, rtol=1e-6)
    assert (cells.start[1:] - cells.end[:-1]).max() == 500 * PERIOD


@pytest.mark.parametrize(
    ("first", "last", "peak"),
    [(0, COUNT - 1, 9_001), (0, 9_000, 7), (9_002, COUNT - 1, COUNT - 2), (3100, 3200, 3200)],
)
def test_the_peak_is_found_to_the_sample(database, first, last, peak):
    assert find_peak(database, *opened(database, first, last)) == TIMES[peak]


def test_too_long_a_range_is_refused(database, monkeypatch):
    monkeypatch.setattr(trends, "MOST_SAMPLES", COUNT // 2)
    with pytest.raises(InputError, match="shorter"):
        read_trend(database, *opened(database), PERIOD)
