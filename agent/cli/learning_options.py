"""The options of the commands that learn from files."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from offnorm.agent.cli.file_options import option
from offnorm.agent.cli.shared_options import Result, with_options
from offnorm.agent.errors import InputError
from offnorm.agent.times import parse_duration
from offnorm.models.monitors.table import MONITORS
from offnorm.models.settings import Kind, Settings

if TYPE_CHECKING:
    from offnorm.agent.tables.feed import Reading
    from offnorm.agent.tables.history import Choice
    from offnorm.agent.tables.times.spans import Span


@dataclass(frozen=True)
class Learning:
    """`given` are the fields of `Settings` that the options name."""

    given: dict[str, Any]
    ignore: Sequence[str]
    period: str | None
    exclude: Sequence[str]
    exclude_batch: Sequence[str]
    kinds: Sequence[str]
    missing: Sequence[str]

    def settings(self, reading: "Reading") -> Settings:
        from offnorm.agent.tables.corrections import corrected

        settings = Settings(**(reading.unit.settings if reading.unit else {}) | self.given)
        return corrected(settings, self.kinds, self.missing)

    def choice(self, reading: "Reading", span: "Span") -> "Choice":
        from offnorm.agent.tables.history import Choice
        from offnorm.agent.tables.times.spans import Span

        unit = reading.unit
        if unit and (self.period or self.ignore):
            raise InputError(
                "with --config, the unit gives the period and the tags; change it there"
            )
        return Choice(
            self.ignore,
            parse_duration(self.period) if self.period else unit.period if unit else None,
            span,
            [Span.parse(text, reading.dialect.timezone) for text in self.exclude],
            self.exclude_batch,
        )


def _learning(
    monitor: Annotated[
        list[str] | None, option("NAME", f"One of {', '.join(MONITORS)}. Repeatable.")
    ] = None,
    ignore: Annotated[
        list[str] | None, option("COLUMN", "Leave this column out. Repeatable.")
    ] = None,
    context: Annotated[
        list[str] | None, option("COLUMN", "A tag that is never blamed, such as load. Repeatable.")
    ] = None,
    steps: Annotated[list[str] | None, option("STEP,...", "Watch only these steps.")] = None,
    false_rate: Annotated[
        float | None,
        option(
            "SHARE",
            f"The share of normal samples that may score above 1. Default: {Settings.false_rate}.",
        ),
    ] = None,
    on_delay: Annotated[
        int | None,
        option("N", f"Samples above 1 that raise an alarm. Default: {Settings.on_delay}."),
    ] = None,
    off_delay: Annotated[
        int | None, option("N", f"Normal samples that clear it. Default: {Settings.off_delay}.")
    ] = None,
    period: Annotated[
        str | None, option("DURATION", "Sample at this period, such as 1m. Default: the files'.")
    ] = None,
    exclude: Annotated[
        list[str] | None, option("START/END", "Leave out this stretch of time. Repeatable.")
    ] = None,
    exclude_batch: Annotated[
        list[str] | None, option("ID", "Leave out this batch. Repeatable.")
    ] = None,
    kind: Annotated[
        list[str] | None, option("COLUMN=KIND", f"One of {', '.join(Kind)}. Repeatable.")
    ] = None,
    missing: Annotated[
        list[str] | None, option("COLUMN=VALUE,...", "Its codes for no value. Repeatable.")
    ] = None,
) -> Learning:
    named: dict[str, Any] = {
        "monitors": tuple(monitor or ()),
        "context": tuple(context or ()),
        "steps": tuple(step.strip() for text in steps or () for step in text.split(",")),
        "false_rate": false_rate,
        "on_delay": on_delay,
        "off_delay": off_delay,
    }
    given = {key: value for key, value in named.items() if value not in (None, ())}
    return Learning(
        given, ignore or (), period, exclude or (), exclude_batch or (), kind or (), missing or ()
    )


def learns(command: Callable[..., Result]) -> Callable[..., Result]:
    """Gives a command these options in place of its `learning` argument."""
    return with_options(_learning, "learning", command)
