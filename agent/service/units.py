"""Builds a unit's pipeline from its configuration, where the store says that it left off."""

from functools import partial

from sqlalchemy import Connection

from offnorm.agent.config.unit import UnitConfig
from offnorm.agent.pipeline import checkpoint, feed_check
from offnorm.agent.pipeline.annunciator import Annunciator, memo_key
from offnorm.agent.pipeline.changes import ENDED
from offnorm.agent.pipeline.records import Alarm, Block, Event, Layout, Memo
from offnorm.agent.pipeline.unit import Unit, tags_memo_key, unwatched_memo_key
from offnorm.agent.store import queries
from offnorm.agent.store.blocks import last_segment, read_warm_up
from offnorm.agent.store.store import Store

# More than any model remembers.
_WARM_ROWS = 2000


async def build_unit(name: str, config: UnitConfig, store: Store, before: Unit | None) -> Unit:
    """`before` is the pipeline that this one replaces in a reload."""
    layout = config.layout(name)
    annunciator = before.annunciator if before else await restore_annunciator(name, store)
    unit = Unit(layout, annunciator, store.put, config.ranges, config.idle_label, config.codes)
    unit.feed_check.fits = store.memos.get(feed_check.memo_key(name))
    silenced = store.memos.get(tags_memo_key(name)) or {}
    unit.out_of_service = {tag: until for tag, until in silenced.items() if tag in config.tags}
    unit.accepted_unwatched = store.memos.get(unwatched_memo_key(name)) or []
    if saved := store.memos.get(checkpoint.memo_key(name)):
        unit.watch.restore(checkpoint.Checkpoint.of(saved))
    unit.resume(await store.read(partial(_last_blocks, layout=layout)))
    return unit


def _last_blocks(connection: Connection, layout: Layout) -> list[Block]:
    segment = last_segment(connection, layout.unit)
    if segment is None:
        return []
    if (segment.layout.period, segment.layout.controls) != (layout.period, layout.controls):
        return []
    return read_warm_up(connection, segment, _WARM_ROWS)


async def restore_annunciator(name: str, store: Store) -> Annunciator:
    annunciator = Annunciator(name, store.put, partial(store.next_id, "alarms"))
    if memo := store.memos.get(memo_key(name)):
        alarm: Alarm | None = None
        if memo["alarm"] is not None:
            alarm = await store.read(partial(queries.find_alarm, alarm_id=memo["alarm"]))
        annunciator.restore(memo, alarm)
    return annunciator


async def find_orphans(names: set[str], store: Store) -> list[Annunciator]:
    """Those of the units that have left the configuration."""
    found = []
    for key, memo in list(store.memos.items()):
        name = key.split("/")[1] if "/" in key else ""
        if memo and key == memo_key(name) and name not in names:
            found.append(await restore_annunciator(name, store))
    return found


def close_orphan(annunciator: Annunciator, store: Store) -> None:
    """It must not stay in alarm for ever."""
    annunciator.give_up("the unit is no longer configured")
    saved = store.memos.get(checkpoint.memo_key(annunciator.unit))
    if saved and (kept := checkpoint.Checkpoint.of(saved)).following.changes.items:
        time = annunciator.time or kept.following.slot * kept.period
        message, data = "no longer changed: the unit is no longer configured", {"changes": ()}
        store.put(Event(ENDED, message, annunciator.unit, time, None, data))
    for key in (memo_key, checkpoint.memo_key):
        store.put(Memo(key(annunciator.unit), None))
