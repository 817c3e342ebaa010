"""What a unit's training must remember over a restart, apart from its versions."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel

from offnorm.agent.learning.job import Cause, Order, Purpose
from offnorm.agent.pipeline.records import Memo


class TrainingState(BaseModel):
    """supplied: the name and the SHA-256 of the configuration's model file, as last imported.
    unfit:       the version that was in force until the unit changed so that it could not serve.
    start_at:    the plant time from which a unit with no model collects.
    ran:         the wall-clock time of the last scheduled run.
    tried:       the plant time up to which the last candidate was made and tested.
    last:        what came of the latest training, in a sentence.
    skipped:     why it gave no candidate, if so. The same news is not journalled twice.
    creep, failure: the health problems that stand, and `failed` the order behind the second.
    """

    supplied: tuple[str, str] | None = None
    unfit: int | None = None
    start_at: int | None = None
    paused_by: str | None = None
    orders: list[Order] = []
    ran: int | None = None
    tried: int | None = None
    last: str = ""
    creep: str | None = None
    failure: str | None = None
    failed: Order | None = None
    skipped: tuple[Purpose, Cause, str | None] | None = None

    @classmethod
    def of(cls, unit: str, memos: Mapping[str, Any]) -> Self:
        return cls.model_validate(memos.get(_key(unit)) or {})

    def memo(self, unit: str) -> Memo:
        return Memo(_key(unit), self.model_dump(mode="json"))


def _key(unit: str) -> str:
    return f"unit/{unit}/training"
