"""What a model is following, as JSON. Like the model file, it has keys of its own."""

import json
from typing import Any

import numpy as np

from offnorm.models.file.keys import Parts, from_document, to_document
from offnorm.models.scoring.changes import Change, Changes
from offnorm.models.scoring.condition import Condition, Standing
from offnorm.models.scoring.departure import Departure
from offnorm.models.scoring.following import Following
from offnorm.models.scoring.holds import Hold
from offnorm.models.scoring.transition import Transition
from offnorm.models.scoring.worsening import Known

PARTS: Parts = {
    "following": (
        Following,
        {
            "tags": "tags",
            "statistics": "statistics",
            "slot": "slot",
            "since": "since",
            "mode": "mode",
            "stopped": "stopped",
            "transition": "transition",
            "condition": "condition",
            "changes": "changes",
        },
    ),
    "transition": (
        Transition,
        {"left": "left", "leaving": "leaving", "quiet": "quiet", "spent": "spent"},
    ),
    "condition": (
        Condition,
        {
            "standing": "standing",
            "streak": "streak",
            "blamed": "blamed",
            "cusum": "cusum",
            "age": "age",
            "before": "before",
            "calm": "calm",
            "returning": "returning",
            "parked": "parked",
        },
    ),
    "standing": (
        Standing,
        {
            "known": "known",
            "onset": "onset",
            "announced": "announced",
            "fired": "fired",
            "steady_since": "steady_since",
            "holds": "holds",
            "news": "news",
            "size": "size",
            "is_fault": "is_fault",
        },
    ),
    "known": (Known, {"peak": "peak", "deviation": "deviation", "leaders": "leaders"}),
    "hold": (
        Hold,
        {"departure": "departure", "limit": "limit", "since": "since", "reach": "reach"},
    ),
    "departure": (
        Departure,
        {
            "tag": "tag",
            "weights": "weights",
            "base": "base",
            "size": "size",
            "now": "now",
            "back": "back",
            "noise": "noise",
        },
    ),
    "changes": (Changes, {"items": "items", "offsets": "offsets", "widening": "widening"}),
    "change": (
        Change,
        {"departure": "departure", "since": "since", "offset": "offset", "alarms": "alarms"},
    ),
}


def dumps(following: Following) -> str:
    def plain(value: np.ndarray | np.generic) -> Any:
        return {"floats": value.tolist()} if value.ndim else value.item()

    return json.dumps(to_document(following, PARTS), default=plain, separators=(",", ":"))


def loads(text: str) -> Following:
    def with_arrays(value: dict[str, Any]) -> Any:
        return np.array(value["floats"], np.float64) if "floats" in value else value

    following: Following = from_document(json.loads(text, object_hook=with_arrays), PARTS)
    return following
