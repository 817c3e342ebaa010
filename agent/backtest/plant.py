"""Files as a unit and its samples, as if the agent had been subscribed to them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from offnorm.agent.config.unit import UnitConfig
from offnorm.agent.errors import InputError
from offnorm.agent.pipeline.samples import Quality, Samples
from offnorm.agent.tables.feed import Feed, Reading
from offnorm.agent.tables.history import Choice, open_history
from offnorm.agent.tables.marks import read_marks
from offnorm.agent.tables.names import Names
from offnorm.agent.tables.roles import measured_tags
from offnorm.agent.tables.scoring import open_feed
from offnorm.agent.tables.table import in_file
from offnorm.agent.tables.times.spans import Span
from offnorm.agent.times import EARLIEST, format_duration, format_time
from offnorm.models.model import Model
from offnorm.models.rows import CONTROL_COLUMNS, UNKNOWN, Rows


class Plant:
    """The files in the order of their times. Those with none are timed from 1970 on.

    first, last: the times of all the data, if it has times.
    """

    def __init__(
        self, paths: Sequence[Path], reading: Reading, choice: Choice, model: Model | None
    ) -> None:
        self._reading = reading
        self._feeds, period = _open(paths, reading, choice, model)
        if period is None:
            raise InputError(
                f"{paths[0]}: it has no times; say how far apart its rows are, such as --period 1m"
            )
        self.period = period
        self.first = self.last = None
        if times := [feed.times for feed in self._feeds if feed.times is not None]:
            self.first, self.last = min(int(t[0]) for t in times), max(int(t[-1]) for t in times)
        for feed in self._feeds:
            with in_file(feed.table.path):
                _require_one_timeline(feed, self._feeds[0])
        self._feeds.sort(key=lambda feed: 0 if feed.times is None else int(feed.times[0]))
        self.marks = [mark for feed in self._feeds for mark in read_marks(feed.table)]

    def unit(self, settings: Mapping[str, Any], retrain: str | None) -> UnitConfig:
        """The configured unit, if there is one, with the fields of `Settings` that are given."""
        feed, unit = self._feeds[0], self._reading.unit
        keys = dict(settings)
        try:
            context = Names(feed.tags).need(keys.pop("context", ()))
        except InputError as error:
            raise InputError(f"--context: {error}") from None
        if keys.get("steps") and "step" not in feed.controls:
            raise InputError("--steps needs --step-column")
        context += [tag for tag, each in unit.tags.items() if each.context] if unit else []
        own = {tag: each.model_dump() for tag, each in unit.tags.items()} if unit else {}
        keys["tags"] = {
            tag: own.get(tag, {}) | {"node": "i=1", "context": tag in context} for tag in feed.tags
        }
        for key, field, option in (("kinds", "kind", "--kind"), ("codes", "missing", "--missing")):
            for tag, value in keys.pop(key, ()):
                try:
                    keys["tags"][Names(feed.tags).need([tag])[0]][field] = value
                except InputError as error:
                    raise InputError(f"{option}: {error}") from None
        keys |= {f"{r}_tag": "i=1" if r in feed.controls else None for r in CONTROL_COLUMNS}
        keys |= {"source": "files", "period": format_duration(self.period)}
        keys |= {} if retrain is None else {"retrain": retrain}
        try:
            made = UnitConfig.model_validate(keys)
        except ValidationError as error:
            raise InputError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None
        return unit.model_copy(update={key: getattr(made, key) for key in keys}) if unit else made

    def samples(self, span: Span) -> Iterator[Samples]:
        latest, untimed = EARLIEST, 0
        before = dict.fromkeys(self._feeds[0].controls, "")
        for feed in self._feeds:
            repeated = 0
            for rows, _ in feed:
                times = rows.times
                if times is None:
                    times = (untimed + np.arange(len(rows))) * self.period
                    untimed += len(rows)
                new = times > latest
                repeated, latest = repeated + int((~new).sum()), max(latest, int(times[-1]))
                if new.any():
                    samples = _as_samples(replace(rows, times=times)[new], before)
                    before = {role: labels[-1] for role, labels in rows.controls.items()}
                    if (inside := span.holds(times[new], int(new.sum()))).any():
                        yield samples[inside]
            if repeated:
                feed.table.note(f"passed over rows that an earlier file covers: {repeated:,}")
            feed.table.note_words(feed.columns)


def _open(
    paths: Sequence[Path], reading: Reading, choice: Choice, model: Model | None
) -> tuple[list[Feed], int | None]:
    """With the tags of the configured unit, or else of the model, or else of the files."""
    if model is not None and reading.unit is None:
        timed = replace(model, period=choice.period or model.period)
        return [open_feed(timed, path, reading, resample=True) for path in paths], timed.period
    opened = list(open_history(paths, reading, choice))
    feeds, period = [feed for feed, _ in opened], opened[-1][1]
    if reading.unit is None:
        blocks = (rows for feed in feeds for rows, _ in feed)
        tags = measured_tags(feeds[0].tags, blocks, reading, paths[0])
        feeds = [Feed(feed.table, reading, tags, feed.controls) for feed in feeds]
    for feed in feeds:
        feed.sample_at(period, resample=True)
    return feeds, period


def _require_one_timeline(feed: Feed, first: Feed) -> None:
    if (feed.times is None) != (first.times is None):
        raise InputError(f"only one of it and {first.table.path} has times; both must, or none")
    if feed.controls.keys() != first.controls.keys():
        raise InputError(f"its control columns are not those of {first.table.path}")
    if feed.times is not None and len(back := np.flatnonzero(np.diff(feed.times) <= 0)):
        raise InputError(
            f"its time goes back after {format_time(feed.times[back[0]])}, and a back-test needs"
            " one unit's rows in the order that they happened; split it there"
        )


def _as_samples(rows: Rows, before: Mapping[Any, str]) -> Samples:
    """`before` has the control labels of the row before. As in `score`, a file begins a batch."""
    changed = {}
    for role, labels in rows.controls.items():
        earlier = np.array([before[role], *labels[:-1]], object)
        changed[role] = (labels != earlier) & (earlier != UNKNOWN)
    quality = np.where(np.isnan(rows.values), np.uint8(Quality.BAD), np.uint8(Quality.GOOD))
    return Samples(rows, quality, changed)
