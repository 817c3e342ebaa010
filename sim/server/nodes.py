"""The address space: a folder for each area, and read-only tags with units and ranges."""

from collections.abc import Sequence

from asyncua import Server, ua

from offnorm.sim.plant import Tag

NAMESPACE = "urn:offnorm:sim"
_LABELS = {
    "batch": "Batch id; empty between batches",
    "step": "Step of the recipe",
    "mode": "Operating mode, as selected",
}
_READ_ONLY = ua.AccessLevel.CurrentRead.mask | ua.AccessLevel.HistoryRead.mask
_IDS = ua.ObjectIds


def node_id(name: str) -> str:
    """A tag's node id, as it is written in plant.toml."""
    return f"nsu={NAMESPACE};s={name}"


def add_tags(
    server: Server, index: int, name: str, tags: Sequence[Tag], labels: Sequence[str]
) -> list[ua.NodeId]:
    """Add a plant under Objects, and return the nodes of its tags and then of its labels."""
    builder = _Builder(server, index)
    root = builder.folder(ua.NodeId(_IDS.ObjectsFolder), name)
    areas = dict.fromkeys(tag.area for tag in tags if tag.area)
    folders = {"": root} | {area: builder.folder(root, area) for area in areas}
    nodes = [builder.tag(folders[tag.area], tag, _IDS.Double) for tag in tags]
    for label in labels:
        nodes.append(builder.tag(root, Tag(label, description=_LABELS.get(label, "")), _IDS.String))
    return nodes


class _Builder:
    """Tags alone have string ids, so that no column's name can clash with another node's id."""

    def __init__(self, server: Server, index: int) -> None:
        self._service = server.iserver.node_mgt_service
        self._index = index
        self._count = 1000

    def folder(self, parent: ua.NodeId, name: str) -> ua.NodeId:
        attributes = ua.ObjectAttributes(DisplayName=ua.LocalizedText(name))
        browse_name = ua.QualifiedName(name, self._index)
        return self._add(parent, _IDS.Organizes, browse_name, _IDS.FolderType, attributes)

    def tag(self, parent: ua.NodeId, tag: Tag, data_type: int) -> ua.NodeId:
        attributes = _variable(tag.name, data_type, ua.Variant())
        attributes.Description = ua.LocalizedText(tag.description)
        attributes.AccessLevel = attributes.UserAccessLevel = _READ_ONLY
        attributes.Historizing = True
        node = self._add(
            parent,
            _IDS.Organizes,
            ua.QualifiedName(tag.name, self._index),
            _IDS.AnalogItemType if tag.span else _IDS.BaseDataVariableType,
            attributes,
            ua.NodeId(tag.name, self._index),
        )
        if tag.span:
            self._property(node, "EURange", _IDS.Range, ua.Range(*map(float, tag.span)))
        if tag.unit:
            unit = ua.EUInformation(UnitId=-1, DisplayName=ua.LocalizedText(tag.unit))
            self._property(node, "EngineeringUnits", _IDS.EUInformation, unit)
        return node

    def _property(self, parent: ua.NodeId, name: str, data_type: int, value: object) -> None:
        attributes = _variable(name, data_type, ua.Variant(value))
        self._add(parent, _IDS.HasProperty, ua.QualifiedName(name), _IDS.PropertyType, attributes)

    def _add(
        self,
        parent: ua.NodeId,
        reference: int,
        name: ua.QualifiedName,
        kind: int,
        attributes: ua.ObjectAttributes | ua.VariableAttributes,
        node: ua.NodeId | None = None,
    ) -> ua.NodeId:
        self._count += 1
        is_folder = isinstance(attributes, ua.ObjectAttributes)
        item = ua.AddNodesItem(
            ParentNodeId=parent,
            ReferenceTypeId=ua.NodeId(reference),
            RequestedNewNodeId=node or ua.NodeId(self._count, self._index),
            BrowseName=name,
            NodeClass=ua.NodeClass.Object if is_folder else ua.NodeClass.Variable,
            NodeAttributes=attributes,
            TypeDefinition=ua.NodeId(kind),
        )
        (result,) = self._service.add_nodes([item])
        result.StatusCode.check()
        return result.AddedNodeId


def _variable(name: str, data_type: int, value: ua.Variant) -> ua.VariableAttributes:
    readable = ua.AccessLevel.CurrentRead.mask
    return ua.VariableAttributes(
        DisplayName=ua.LocalizedText(name),
        Value=value,
        DataType=ua.NodeId(data_type),
        ValueRank=ua.ValueRank.Scalar,
        AccessLevel=readable,
        UserAccessLevel=readable,
    )
