"""A new unit's head start: what the server's history holds from before the first live sample."""

from collections.abc import AsyncIterator, Callable
from functools import partial

from offnorm.agent.config.unit import UnitConfig
from offnorm.agent.learning import spans
from offnorm.agent.learning.job import are_alike
from offnorm.agent.pipeline.annunciator import Annunciator
from offnorm.agent.pipeline.records import Block, Layout, Record
from offnorm.agent.pipeline.samples import Samples
from offnorm.agent.pipeline.unit import Unit
from offnorm.agent.store.blocks import list_segments
from offnorm.agent.store.store import Store
from offnorm.agent.times import DAY

History = Callable[[str, int], AsyncIterator[Samples]]
"""Gives a unit's samples over so many microseconds before it subscribed, oldest first."""

_MOST_VALUES = 8_000_000
_BATCH_SPAN = 365 * DAY
# Stops and bad values take their share, and more than the least makes a better model.
_HEADROOM = 4


async def fetch_history(history: History, store: Store, layout: Layout, config: UnitConfig) -> int:
    """Store what is not stored yet. Returns how many samples that was."""
    wanted = _BATCH_SPAN // layout.period if config.batch_tag else _HEADROOM * config.to_collect
    count = min(wanted, _MOST_VALUES // max(len(layout.tags), 8))
    await store.flush()
    segments = await store.read(partial(list_segments, unit=layout.unit))
    stored = [(each.start, each.end) for each in segments if are_alike(each.layout, layout)]
    added = 0

    def keep(block: Record) -> None:
        nonlocal added
        if isinstance(block, Block):
            new = ~spans.covers(stored, block.times) & ~block.quality.all(axis=1)
            if new.any():
                store.put(Block(layout, block.rows[new], block.quality[new], past=True))
                added += int(new.sum())

    # A pipeline of its own, so that ranges and control tags are treated as they are live.
    unit = Unit(layout, Annunciator(layout.unit, keep, int), keep, config.ranges, config.idle_label)
    async for samples in history(layout.unit, count * layout.period):
        unit.feed(samples)
        # No faster than the disk takes them, or they would crowd the live samples out.
        if not await store.flush():
            break
    return added
