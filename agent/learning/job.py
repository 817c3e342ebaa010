"""A piece of training: the order, the job that carries it out, and its outcome."""

from enum import StrEnum
from typing import Any

from pydantic import BaseModel

from offnorm.agent.learning.details import Details
from offnorm.agent.pipeline.records import Layout, Settled


class Purpose(StrEnum):
    """Why a model is made. The value is the origin of the version that comes of it."""

    LEARN = "learned"
    RETRAIN = "retrained"
    TEACH = "taught"
    REBUILD = "rebuilt"
    RELEARN = "relearned"
    REBASELINE = "rebaselined"
    ACCEPT = "accepted"
    RETIRE_MODE = "mode retired"


class Order(BaseModel, frozen=True):
    """Work that is owed. `who` is None if nobody asked, and times are plant time.

    until: the end of the period to be taught, or when learning afresh was asked for.
    alarm: the standing alarm that was called normal, whose later samples may be needed too.
    changed: the tags whose changes are to be accepted.
    """

    purpose: Purpose
    who: str | None = None
    since: int | None = None
    until: int | None = None
    alarm: int | None = None
    tag: str | None = None
    mode: int | None = None
    changed: tuple[str, ...] = ()

    @property
    def words(self) -> str:
        return {
            Purpose.LEARN: "training the first model",
            Purpose.RETRAIN: "retraining",
            Purpose.TEACH: "learning the period marked normal",
            Purpose.REBUILD: "rebuilding the model without the period marked bad",
            Purpose.RELEARN: "learning afresh",
            Purpose.REBASELINE: f"re-baselining {self.tag}",
            Purpose.ACCEPT: "accepting the changes",
            Purpose.RETIRE_MODE: f"retiring mode {self.mode}",
        }[self.purpose]


class Job(BaseModel):
    """settings: the fields of `Settings` that the configuration names.
    alarm_keys:  those among them that can be changed without training.
    to_collect:  the samples or batches for a model that starts from nothing.
    current:     the version in force.
    now:         the plant time of the latest sample.
    tried:       the plant time up to which the last candidate was made and tested.
    is_early:    a first model from so little cannot have seen a day of the plant.
    changes:     for each changed tag, when it began and the offset that is taken off it.
    widening:    what each statistic's limit is multiplied by, for the sake of those changes.
    is_noisier:  one of them is more noise, or something else that no offset explains.
    """

    order: Order
    layout: Layout
    settings: dict[str, Any]
    alarm_keys: list[str]
    max_creep: float
    to_collect: int
    current: int | None
    now: int
    tried: int | None
    is_early: bool = False
    changes: dict[str, tuple[int, float]] = {}
    widening: list[float] | None = None
    is_noisier: bool = False
    settled: list[Settled] = []


class Candidate(BaseModel):
    """A model, whose file travels beside this.

    why:          what it is, for the journal.
    approved:     it departs from its anchor on the word of the person who asked for it.
    normal_until: how far the period marked normal has had to be extended.
    """

    details: Details
    why: str
    approved: bool = False
    normal_until: int | None = None


class Cause(StrEnum):
    """Why a job gave no candidate."""

    TOO_FEW_SAMPLES = "too few samples"
    STOOD_STILL = "the plant stood still"
    STILL_GOING_ON = "what was marked is still going on"
    NOTHING_TO_DO = "nothing to do"
    CANNOT_BE_DONE = "it cannot be done"


class NoCandidate(BaseModel):
    """left_out: the commonest reason for which samples were left out, if that is to blame.
    more:     the samples or batches after which it is worth trying again; None for never.
    have:     how many usable ones there are.
    note:     what to show beside that count, if not `why`.
    start_at: the plant stood still up to here, so collecting begins again.
    """

    cause: Cause
    why: str
    left_out: str | None = None
    more: int | None = None
    have: int | None = None
    note: str | None = None
    start_at: int | None = None


Outcome = Candidate | NoCandidate


def are_alike(one: Layout, other: Layout) -> bool:
    """Whether their samples may be pooled: they differ in the order of the tags at most."""
    return _sources(one) == _sources(other)


def _sources(layout: Layout) -> object:
    return layout.period, dict(zip(layout.tags, layout.nodes, strict=True)), dict(layout.controls)
