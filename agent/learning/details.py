"""What is stored with each model version, in `Version.details`."""

import hashlib
from dataclasses import asdict, replace
from enum import StrEnum
from math import isfinite
from typing import Any, Self

from pydantic import BaseModel

from offnorm.agent.learning.spans import Span
from offnorm.agent.pipeline.tag_health import name_some
from offnorm.agent.times import EARLIEST
from offnorm.models.model import Model
from offnorm.models.rows import Rows

ITSELF = 0
"""Stands for the id of a version that has not been given one yet."""


class Question(StrEnum):
    """What the gate asks of a candidate."""

    LIMITS = "limits"
    CONFIRMED_FAULTS = "confirmed faults"
    TEST_FAULTS = "test faults"
    SENSITIVITY = "sensitivity"
    CREEP = "creep"
    MARKED_NORMAL = "marked normal"


class Check(BaseModel):
    """One question of the gate, and its answer in plain words."""

    name: Question
    passed: bool
    message: str


class Shift(BaseModel):
    """A tag reads `size` higher from plant time `time` on."""

    time: int
    tag: str
    size: float


class Retirement(BaseModel):
    """Samples up to `time` that `version` puts in `mode` are not to be learned again."""

    time: int
    version: int
    mode: int


class Course(BaseModel):
    """What a version hands on to the next. It goes back with a rollback.

    since:       nothing before this plant time is learned.
    void_before: alarms that versions below this one raised say nothing about the plant.
    came_after:  a supplied model came after this plant time, so it raised no alarm up to then.
    pioneers:    versions since the anchor that first had a tag, a product or approved ranges,
                 and anchor those.
    overridden:  the model's own alarm settings, where the configuration has replaced them.
    learned:     the plant time whose stored samples may have gone into it.
    accepted:    the spells of accepted changes that it learned. They count as marked normal.
    founded:     the period marked normal that each taught mode began with.
    taught:      that period's samples, for as long as the mode is known from them alone.
    read_until:  the model has all that it can use of the stored samples up to this plant time.
    grows_at:    the model is young, and is to learn again from all that there is at this time.
    """

    since: int = EARLIEST
    void_before: int = 0
    came_after: int = EARLIEST
    pioneers: list[int] = []
    shifts: list[Shift] = []
    retired: list[Retirement] = []
    overridden: dict[str, Any] = {}
    learned: list[Span] = []
    accepted: list[Span] = []
    founded: dict[int, Span] = {}
    taught: dict[int, int] = {}
    read_until: int = EARLIEST
    grows_at: int | None = None

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    def of_the_samples(self) -> "Course":
        """The part that holds for any model, because it is about the stored samples."""
        return Course(since=self.since, void_before=self.void_before, shifts=self.shifts)

    def as_read_now(self, rows: Rows) -> Rows:
        """Older samples as the tags that have since been re-baselined would read them."""
        assert rows.times is not None
        values = rows.values.copy()
        for shift in self.shifts:
            if shift.tag in rows.tags:
                values[rows.times < shift.time, rows.tags.index(shift.tag)] += shift.size
        return replace(rows, values=values)


class ModeFacts(BaseModel):
    id: int
    label: str | None
    rows: int


class Details(BaseModel):
    """parent:   the version in force when this one was made, and `replaced` when it took over.
    anchor:      the version that its creep is counted from, in standard deviations.
    start, end:  the plant time of the stored samples that it learned from.
    sensitivity: the smallest bias on each tag that it catches; None if there is none.
    left_out:    how many stored samples were not learned, for each reason.
    accepted:    the tags whose changes a person has made its baseline.
    widened:     the tags that it is less sensitive on than the model before, with the factor.
    uncured:     why it could not learn from the false alarms, in the words of the gate.
    pruned:      its file has been deleted.
    """

    parent: int | None = None
    replaced: int | None = None
    anchor: int = ITSELF
    provisional: bool = False
    start: int | None = None
    end: int | None = None
    rows: int = 0
    batches: int = 0
    false_rate: float = 0.0
    monitors: list[str] = []
    notes: list[str] = []
    modes: list[ModeFacts] = []
    sensitivity: dict[str, float | None] = {}
    settings: dict[str, Any] = {}
    left_out: dict[str, int] = {}
    checks: list[Check] = []
    creep: float | None = None
    accepted: list[str] = []
    widened: dict[str, float] = {}
    uncured: str = ""
    pruned: bool = False
    sha256: str = ""
    course: Course = Course()

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    def as_own_anchor(self) -> Self:
        return self.but(anchor=ITSELF, course=self.course.but(pioneers=[]))

    def as_pioneer(self) -> Self:
        return self.but(course=self.course.but(pioneers=[*self.course.pioneers, ITSELF]))

    def describing(self, model: Model, content: bytes) -> Self:
        """With all that the model says of itself."""
        summary = model.summary
        return self.but(
            rows=summary.rows,
            batches=summary.batches,
            false_rate=summary.false_rate,
            monitors=list(model.monitors),
            notes=list(summary.notes),
            modes=[ModeFacts(id=mode.id, label=mode.label, rows=mode.rows) for mode in model.modes],
            sensitivity={
                tag: bias if isfinite(bias) else None for tag, bias in summary.sensitivity.items()
            },
            settings=asdict(model.settings),
            sha256=digest(content),
        )

    @property
    def anchors(self) -> list[int]:
        return [self.anchor, *self.course.pioneers]

    @property
    def widening_words(self) -> str:
        """The end of a sentence."""
        if self.uncured:
            return (
                f". It left out the alarms that keep coming, since with them {self.uncured}."
                " If they are normal, give that verdict"
            )
        widest = sorted(self.widened.items(), key=lambda each: -each[1])
        named = name_some([f"{tag} ({factor:.1f} times)" for tag, factor in widest])
        return f". It learned from false alarms, and widened the limits of {named}" if named else ""

    @property
    def failed(self) -> list[Check]:
        return [check for check in self.checks if not check.passed]


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
