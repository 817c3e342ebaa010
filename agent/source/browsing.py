"""A server's variables, found by walking its folders."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

from asyncua import ua

from offnorm.agent.config.nodeid import Address
from offnorm.agent.errors import InputError, near_miss
from offnorm.agent.source.errors import DamagedMessage, status_name
from offnorm.agent.source.labels import TagInfo, local, read_info, read_states
from offnorm.agent.source.session import Session, standard_node
from offnorm.agent.source.values import Values

MOST_NODES = 100_000
_BATCH = 50
_IDLE_PAGES = 10

Kind = Literal["number", "enumeration", "boolean", "text", "other"]
_KINDS: dict[int, Kind] = {
    1: "boolean",
    **dict.fromkeys([*range(2, 12), *range(26, 29)], "number"),
    29: "enumeration",
    **dict.fromkeys([12, 21], "text"),
}
_OPEN_TYPE = 24  # BaseDataType; above it lie subtypes, which only a value tells apart


@dataclass(frozen=True)
class Variable:
    path: tuple[str, ...]  # from the Objects folder
    node: str  # with its namespace's URI
    type: str
    kind: Kind
    value: str  # or its status, if that is not good
    info: TagInfo
    states: Mapping[int, str] = field(default_factory=dict)  # of an enumeration


class _Entry(NamedTuple):
    path: tuple[str, ...]
    node: ua.NodeId
    is_variable: bool


def matches(path: Sequence[str], pattern: str) -> bool:
    """Any part of the path, in any case. Only * and ? are special, as PLC names hold brackets."""
    return fnmatchcase("/".join(path).lower(), f"*{pattern.lower().replace('[', '[[]')}*")


def show_value(values: Values, row: int) -> str:
    if not values.good[row]:
        return status_name(int(values.status[row]))
    if values.text[row] is not None:
        return f'"{values.text[row][:40]}"'
    number = float(values.number[row])
    return f"{number:.{15 if number.is_integer() else 7}g}".replace("nan", "-")


async def find_variables(
    session: Session, folder: str, pattern: str, progress: Callable[[int], None]
) -> list[Variable]:
    """Those in and below `folder` whose path matches `pattern`, in the order of their paths."""
    level = [await _open(session, folder)]
    found, seen = [entry for entry in level if entry.is_variable], {level[0].node}
    while level:
        below = []
        for first in range(0, len(level), _BATCH):
            for entry in await _children(session, level[first : first + _BATCH]):
                if entry.node not in seen:
                    seen.add(entry.node)
                    below.append(entry)
            if len(seen) > MOST_NODES:
                tops = sorted({"/".join(e.path[: len(level[0].path)]) for e in level})[:5]
                raise InputError(
                    f"the server has over {MOST_NODES:,} nodes here; "
                    f"choose a --folder, such as {', '.join(tops)}"
                )
            progress(len(seen))
        found += [entry for entry in below if entry.is_variable]
        level = below
    found = [entry for entry in found if matches(entry.path, pattern)]
    return await _describe(session, sorted(found, key=lambda entry: entry.path[:-1]))


async def _open(session: Session, folder: str) -> _Entry:
    entry, rest = _Entry((), standard_node("ObjectsFolder"), False), folder.strip("/")
    while rest:
        children = {child.path[-1]: child for child in await _children(session, [entry])}
        # A name may itself hold a slash.
        names = [name for name in children if f"{rest}/".startswith(f"{name}/")]
        if not names:
            name, where = rest.partition("/")[0], "/".join(entry.path) or "the server"
            raise InputError(f"{where} has no folder {name!r}{near_miss(name, list(children))}")
        entry = children[max(names, key=len)]
        rest = rest[len(entry.path[-1]) + 1 :]
    return entry


async def _children(session: Session, parents: Sequence[_Entry]) -> list[_Entry]:
    asked = [
        ua.BrowseDescription(
            NodeId=parent.node,
            BrowseDirection=ua.BrowseDirection.Forward,
            ReferenceTypeId=standard_node("HierarchicalReferences"),
            IncludeSubtypes=True,
            NodeClassMask=ua.NodeClass.Object | ua.NodeClass.Variable,
            ResultMask=ua.BrowseResultMask.All,
        )
        for parent in parents
    ]
    results = await session.call_each(ua.BrowseRequest(), "NodesToBrowse", asked, ua.BrowseResponse)
    children, crowded_out = [], []
    for parent, result in zip(parents, results, strict=True):
        if result.StatusCode.name == "BadNoContinuationPoints" and len(parents) > 1:
            crowded_out.append(parent)
        children += [
            _Entry(
                (*parent.path, each.BrowseName.Name or each.DisplayName.Text or "?"),
                local(each.NodeId),
                each.NodeClass == ua.NodeClass.Variable,
            )
            for each in await _all_references(session, result)
            # Not the server's own diagnostics, a tag's properties, or another server's nodes.
            if each.NodeId.NamespaceIndex
            and each.ReferenceTypeId != standard_node("HasProperty")
            and not getattr(each.NodeId, "ServerIndex", 0)
        ]
    for parent in crowded_out:
        children += await _children(session, [parent])
    return children


async def _all_references(
    session: Session, result: ua.BrowseResult
) -> list[ua.ReferenceDescription]:
    references, idle = list(result.References or []), 0
    while result.ContinuationPoint and len(references) <= MOST_NODES:
        request = ua.BrowseNextRequest()
        request.Parameters.ReleaseContinuationPoints = False
        request.Parameters.ContinuationPoints = [result.ContinuationPoint]
        (result,) = (await session.call(request, ua.BrowseNextResponse)).Parameters.Results
        result.StatusCode.check()
        references += result.References or []
        idle = 0 if result.References else idle + 1
        if idle > _IDLE_PAGES:
            raise DamagedMessage("the server sends page after page of an empty folder")
    return references


async def _describe(session: Session, entries: Sequence[_Entry]) -> list[Variable]:
    nodes = [entry.node for entry in entries]
    namespaces = await session.namespaces()
    values = await session.read_values(nodes)
    types = await session.read(nodes, ua.AttributeIds.DataType)
    ranks = await session.read(nodes, ua.AttributeIds.ValueRank)
    distinct = list({each for each in types if each is not None})
    names = dict(
        zip(distinct, await session.read(distinct, ua.AttributeIds.BrowseName), strict=True)
    )
    of_type = dict(zip(distinct, await read_states(session, distinct), strict=True))
    own_states = await read_states(session, nodes)
    variables = []
    for row, info in enumerate(await read_info(session, nodes)):
        node, data_type, is_array = nodes[row], types[row], (ranks[row] or -1) > 0
        number = data_type.Identifier if data_type and not data_type.NamespaceIndex else _OPEN_TYPE
        kind = _KINDS.get(number, "other")
        states = own_states[row] or of_type.get(data_type, {})
        if states or kind == "enumeration":
            kind = "enumeration"
        elif number >= _OPEN_TYPE and values.text[row] is not None:
            kind = "text"
        elif number >= _OPEN_TYPE and not math.isnan(values.number[row]):
            kind = "number"
        index = node.NamespaceIndex
        variables.append(
            Variable(
                entries[row].path,
                str(
                    Address(
                        namespaces[index] if index < len(namespaces) else index, node.Identifier
                    )
                ),
                getattr(names.get(data_type), "Name", "?") + "[]" * is_array,
                "other" if is_array else kind,
                show_value(values, row),
                info,
                states,
            )
        )
    return variables
