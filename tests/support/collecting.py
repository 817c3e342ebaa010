"""A running collector, and what it has handed on."""

import asyncio
import time
from collections import defaultdict
from contextlib import asynccontextmanager, suppress

import numpy as np

from offnorm.agent.config.source import SourceConfig
from offnorm.agent.config.unit import UnitConfig
from offnorm.agent.source.collector import Collector
from offnorm.models.rows import Rows


def unit(tags, period="50ms", **keys):
    return UnitConfig(source="plc", period=period, tags=tags, **keys)


class Collected:
    def __init__(self):
        self.collector = None
        self.blocks = defaultdict(list)

    def rows(self, name="unit"):
        return Rows.join([block.rows for block in self.blocks[name]])

    def quality(self, name="unit"):
        return np.concatenate([block.quality for block in self.blocks[name]])

    def count(self, name="unit"):
        return sum(len(block.rows) for block in self.blocks[name])

    def kinds(self):
        return [problem.kind for problem in self.collector.problems()]

    async def until(self, condition, timeout=60):
        deadline = time.monotonic() + timeout
        while not condition():
            assert time.monotonic() < deadline, (self.collector.problems(), self.collector.counters)
            await asyncio.sleep(0.01)

    async def problem(self, kind):
        await self.until(lambda: kind in self.kinds())
        return next(problem for problem in self.collector.problems() if problem.kind == kind)

    async def more(self, count=3, name="unit"):
        """Until that many new samples have come, and the collector is up to date."""
        wanted = self.count(name) + count
        await self.until(lambda: self.count(name) >= wanted and self.collector.delivering)

    async def latest(self, *qualities):
        """Until the newest sample has these qualities."""
        await self.until(lambda: self.count() and self.quality()[-1].tolist() == list(qualities))


@asynccontextmanager
async def collecting(url, units, data_dir, resume_after=None, **source):
    """`units` is a mapping, or one unit, which is then named "unit"."""
    got = Collected()
    got.collector = Collector(
        "plc",
        SourceConfig(url=url, **{"security": "none", **source}),
        {"unit": units} if isinstance(units, UnitConfig) else units,
        data_dir,
        lambda name, samples: got.blocks[name].append(samples),
        resume_after or {},
    )
    running = asyncio.create_task(got.collector.run())
    try:
        yield got
    finally:
        running.cancel()
        with suppress(asyncio.CancelledError):
            await running


def assert_exact(rows, period, *, gaps=0):
    """For tags that count periods: each value is its sample's, and no sample is doubled."""
    assert (rows.values == (rows.times // period)[:, None]).all()
    steps = np.diff(rows.times)
    assert (steps > 0).all()
    assert gaps is None or np.count_nonzero(steps != period) == gaps
