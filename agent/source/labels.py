"""What the server says about its tags: engineering units, descriptions and named states."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from asyncua import ua

from offnorm.agent.source.session import Session, standard_node


@dataclass(frozen=True)
class TagInfo:
    unit: str = ""
    description: str = ""


async def read_info(session: Session, nodes: Sequence[ua.NodeId]) -> list[TagInfo]:
    descriptions = await session.read(nodes, ua.AttributeIds.Description)
    units = await _properties(session, nodes, "EngineeringUnits")
    return [
        TagInfo(_text(getattr(units.get(row), "DisplayName", None)), _text(description))
        for row, description in enumerate(descriptions)
    ]


async def read_states(session: Session, nodes: Sequence[ua.NodeId]) -> list[dict[int, str]]:
    """The name of each value, of an enumerated data type or a multi-state variable."""
    states: list[dict[int, str]] = [{} for _ in nodes]
    for name in ("EnumStrings", "EnumValues"):
        for row, found in (await _properties(session, nodes, name)).items():
            for number, each in enumerate(found if isinstance(found, list) else []):
                if text := _text(getattr(each, "DisplayName", each)):
                    states[row][getattr(each, "Value", number)] = text
    return states


async def _properties(session: Session, nodes: Sequence[ua.NodeId], name: str) -> dict[int, object]:
    """Its value, by the row of each node that has this property."""
    with suppress(ua.UaStatusCodeError):  # the smallest servers cannot follow a path
        found = await _find(session, nodes, name)
        return dict(zip(found, await session.read(list(found.values())), strict=True))
    return {}


async def _find(session: Session, nodes: Sequence[ua.NodeId], name: str) -> dict[int, ua.NodeId]:
    step = ua.RelativePathElement(standard_node("HasProperty"))
    step.IsInverse, step.IncludeSubtypes = False, True
    step.TargetName = ua.QualifiedName(name)
    found = await session.call_each(
        ua.TranslateBrowsePathsToNodeIdsRequest(),
        "BrowsePaths",
        [ua.BrowsePath(node, ua.RelativePath([step])) for node in nodes],
        ua.TranslateBrowsePathsToNodeIdsResponse,
    )
    return {row: local(each.Targets[0].TargetId) for row, each in enumerate(found) if each.Targets}


def local(node: ua.NodeId) -> ua.NodeId:
    """An expanded node id as a plain one."""
    return ua.NodeId(node.Identifier, node.NamespaceIndex, node.NodeIdType)


def _text(value: object) -> str:
    return (value.Text or "") if isinstance(value, ua.LocalizedText) else ""
