"""What a unit is following, kept in the store so that a restart goes on from it."""

from dataclasses import asdict, dataclass
from typing import Any, Self

from offnorm.agent.pipeline.records import LazyMemo, Settled
from offnorm.models.file import following as file
from offnorm.models.scoring.following import Following

EVERY_ROWS = 100
"""A restart scores again the samples since the last one, so there need not be one for each."""


def memo_key(unit: str) -> str:
    return f"unit/{unit}/following"


@dataclass(frozen=True)
class Checkpoint:
    """`following` is that of the version `model`, at this period.

    units: the engineering units of the changed tags, for when the server cannot be asked.
    """

    model: int
    period: int
    following: Following
    settled: list[Settled]
    units: dict[str, str]

    def memo(self, unit: str) -> LazyMemo:
        """Whatever makes it urgent also makes an event, and the two share a commit."""
        value = {
            "model": self.model,
            "period_us": self.period,
            "following": file.dumps(self.following),
            "settled": [asdict(each) for each in self.settled],
            "units": self.units,
        }
        return LazyMemo(memo_key(unit), value)

    @classmethod
    def of(cls, value: dict[str, Any]) -> Self:
        settled = [Settled(**each) for each in value["settled"]]
        following = file.loads(value["following"])
        return cls(value["model"], value["period_us"], following, settled, value["units"])
