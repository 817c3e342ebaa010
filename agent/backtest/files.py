"""A back-test from start to end: files in; findings, scores and a chart out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC
from pathlib import Path
from typing import Any, BinaryIO
from zoneinfo import ZoneInfo

import numpy as np

from offnorm.agent.backtest.engineer import Engineer
from offnorm.agent.backtest.findings import Findings, Tally
from offnorm.agent.backtest.plant import Plant
from offnorm.agent.backtest.run import Backtest
from offnorm.agent.config.store import StoreConfig
from offnorm.agent.config.unit import UnitConfig
from offnorm.agent.errors import InputError
from offnorm.agent.learning.fitness import why_unfit
from offnorm.agent.pipeline.annunciator import ANNOUNCEMENTS
from offnorm.agent.pipeline.records import Block, Event
from offnorm.agent.store.retention import Limits
from offnorm.agent.tables.export import score_columns
from offnorm.agent.tables.faults import KnownFault, require_within
from offnorm.agent.tables.feed import Reading
from offnorm.agent.tables.history import Choice
from offnorm.agent.tables.limits import MAX_HELD_VALUES
from offnorm.agent.tables.times.spans import Span
from offnorm.agent.tables.training import train_on_files
from offnorm.agent.tables.writer import ScoreWriter
from offnorm.agent.times import format_time
from offnorm.agent.web.backtest_chart import Chart, ChartTally
from offnorm.models.errors import ModelError
from offnorm.models.model import Model
from offnorm.models.settings import Settings

_NO_ROWS = "no row lies in the chosen time; see --since and --until"


@dataclass(frozen=True)
class Request:
    """choice:   its span is the time to use; what it leaves out is left out of the first model.
    settings:    the fields of `Settings` that the options name.
    model:       the first model, if one is supplied. With no `learn_until` either, the unit
                 teaches itself.
    """

    paths: Sequence[Path]
    choice: Choice
    settings: Mapping[str, Any]
    learn_until: int | None = None
    model: Model | None = None
    faults: Sequence[KnownFault] = ()
    review_after: int | None = None
    retrain: str | None = None


def backtest_files(
    request: Request, reading: Reading, scores: BinaryIO | None, *, with_chart: bool
) -> tuple[Findings, Chart | None]:
    plant, model, span = _commission(request, reading)
    config = plant.unit(request.settings, request.retrain)
    if model is not None and (why := why_unfit(model, config, every_tag=True)):
        raise InputError(f"the model cannot serve the unit: {why}")
    faults = [each for each in request.faults if span.overlaps(each.start, each.end)]
    marks = [each for each in plant.marks if span.overlaps(each.start, each.last + 1)]
    engineer = Engineer(faults, marks, request.review_after)
    zone = ZoneInfo(name) if (name := reading.dialect.timezone) else UTC
    kept = reading.plant.store if reading.plant else StoreConfig()
    limits = Limits(kept.keep_samples, kept.keep_alarms, 8 * MAX_HELD_VALUES)
    backtest, tally = Backtest(config, model, engineer, zone, limits), Tally(faults, plant.period)
    statistics, versions = _statistics(config, model), backtest.store.versions
    writer = None if scores is None else ScoreWriter(scores, statistics, last="model")
    chart = ChartTally(config.layout(""), statistics) if with_chart else None
    for news in backtest.run(plant.samples(span)):
        events = [each for each in news if isinstance(each, Event)]
        announced = {
            each.time or 0: each.data["alarm"]["top_tags"]
            for each in events
            if each.kind in ANNOUNCEMENTS
        }
        for event in events:
            tally.add_event(event)
        for block in (each for each in news if isinstance(each, Block)):
            tally.add_block(block, announced)
            said = np.isin(block.times, list(announced))
            changed = None if block.judgement is None else block.judgement.changed
            columns = score_columns(
                block, versions, statistics, said, said & False if changed is None else changed
            )
            number = None if block.judgement is None else block.judgement.model_id
            if writer is not None:
                writer.write(block.rows, columns, last=np.full(len(block.rows), f"{number or ''}"))
            if chart is not None:
                chart.add(block.rows, columns, number)
    if not tally.rows:
        raise InputError(_NO_ROWS)
    if not versions:
        raise InputError(f"too little to learn from: {backtest.shortfall}")
    if backtest.store.over_limit:
        reading.note(
            f"only the last {MAX_HELD_VALUES:,} values were held for retraining;"
            " the agent may have had older ones too"
        )
    decisions = None if request.review_after is None else engineer.decisions
    findings = tally.findings(list(versions.values()), backtest.skipped, decisions)
    return findings, None if chart is None else chart.chart(backtest.store.alarms())


def _commission(request: Request, reading: Reading) -> tuple[Plant, Model | None, Span]:
    """The plant, its first model, and the time for which it is watched."""
    choice, model, until = request.choice, request.model, request.learn_until
    plant = Plant(request.paths, reading, choice, model)
    if plant.first is None or plant.last is None:
        if request.faults or until is not None or choice.span != Span():
            raise InputError(f"{request.paths[0]}: it has no times, so no time can be picked in it")
        return plant, model, Span()
    require_within(request.faults, plant.first, plant.last)
    first = max(plant.first, choice.span.start or plant.first)
    if until is None:
        if model and any(
            mode.span and mode.span[0] <= plant.last and first <= mode.span[1]
            for mode in model.modes
        ):
            reading.note("the model has learned part of this time, which flatters it; see --since")
        return plant, model, choice.span
    last = min(plant.last, (choice.span.end or plant.last + 1) - 1)
    if first > last:
        raise InputError(_NO_ROWS)
    if not first < until <= last:
        raise InputError(
            f"--learn-until {format_time(until)} leaves nothing to"
            f" {'learn from' if until <= first else 'watch'}: the data run from"
            f" {format_time(first)} to {format_time(last)}"
        )
    # Nothing knows of a fault before it has ended.
    ended = [Span(each.start, each.end) for each in request.faults if each.end <= until]
    if ended:
        reading.note(f"known faults left out of the first model: {len(ended):,}")
    learned = replace(choice, span=Span(first, until), excluded=[*choice.excluded, *ended])
    settings = Settings(**(reading.unit.settings if reading.unit else {}) | dict(request.settings))
    try:
        model, _ = train_on_files(request.paths, reading, learned, settings)
    except ModelError as error:
        raise InputError(f"before --learn-until {format_time(until)}: {error}") from None
    return Plant(request.paths, reading, choice, model), model, Span(until, choice.span.end)


def _statistics(config: UnitConfig, model: Model | None) -> list[str]:
    """Those of the first model, and of the models that will be trained."""
    settings = replace(Settings() if model is None else model.settings, **config.settings)
    later = settings.statistics_for(batch=config.batch_tag is not None)
    return list(dict.fromkeys([*(() if model is None else model.statistics), *later]))
