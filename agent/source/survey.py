"""One look at a source, through the same subscription that the agent would make."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from offnorm.agent.config.source import SourceConfig
from offnorm.agent.config.unit import UnitConfig
from offnorm.agent.pipeline.health import Problem
from offnorm.agent.security.certificates import Pki
from offnorm.agent.source.browsing import show_value
from offnorm.agent.source.counters import Counters
from offnorm.agent.source.items import Items
from offnorm.agent.source.labels import TagInfo, read_info
from offnorm.agent.source.nodes import Nodes
from offnorm.agent.source.publishing import Publisher
from offnorm.agent.source.session import connected
from offnorm.agent.times import wall_clock


class TagSurvey(NamedTuple):
    name: str
    value: str
    unit: str
    interval: int  # between the server's looks at it; 0 if it reports each change
    fault: str | None


@dataclass(frozen=True)
class Survey:
    policy: str
    publishing: int
    clock_offset: int
    tags: list[TagSurvey]
    problems: list[Problem]


async def survey(
    name: str, config: SourceConfig, units: Mapping[str, UnitConfig], data_dir: Path
) -> Survey:
    nodes = Nodes(name, config, units, data_dir)
    async with connected(config, Pki(data_dir)) as session:
        items = Items(session, nodes, config.sampling)
        await items.subscribe()
        publisher = Publisher(session, items, Counters())
        try:
            delivery = await publisher.next()
        finally:
            publisher.stop()
        offset = delivery.newest - wall_clock()
        known = {item: node for item, node in enumerate(items.resolved) if node is not None}
        info = dict(zip(known, await read_info(session, list(known.values())), strict=True))

    rows = {item: row for row, item in enumerate(delivery.values.item.tolist())}
    intervals = items.rates.effective.tolist()
    named = [
        (f"{unit}.{tag}", item, tag not in units[unit].tags)
        for unit in units
        for tag, item in nodes.named(unit).items()
    ]
    if nodes.heartbeat is not None:
        named.append(("heartbeat", nodes.heartbeat, True))
    tags = [
        TagSurvey(
            tag,
            show_value(delivery.values, rows[item]) if item in rows else "-",
            info.get(item, TagInfo()).unit,
            intervals[item],
            items.fault(item, text_will_do=is_control),
        )
        for tag, item, is_control in named
    ]
    return Survey(session.policy, items.rates.publishing, offset, tags, items.problems())
