"""A file through a model, a block at a time."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from offnorm.agent.errors import InputError
from offnorm.agent.pipeline.stillness import Constants
from offnorm.agent.tables.feed import Feed, Reading
from offnorm.agent.tables.names import listed
from offnorm.agent.tables.table import Block, Table, in_file
from offnorm.agent.tables.times.grid import usual_step
from offnorm.agent.tables.writer import Scored, ScoreWriter
from offnorm.models.errors import ModelError
from offnorm.models.model import Model
from offnorm.models.rows import CONTROL_COLUMNS, Control, Rows
from offnorm.models.scores import Reason, Scores


class ScoredBlock(NamedTuple):
    rows: Rows
    scores: Scores
    block: Block


def open_feed(
    model: Model, path: Path, reading: Reading, resample: bool, extra: Sequence[str] = ()
) -> Feed:
    table = reading.open(path, model.period, model.columns)
    with in_file(path):
        controls = _controls(model, table, reading)
    feed = Feed(table, reading, model.tags, controls, extra)
    feed.sample_at(model.period, resample)
    return feed


def _controls(model: Model, table: Table, reading: Reading) -> dict[Control, str]:
    remembered = dict(model.columns)
    if model.batch:
        remembered.setdefault("batch", CONTROL_COLUMNS["batch"])
    # A file need not say the mode, or whether the unit ran.
    controls = {
        role: name
        for role, name in remembered.items()
        if role in ("batch", "step") or table.names.find(name)
    }
    controls |= {**(table.exported or {}), **reading.controls}
    if not model.batch:
        controls.pop("batch", None)
    for role, name in controls.items():
        if not table.names.find(name) and role not in reading.controls:
            raise InputError(f"no column {name!r}; name the {role} column with --{role}-column")
    return controls


def score_feed(model: Model, feed: Feed, explain: bool = False) -> Iterator[ScoredBlock]:
    """From a fresh state. Ends by saying what the index could not see, and why."""
    model = model if feed.times is None or model.period else model.at_period(usual_step(feed.times))
    state, unscored = model.start(), Counter[int]()
    constants = Constants(model)
    moved, codes = np.zeros(len(constants.tags), np.bool_), np.zeros(len(model.tags), np.int64)
    for rows, block in feed:
        try:
            scores, state = model.score(rows, state, explain)
        except ModelError as error:
            raise InputError(f"{feed.table.path}: {error}") from None
        unscored.update(scores.reason[scores.reason > Reason.IDLE].tolist())
        codes += model.kinds.is_code(rows.values).sum(axis=0)
        if constants.tags:
            moved |= constants.moved(rows.values[scores.reason == Reason.SCORED]).any(axis=0)
        yield ScoredBlock(rows, scores, block)
    if moved.any():
        feed.table.note(constants.problem(moved).message)
    if codes.any():
        tags = listed([model.tags[j] for j in np.flatnonzero(codes)])
        feed.table.note(f"cells with a code, which count as missing: {codes.sum():,} (in {tags})")
    feed.table.note_words(feed.columns)
    if unscored:
        reasons = (f"{n:,} {Reason(r).name.lower().replace('_', ' ')}" for r, n in unscored.items())
        feed.table.note(f"rows not scored: {', '.join(reasons)}")


def write_scores(
    out: BinaryIO, model: Model, paths: Sequence[Path], reading: Reading, resample: bool
) -> None:
    writer = None
    for path in paths:
        for rows, scores, block in score_feed(model, open_feed(model, path, reading, resample)):
            # Not before: a file that is refused leaves nothing that looks like a result.
            writer = writer or ScoreWriter(out, model.statistics, with_file=True)
            at = np.arange(len(rows)).repeat(1 if block.copies is None else block.copies)
            scored = Scored(
                scores.mode[at],
                scores.index[at],
                scores.alarm[at],
                scores.top_tag[at],
                model.tags,
                scores.statistics[at],
                scores.limits[at],
                scores.announced[at] & (np.diff(at, prepend=-1) > 0),
                scores.changed[at],
            )
            writer.write(rows[at], scored, str(path).encode(errors="replace").decode())
