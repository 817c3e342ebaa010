"""One step from each released version of the model file to the next.

A step works on plain data and arrays, and names no Python field, so it holds whatever the code
becomes.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

# Version 1 named each part after its class. These are the names and keys that have changed since.
_PARTS_OF_1 = {"Examples": "rows", "SetAside": "set_aside"}
_KEYS_OF_1 = {
    "Model": {
        "period": "period_us",
        "columns": "control_columns",
        "batch": "is_batch",
        "last_id": "last_mode_id",
    },
    "SetAside": {"first": "first_row", "last": "last_row"},
    "Mode": {"reference": "training_rows"},
    "Innovations": {
        "bend": "curvature",
        "rates": "lambdas",
        "usual": "means",
        "limit": "limits",
        "shock": "shock_limit",
        "span": "autocovariance_lags",
    },
}


def _from_1(value: Any) -> Any:
    match value:
        case {"class": name, "fields": fields}:
            renamed = _KEYS_OF_1.get(name, {})
            part = {renamed.get(key, key): _from_1(item) for key, item in fields.items()}
            return {"part": _PARTS_OF_1.get(name, name.lower())} | part | _new_in_2(name, part)
        case list():
            return [_from_1(item) for item in value]
    return value


def _new_in_2(name: str, part: dict[str, Any]) -> dict[str, Any]:
    """The keys that a part has gained, with values that leave its scores as they were."""
    match name:
        case "Model":
            count, usual = len(part["tags"]), "mdngnpe" if part["is_batch"] else "mpnmf"
            kinds = {
                "part": "kinds",
                "kinds": ["measurement"] * count,
                "low": np.full(count, -1e30),
                "high": np.full(count, 1e30),
                "codes": np.zeros(0),
                "own_codes": np.zeros((count, 0)),
                "centre": np.zeros(count),
                "turn": np.zeros(count),
                "nowcast": np.zeros((0, count)),
            }
            none = {"part": "transitions", "stops": [], "exits": [], "start_up": 0, "change": None}
            monitors = list(dict.fromkeys(part["settings"]["monitors"])) or [usual, "innovations"]
            return {"monitors": monitors, "kinds": kinds, "transitions": none}
        case "Settings":
            # 1500 was the default, which is now learned.
            rows = None if part["mode_change_samples"] == 1500 else part["mode_change_samples"]
            two_days = 2 * 86_400 * 10**6
            return {
                "mode_change_samples": rows,
                "settle_after_us": two_days,
                "kinds": [],
                "codes": [],
            }
        case "Summary":
            return {"recurring": [], "forecast": None}
        case "Mode":
            return {"ranges": [], "approved_ranges": None}
        case "Context":
            return {"poles": np.zeros_like(part["remainder"]), "datum": part["remainder"] * np.nan}
        case "Examples":
            # Borrowed rows were known by having no time, beside accepted rows that had one.
            timeless = part["time"] == np.iinfo(np.int64).min
            borrowed = timeless & (part["accepted"] & ~timeless).any()
            return {"borrowed": borrowed, "aside": np.zeros_like(borrowed)}
    return {}


UPGRADES: dict[int, Callable[[Any], Any]] = {1: _from_1}
"""By the version that a step starts from."""
