"""[units.NAME]: tags that are watched together at one period."""

from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from offnorm.agent.config.fields import Duration, LocalPath, Table, duration
from offnorm.agent.config.schedule import Schedule, parse_schedule
from offnorm.agent.config.source import NodeId
from offnorm.agent.pipeline.records import Layout
from offnorm.agent.times import DAY
from offnorm.models.needs import BATCHES_NEEDED, rows_needed
from offnorm.models.rows import Control
from offnorm.models.settings import NEVER, Kind, Settings

MOST_TAGS = 2000
SHORTEST_PERIOD = 10_000
_FIRST_SAMPLES = (500, 10_000)
_LONGEST_WAIT = 14 * DAY


class TagConfig(Table):
    node: NodeId
    """The node id. A tag that needs no other key is written `name = "node id"`."""
    context: bool = False
    """It helps predict the others and is never blamed: production rate, weather, set points."""
    range: tuple[float, float] | None = None
    """`[low, high]`. A value outside it counts as missing."""
    kind: Kind | None = None
    """`"measurement"`, `"counter"`, `"angle"`, `"state"`, `"analyser"` or `"set point"`, in models
    that the agent trains. Default: recognised from the data."""
    missing: tuple[float, ...] | None = None
    """The values that mean "no value", such as `[-9999]`, or `[]` for none. Default: recognised."""
    column: str | None = None
    """The tag's column in historian files, where that differs from its name."""

    @model_validator(mode="before")
    @classmethod
    def _from_node_id(cls, value: Any) -> Any:
        return {"node": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _range_rises(self) -> Self:
        if self.range is not None and self.range[0] >= self.range[1]:
            raise ValueError(f"range is {list(self.range)}; write it as [low, high]")
        return self


class UnitConfig(Table):
    source: str
    """The name of the `[sources.NAME]` table that serves the unit's tags."""
    period: Duration
    """The time between samples, from `"10ms"` up."""
    tags: dict[str, TagConfig] = Field(min_length=1, max_length=MOST_TAGS)
    """The tags to watch, by name."""
    model: LocalPath | None = None
    """The first model, from `offnorm train`. Without it, the unit learns from what it collects."""
    batch_tag: NodeId | None = None
    """The batch id, which makes this a batch unit. An empty id means idle."""
    idle_batch: str | int | None = None
    """Another batch id that means idle. Default: `0`, unless the tag comes to it from an empty id.
    With `""`, 0 is a batch like any other."""
    step_tag: NodeId | None = None
    """The step of the batch, or of a continuous unit's sequence."""
    steps: tuple[str, ...] = ()
    """The steps to watch. With none named, all are."""
    mode_tag: NodeId | None = None
    """The mode, grade or recipe. A change that it signals is planned, and does not alarm."""
    mode_change_time: Duration | None = None
    """The longest that a planned change of mode may go unscored. Default: half as long again as
    such changes took in the history, or 1,500 samples if it had none."""
    running_tag: NodeId | None = None
    """True, or not zero, while the unit runs. A stopped unit neither alarms nor learns. Without it,
    only stops of a kind that the model has learned are known."""
    monitors: tuple[str, ...] = ()
    """The monitors of models that the agent trains. Default: those of the model in force."""
    false_rate: float | None = None
    """The share of normal samples that may score above 1, in models that the agent trains."""
    on_delay: int | None = None
    """Samples in a row above 1 that raise an alarm. Default: as the model says."""
    off_delay: int | None = None
    """Samples in a row back to normal that clear it. Default: as the model says."""
    deadband: float | None = None
    """How far below 1 the index must be to count as back to normal. Default: as the model says."""
    settle_after: Duration | Literal["never"] | None = None
    """How long an alarm must be steady to become a change, or `"never"`. Default: `"2d"`."""
    retrain: str = "0 3 * * sun"
    """When to retrain: a crontab line in local time, an interval such as `"6h"`, or `"never"`."""
    promote: Literal["auto", "manual"] = "auto"
    """With `"manual"`, every model that the agent trains waits for a person to promote it."""
    max_creep: float = Field(default=0.5, gt=0, le=100)
    """How far retraining may move from the last approved model, in standard deviations."""
    learn_for: Duration | None = None
    """The running time that a continuous unit collects before it trains its first model.
    Default: a day, kept to between 500 and 10,000 samples, or 14 days if that is enough."""
    learn_batches: int = Field(default=15, ge=BATCHES_NEEDED, le=60)
    """The whole batches that a batch unit collects before it trains its first model."""
    training_time_limit: Duration = duration("30m")
    """A training that takes longer is stopped and reported."""

    @field_validator("retrain")
    @classmethod
    def _is_a_schedule(cls, text: str) -> str:
        parse_schedule(text)
        return text

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.period < SHORTEST_PERIOD:
            raise ValueError('period must be "10ms" or more')
        if self.steps and self.step_tag is None:
            raise ValueError("steps needs a step_tag")
        if all(tag.context for tag in self.tags.values()):
            raise ValueError("every tag is context, so there is nothing to watch")
        if self.learn_for is not None and self.batch_tag is not None:
            raise ValueError("learn_for is for continuous units; use learn_batches")
        if self.batch_tag is None and self.to_collect < (least := rows_needed(len(self.tags))):
            raise ValueError(
                f"learn_for gives {self.to_collect} samples, and these tags need {least} or more"
            )
        Settings(**self.settings)
        return self

    @property
    def schedule(self) -> Schedule:
        return parse_schedule(self.retrain)

    @property
    def to_collect(self) -> int:
        """The samples, or the batches, that a first model is trained on."""
        if self.batch_tag is not None:
            return self.learn_batches
        if self.learn_for is not None:
            return self.learn_for // self.period
        fewest, most = _FIRST_SAMPLES
        fewest = max(min(fewest, _LONGEST_WAIT // self.period), rows_needed(len(self.tags)))
        return min(max(DAY // self.period, fewest), most)

    @property
    def learns_early(self) -> bool:
        """Whether the first model comes before a day has passed, and nobody has asked for that."""
        by_default = self.batch_tag is None and self.learn_for is None
        return by_default and self.to_collect < DAY // self.period

    @property
    def ranges(self) -> dict[str, tuple[float, float]]:
        return {name: tag.range for name, tag in self.tags.items() if tag.range is not None}

    @property
    def codes(self) -> dict[str, tuple[float, ...]]:
        return {name: tag.missing for name, tag in self.tags.items() if tag.missing is not None}

    @property
    def idle_label(self) -> str | None:
        return None if self.idle_batch is None else str(self.idle_batch)

    @property
    def controls(self) -> dict[Control, str]:
        """The node id of each control tag that the unit has."""
        nodes: dict[Control, str | None] = {
            "batch": self.batch_tag,
            "step": self.step_tag,
            "mode": self.mode_tag,
            "running": self.running_tag,
        }
        return {role: node for role, node in nodes.items() if node is not None}

    def layout(self, name: str) -> Layout:
        nodes = tuple(tag.node for tag in self.tags.values())
        return Layout(name, self.period, tuple(self.tags), nodes, tuple(self.controls.items()))

    @property
    def alarm_settings(self) -> dict[str, Any]:
        """The settings named in the file that take effect without training."""
        change = self.mode_change_time
        named = {
            "on_delay": self.on_delay,
            "off_delay": self.off_delay,
            "deadband": self.deadband,
            "mode_change_samples": None if change is None else change // self.period,
            "settle_after": NEVER if self.settle_after == "never" else self.settle_after,
        }
        return {key: value for key, value in named.items() if value is not None}

    @property
    def settings(self) -> dict[str, Any]:
        """All the fields of `Settings` that the file names."""
        named = {
            "monitors": self.monitors,
            "false_rate": self.false_rate,
            "steps": self.steps,
            "context": tuple(name for name, tag in self.tags.items() if tag.context),
            "kinds": tuple((n, t.kind.value) for n, t in self.tags.items() if t.kind is not None),
            "codes": tuple(self.codes.items()),
        }
        chosen = {key: value for key, value in named.items() if value not in (None, ())}
        return chosen | self.alarm_settings
