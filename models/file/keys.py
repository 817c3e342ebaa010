"""The keys of the model file, and the Python fields that they fill.

The keys are the format. A field may be renamed freely: change its name here, on the right. To add,
drop or change a key, write a step in `upgrades`.
"""

from collections.abc import Mapping
from typing import Any

from offnorm.models.examples import Examples
from offnorm.models.mode import Mode, Section
from offnorm.models.model import Model
from offnorm.models.monitors.innovations.monitor import Innovations
from offnorm.models.monitors.innovations.predictor import Predictor
from offnorm.models.monitors.mdngnpe import Layer, Mdngnpe
from offnorm.models.monitors.mpnmf import Mpnmf
from offnorm.models.monitors.pca import Pca
from offnorm.models.scaling import Context, Trajectory
from offnorm.models.settings import Settings
from offnorm.models.summary import SetAside, Summary
from offnorm.models.survey import Profile

PARTS: dict[str, tuple[type, dict[str, str]]] = {
    "model": (
        Model,
        {
            "tags": "tags",
            "period_us": "period",
            "settings": "settings",
            "control_columns": "columns",
            "is_batch": "batch",
            "modes": "modes",
            "profile": "profile",
            "summary": "summary",
            "last_mode_id": "last_id",
            "lineage": "lineage",
        },
    ),
    "settings": (
        Settings,
        {
            "monitors": "monitors",
            "false_rate": "false_rate",
            "on_delay": "on_delay",
            "off_delay": "off_delay",
            "deadband": "deadband",
            "context": "context",
            "steps": "steps",
            "mode_change_samples": "mode_change_samples",
        },
    ),
    "summary": (
        Summary,
        {
            "rows": "rows",
            "batches": "batches",
            "false_rate": "false_rate",
            "set_aside": "set_aside",
            "notes": "notes",
            "sensitivity": "sensitivity",
            "long_enough": "long_enough",
        },
    ),
    "set_aside": (
        SetAside,
        {
            "why": "why",
            "history": "history",
            "first_row": "first",
            "last_row": "last",
            "start": "start",
            "end": "end",
        },
    ),
    "profile": (Profile, {"moved": "moved", "value": "value", "longest_run": "longest_run"}),
    "mode": (
        Mode,
        {
            "id": "id",
            "label": "label",
            "rows": "rows",
            "batches": "batches",
            "trajectory": "trajectory",
            "context": "context",
            "sections": "sections",
            "training_rows": "reference",
            "false_rate": "false_rate",
            "sensitivity": "sensitivity",
            "wandering": "wandering",
            "span": "span",
            "stale": "stale",
        },
    ),
    "trajectory": (
        Trajectory,
        {"steps": "steps", "starts": "starts", "centre": "centre", "spread": "spread"},
    ),
    "context": (
        Context,
        {
            "columns": "columns",
            "low": "low",
            "high": "high",
            "effect": "effect",
            "remainder": "remainder",
            "followers": "followers",
            "precision": "precision",
        },
    ),
    "section": (
        Section,
        {
            "columns": "columns",
            "precision": "precision",
            "reach": "reach",
            "monitors": "monitors",
            "limits": "limits",
        },
    ),
    "rows": (
        Examples,
        {
            "values": "values",
            "fresh": "fresh",
            "batch": "batch",
            "step": "step",
            "position": "position",
            "time": "time",
            "origin": "origin",
            "accepted": "accepted",
            "steps": "steps",
        },
    ),
    "innovations": (
        Innovations,
        {
            "predictor": "predictor",
            "scale": "scale",
            "curvature": "bend",
            "lambdas": "rates",
            "means": "usual",
            "limits": "limit",
            "shock_limit": "shock",
            "autocovariance_lags": "span",
        },
    ),
    "predictor": (
        Predictor,
        {
            "tags": "tags",
            "columns": "columns",
            "dynamic": "dynamic",
            "static": "static",
            "ties": "ties",
            "phase": "phase",
        },
    ),
    "mpnmf": (Mpnmf, {"directions": "directions", "offset": "offset", "weights": "weights"}),
    "mdngnpe": (Mdngnpe, {"lags": "lags", "layers": "layers"}),
    "layer": (Layer, {"centre": "centre", "directions": "directions"}),
    "pca": (Pca, {"axes": "axes", "weights": "weights"}),
}
"""Each part's name in the file, its class, and the field for each key."""

_NAMES = {kind: name for name, (kind, _) in PARTS.items()}


def to_document(value: Any) -> Any:
    """Plain data and arrays."""
    if name := _NAMES.get(type(value)):
        keys = PARTS[name][1].items()
        return {"part": name} | {key: to_document(getattr(value, field)) for key, field in keys}
    if isinstance(value, Mapping):
        return {"json": dict(value)}
    if isinstance(value, tuple | list):
        return [to_document(item) for item in value]
    return value


def from_document(value: Any) -> Any:
    match value:
        case {"part": name}:
            kind, keys = PARTS[name]
            return kind(**{field: from_document(value[key]) for key, field in keys.items()})
        case dict():
            return value["json"]
        case list():
            return tuple(from_document(item) for item in value)
    return value
