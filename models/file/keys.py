"""The keys of the model file, and the Python fields that they fill.

The keys are the format. A field may be renamed freely: change its name here, on the right. To add,
drop or change a key, write a step in `upgrades`.
"""

from collections.abc import Mapping
from typing import Any

from offnorm.models.context import Context
from offnorm.models.examples import Examples
from offnorm.models.mode import Mode, Section
from offnorm.models.model import Model
from offnorm.models.monitors.contrasts.mixture import Mixture
from offnorm.models.monitors.contrasts.monitor import Contrasts
from offnorm.models.monitors.innovations.monitor import Innovations
from offnorm.models.monitors.innovations.predictor import Predictor
from offnorm.models.monitors.mdngnpe import Layer, Mdngnpe
from offnorm.models.monitors.mpnmf import Mpnmf
from offnorm.models.monitors.pca import Pca
from offnorm.models.ranges import Range
from offnorm.models.scaling import Trajectory
from offnorm.models.settings import Settings
from offnorm.models.summary import Forecast, Recurrence, SetAside, Summary
from offnorm.models.tags.kinds import Kinds
from offnorm.models.tags.survey import Profile
from offnorm.models.transitions import Exit, Pattern, Stop, Transitions

Parts = dict[str, tuple[type, dict[str, str]]]
"""Each part's name in the file, its class, and the field for each key."""

PARTS: Parts = {
    "model": (
        Model,
        {
            "tags": "tags",
            "period_us": "period",
            "settings": "settings",
            "control_columns": "columns",
            "is_batch": "batch",
            "monitors": "monitors",
            "kinds": "kinds",
            "transitions": "transitions",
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
            "settle_after_us": "settle_after",
            "kinds": "kinds",
            "codes": "codes",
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
            "recurring": "recurring",
            "forecast": "forecast",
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
    "recurrence": (Recurrence, {"what": "what", "count": "count", "times": "times"}),
    "forecast": (
        Forecast,
        {"rows": "rows", "batches": "batches", "alarms": "alarms", "in_alarm": "in_alarm"},
    ),
    "kinds": (
        Kinds,
        {
            "kinds": "kinds",
            "low": "low",
            "high": "high",
            "codes": "codes",
            "own_codes": "own_codes",
            "centre": "centre",
            "turn": "turn",
            "nowcast": "nowcast",
        },
    ),
    "transitions": (
        Transitions,
        {"stops": "stops", "exits": "exits", "start_up": "start_up", "change": "change"},
    ),
    "stop": (Stop, {"at_rest": "at_rest", "alive": "alive"}),
    "exit": (Exit, {"mode": "mode", "begins": "begins", "rows": "rows"}),
    "pattern": (Pattern, {"columns": "columns", "low": "low", "high": "high", "share": "share"}),
    "range": (
        Range,
        {
            "columns": "columns",
            "centre": "centre",
            "roughness": "roughness",
            "relations": "relations",
            "low": "low",
            "high": "high",
            "margin": "margin",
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
            "ranges": "ranges",
            "approved_ranges": "inherited",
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
            "poles": "poles",
            "datum": "datum",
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
            "borrowed": "borrowed",
            "aside": "aside",
            "steps": "steps",
        },
    ),
    "innovations": (
        Innovations,
        {
            "predictor": "predictor",
            "scale": "scale",
            "curvature": "curvature",
            "lambdas": "lambdas",
            "means": "usual",
            "limits": "limit",
            "shock_limit": "shock",
            "autocovariance_lags": "lags",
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
    "contrasts": (
        Contrasts,
        {
            "stride": "stride",
            "windows": "windows",
            "precision": "precision",
            "mixture": "mixture",
            "turn": "turn",
            "roughest": "roughest",
            "means": "usual",
            "limits": "limit",
            "volatility_medians": "volatility_medians",
            "volatility_power": "volatility_power",
        },
    ),
    "mixture": (Mixture, {"shares": "shares", "means": "means", "covariances": "covariances"}),
    "mpnmf": (Mpnmf, {"directions": "directions", "offset": "offset", "weights": "weights"}),
    "mdngnpe": (Mdngnpe, {"lags": "lags", "layers": "layers"}),
    "layer": (Layer, {"centre": "centre", "directions": "directions"}),
    "pca": (Pca, {"axes": "axes", "weights": "weights"}),
}


def to_document(value: Any, parts: Parts) -> Any:
    """Plain data and arrays."""
    for name, (kind, keys) in parts.items():
        if type(value) is kind:
            fields = {key: to_document(getattr(value, field), parts) for key, field in keys.items()}
            return {"part": name} | fields
    if isinstance(value, Mapping):
        return {"json": dict(value)}
    if isinstance(value, tuple | list):
        return [to_document(item, parts) for item in value]
    return value


def from_document(value: Any, parts: Parts) -> Any:
    match value:
        case {"part": name}:
            kind, keys = parts[name]
            return kind(**{field: from_document(value[key], parts) for key, field in keys.items()})
        case dict():
            return value["json"]
        case list():
            return tuple(from_document(item, parts) for item in value)
    return value
