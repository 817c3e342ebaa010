"""A user's configuration, rewired to the simulator.

Only the chosen units are carried over. So a test never dials the real plant, never writes to the
real data folder, and never sends an alarm to a real output.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from offnorm.agent.config.load import load_config, read_document
from offnorm.agent.config.unit import UnitConfig
from offnorm.agent.errors import InputError, near_miss
from offnorm.agent.pipeline.records import Standing
from offnorm.agent.store.database import Database
from offnorm.agent.store.queries import list_versions, model_file
from offnorm.models.rows import CONTROL_COLUMNS
from offnorm.sim.feeds import Feed
from offnorm.sim.server.nodes import node_id


@dataclass
class Rewired:
    units: dict[str, dict[str, Any]] = field(default_factory=dict)
    columns: dict[str, str] = field(default_factory=dict)  # the feed's name for each tag
    notes: list[str] = field(default_factory=list)

    def document(self, url: str) -> dict[str, Any]:
        return {
            "data_dir": "data",
            "sources": {"simulator": {"url": url, "security": "none"}},
            "units": self.units,
            "store": {"keep_samples": "36500d", "keep_alarms": "36500d"},
        }


def rewire(path: Path, chosen: Iterable[str], feed: Feed, scratch: Path) -> Rewired:
    """With no unit chosen, take each one whose tags the feed has."""
    config, document, rewired = load_config(path), read_document(path), Rewired()
    for name in (chosen := list(chosen)):
        if name not in config.units:
            raise InputError(f"{path} has no unit {name!r}{near_miss(name, config.units)}")
    served = [tag.name for tag in feed.tags] + list(feed.labels)
    for name in chosen or config.units:
        unit = config.units[name]
        columns = {
            tag: _first(served, each.column, _identifier(each.node), tag)
            for tag, each in unit.tags.items()
        }
        if lacking := [tag for tag, column in columns.items() if not column]:
            lack = f"{feed.name} has no {lacking[0]!r} for unit {name}"
            # A unit that shares no tag with the feed is another part of the plant.
            if chosen or len(lacking) < len(columns) or len(config.units) == 1:
                hint = near_miss(lacking[0], served) or "; give the tag a `column`"
                others = "" if len(config.units) == 1 else " (a scenario can choose its `units`)"
                raise InputError(f"{lack}{hint}{others}")
            rewired.notes.append(f"{name}: left out, as {feed.name} has none of its tags")
            continue
        table = document["units"][name] | {"source": "simulator", "retrain": "never"}
        table["tags"] = {
            tag: (given if isinstance(given, dict) else {}) | {"node": node_id(columns[tag])}
            for tag, given in table["tags"].items()
        }
        _rewire_controls(name, unit, table, feed, served, rewired.notes)
        model = unit.model or _model_in_force(name, config.data_dir, scratch, rewired.notes)
        rewired.units[name] = table | {"model": str(model)}
        rewired.columns |= columns
    if not rewired.units:
        raise InputError(f"{feed.name} has the tags of no unit in {path}; give each tag a `column`")
    return rewired


def _rewire_controls(
    name: str,
    unit: UnitConfig,
    table: dict[str, Any],
    feed: Feed,
    served: list[str],
    notes: list[str],
) -> None:
    for role, node in unit.controls.items():
        batch = feed.batch_label if role == "batch" else None
        if column := _first(served, batch, _identifier(node), CONTROL_COLUMNS[role], role):
            table[f"{role}_tag"] = node_id(column)
        elif role in ("batch", "step"):
            raise InputError(f"unit {name} has a {role}_tag, but {feed.name} has no {role!r}")
        else:
            del table[f"{role}_tag"]
            notes.append(f"{name}: runs without its {role}_tag, as {feed.name} has no {role!r}")


def _first(served: list[str], *names: str | None) -> str:
    return next((name for name in names if name and name in served), "")


def _identifier(node: str) -> str:
    return node.partition(";s=")[2]


def _model_in_force(unit: str, data_dir: Path, scratch: Path, notes: list[str]) -> Path:
    if (database := Database(data_dir)).is_ready():
        with database.read() as connection:
            for version in list_versions(connection, unit, Standing.ACTIVE):
                copy = scratch / f"{version.id}.model"
                copy.write_bytes(model_file(connection, version.id) or b"")
                notes.append(f"{unit}: with model {version.id}, which is in force in {data_dir}")
                return copy
    raise InputError(f"unit {unit} has no model to test; give it one from `offnorm train`")
