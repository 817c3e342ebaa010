"""The nodes that a source's units use, each once, and what they are called in this session."""

import json
import logging
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from urllib.parse import quote

from asyncua import ua

from offnorm.agent.config.nodeid import Address, parse_node_id
from offnorm.agent.config.source import SourceConfig
from offnorm.agent.config.unit import UnitConfig
from offnorm.agent.pipeline.sampler import Wiring

log = logging.getLogger(__name__)


class Nodes:
    """An item is a node's number here, and its client handle on the server.

    A server may renumber its namespaces, and `ns=2;i=7` is then another tag. So the URI behind
    each such id is kept from the first time that it was read, across restarts, and followed.
    """

    def __init__(
        self, name: str, config: SourceConfig, units: Mapping[str, UnitConfig], data_dir: Path
    ) -> None:
        self.ids: list[str] = []
        self.periods: list[int] = []  # of the fastest unit that uses each item
        self._numbers: dict[str, int] = {}
        self.wiring = {
            name: Wiring(
                {tag: self._item(entry.node, unit.period) for tag, entry in unit.tags.items()},
                {role: self._item(node, unit.period) for role, node in unit.controls.items()},
            )
            for name, unit in units.items()
        }
        self.heartbeat = (
            self._item(config.heartbeat, config.heartbeat_timeout // 2)
            if config.heartbeat
            else None
        )
        self._addresses = [parse_node_id(node) for node in self.ids]
        self._url = config.url
        self.path = data_dir / "namespaces" / f"{quote(name, safe='')}.json"
        self._uris = self._load()

    def __len__(self) -> int:
        return len(self.ids)

    def named(self, unit: str) -> dict[str, int]:
        """A unit's items, with each control tag under its key in the configuration."""
        wiring = self.wiring[unit]
        return {f"{role}_tag": item for role, item in wiring.controls.items()} | dict(wiring.tags)

    def names(self, items: Iterable[int]) -> tuple[str, ...]:
        wanted = set(items)
        names = [
            f"{unit}.{tag}"
            for unit in self.wiring
            for tag, item in self.named(unit).items()
            if item in wanted
        ]
        return (*names, "heartbeat") if self.heartbeat in wanted else tuple(names)

    def resolve(self, namespaces: Sequence[str]) -> list[ua.NodeId | None]:
        """None where the server lacks the namespace."""
        indexes: dict[int | str, int] = {uri: index for index, uri in enumerate(namespaces)}
        indexes.update({index: index for index in range(len(namespaces))})
        found = [
            indexes.get(self._uris.get(node, address.namespace))
            for node, address in zip(self.ids, self._addresses, strict=True)
        ]
        return [
            None if index is None else to_node(Address(index, address.identifier))
            for index, address in zip(found, self._addresses, strict=True)
        ]

    def moved(self, namespaces: Sequence[str]) -> list[int]:
        """The items whose `ns=` index no longer means what it did."""
        now: dict[int | str, str] = dict(enumerate(namespaces))
        return [
            self._numbers[node]
            for node, uri in self._uris.items()
            if now.get(self._addresses[self._numbers[node]].namespace) != uri
        ]

    def remember(self, items: Iterable[int], namespaces: Sequence[str]) -> None:
        new = {
            self.ids[item]: namespaces[index]
            for item in items
            if isinstance(index := self._addresses[item].namespace, int)
            and index
            and self.ids[item] not in self._uris
        }
        if not new:
            return
        self._uris |= new
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            draft = self.path.with_suffix(".new")
            draft.write_text(json.dumps({self._url: self._uris}, indent=1))
            draft.replace(self.path)
        except OSError as error:
            log.warning("cannot write %s: %s", self.path, error.strerror)

    def _item(self, node: str, period: int) -> int:
        item = self._numbers.setdefault(node, len(self.ids))
        if item == len(self.ids):
            self.ids.append(node)
            self.periods.append(period)
        self.periods[item] = min(self.periods[item], period)
        return item

    def _load(self) -> dict[str, str]:
        try:
            uris = json.loads(self.path.read_text()).get(self._url, {})
        except FileNotFoundError:
            return {}
        except (OSError, ValueError) as error:
            log.warning("cannot read %s (%s); taking namespaces as they are now", self.path, error)
            return {}
        return {node: uri for node, uri in uris.items() if node in self._numbers}


def to_node(address: Address) -> ua.NodeId:
    """For an address with a namespace index."""
    kind = ua.NodeIdType.Numeric if isinstance(address.identifier, int) else None
    return ua.NodeId(address.identifier, address.namespace, kind)
