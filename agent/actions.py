"""What a person can ask of the running agent. The command line and the HTTP API both send these."""

from datetime import datetime
from typing import Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, StringConstraints, model_validator

from offnorm.agent.config.fields import Duration, Table
from offnorm.agent.times import DAY, from_datetime

Text = Annotated[str, StringConstraints(strip_whitespace=True, max_length=2000)]
Words = Annotated[Text, StringConstraints(min_length=1)]
Id = Annotated[int, Field(ge=1, lt=2**53)]
LONGEST_SILENCE = 30 * DAY


def _in_range(moment: datetime) -> datetime:
    if not 1900 <= moment.year <= 9000:
        raise ValueError(f"the year {moment.year} is outside 1900 to 9000")
    return moment


Moment = Annotated[datetime, AfterValidator(_in_range)]


class Action(Table):
    model_config = ConfigDict(use_attribute_docstrings=True)

    name: ClassVar[str]
    unit: str


class _ForATime(Action):
    duration: Duration
    reason: Text = ""

    @model_validator(mode="after")
    def _ends(self) -> Self:
        if self.duration > LONGEST_SILENCE:
            raise ValueError("the longest duration is 30d, so that nothing stays silent for good")
        return self


class Acknowledge(Action):
    """Say that the unit's alarm has been seen."""

    name = "acknowledge"
    alarm: Id | None = None
    """Refuse if this is no longer the unit's alarm, so that a newer one is not missed."""


class Shelve(_ForATime):
    """Silence the unit's alarm for a time. It is announced all the same if it worsens."""

    name = "shelve"


class Unshelve(Action):
    """End the shelving early."""

    name = "unshelve"


class TakeOutOfService(_ForATime):
    """Leave one tag, or the whole unit's alarm, out for a time."""

    name = "out-of-service"
    tag: str | None = None


class ReturnToService(Action):
    """Put a tag, or the whole unit's alarm, back early."""

    name = "in-service"
    tag: str | None = None


class Comment(Action):
    """Add a note to an alarm: the unit's latest, unless one is named."""

    name = "comment"
    text: Words
    alarm: Id | None = None


class Verdict(Action):
    """Say what an alarm was. A fault is kept to test later models; normal operation is learned."""

    name = "verdict"
    verdict: Literal["fault", "normal"]
    fault: Words | None = None
    alarm: Id | None = None

    @model_validator(mode="after")
    def _faults_have_names(self) -> Self:
        if (self.verdict == "fault") != (self.fault is not None):
            raise ValueError("a fault needs a name, and normal operation takes none")
        return self


class SendTest(Action):
    """Send a test alarm through every output."""

    name = "test-alarm"


class Retrain(Action):
    """Train a candidate now. It goes through the gate like any other."""

    name = "retrain"


class Promote(Action):
    """Put a version in force at once, whatever the gate said. This approves it."""

    name = "promote"
    version: Id


class RollBack(Action):
    """Go back to an earlier version, and pause automatic promotion."""

    name = "rollback"
    version: Id | None = None
    """Default: the one that was in force before."""


class Resume(Action):
    """Let candidates that pass the gate take over by themselves again, after a rollback."""

    name = "resume"


class Approve(Action):
    """Confirm that the model in force learned normal operation. Creep is then counted from it."""

    name = "approve"
    version: Id | None = None
    """Refuse if this is no longer the version in force."""


class ImportModel(Action):
    """Put a model file in force at once. It counts as approved."""

    name = "import"
    content: str = Field(repr=False)
    """The file, in Base64."""
    file: Text = ""
    """Its name, for the journal."""


class MarkPeriod(Action):
    """Say that a period or a batch was normal, bad, or a named fault. The model follows."""

    name = "mark"
    kind: Literal["normal", "bad", "fault"]
    since: Moment | None = None
    until: Moment | None = None
    """Default: the latest sample."""
    batch: Words | None = None
    fault: Words | None = None

    @model_validator(mode="after")
    def _says_what_and_when(self) -> Self:
        if (self.kind == "fault") != (self.fault is not None):
            raise ValueError("a fault needs a name, and nothing else takes one")
        if (self.batch is None) == (self.since is None) or (self.batch and self.until):
            raise ValueError("give either a batch, or a period with its start")
        if self.since and self.until and from_datetime(self.since) > from_datetime(self.until):
            raise ValueError("the period ends before it starts")
        return self


class RetireMode(Action):
    """Forget a mode, so that running in it is no longer normal."""

    name = "retire-mode"
    mode: Id


class Relearn(Action):
    """Forget all that came before a plant time, and learn afresh from there."""

    name = "relearn"
    since: Moment | None = None
    """Default: the latest sample."""


class Rebaseline(Action):
    """Take a tag's new level as normal, after its transmitter was replaced or calibrated."""

    name = "rebaseline"
    tag: str
    since: Moment | None = None
    """When it began to read as it does now. Default: the latest sample."""


class AcceptChanges(Action):
    """Take the unit's changes as normal from now on."""

    name = "accept"
    tags: list[str] | None = None
    """Refuse if other tags have changed too, so that a newer change is not accepted unseen."""


class CallChangeFault(Action):
    """Say that a change is a fault. It is an alarm again, until the plant comes back."""

    name = "change-fault"
    fault: Words
    tags: list[str] = Field(default_factory=list)
    """Default: all that have changed."""


class AcceptUnwatched(Action):
    """Agree that the tags which the model could not learn are not watched."""

    name = "accept-unwatched"


class Cancel(Action):
    """Take back the requests to relearn, re-baseline or retrain that are still waiting."""

    name = "cancel"
    tag: str | None = None
    """Only the re-baselining of this tag."""


ACTIONS: dict[str, type[Action]] = {
    action.name: action
    for action in (
        Acknowledge,
        Shelve,
        Unshelve,
        TakeOutOfService,
        ReturnToService,
        Comment,
        Verdict,
        SendTest,
        Retrain,
        Promote,
        RollBack,
        Resume,
        Approve,
        ImportModel,
        MarkPeriod,
        RetireMode,
        Relearn,
        Rebaseline,
        AcceptChanges,
        CallChangeFault,
        AcceptUnwatched,
        Cancel,
    )
}
