"""One step from each released version of the model file to the next.

A step works on plain data and arrays, and names no Python field, so it holds whatever the code
becomes.
"""

from collections.abc import Callable
from typing import Any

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
            return {"part": _PARTS_OF_1.get(name, name.lower())} | part
        case list():
            return [_from_1(item) for item in value]
    return value


UPGRADES: dict[int, Callable[[Any], Any]] = {1: _from_1}
"""By the version that a step starts from."""
