"""A unit's stored blocks as one CSV file, however its tags and models have changed."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import BinaryIO

import numpy as np

from offnorm.agent.learning import spans
from offnorm.agent.pipeline.records import Block, Layout, Mark, Version
from offnorm.agent.tables.columns import MARK_COLUMN
from offnorm.agent.tables.writer import Scored, ScoreWriter
from offnorm.agent.times import EARLIEST
from offnorm.models.rows import IDLE, UNKNOWN, Flags, Floats, Rows


def export_blocks(
    out: BinaryIO,
    layouts: Sequence[Layout],
    versions: Mapping[int, Version],
    blocks: Iterable[Block],
    announced: Sequence[int],
    changed: Sequence[tuple[int, bool]],
    marks: Sequence[Mark],
) -> None:
    """The columns are those of all the layouts and versions, the newest first.

    `announced` are the times at which an alarm was raised or announced again. `changed` has
    each time at which the unit began or ceased to be changed, and which.
    """
    tags = list(dict.fromkeys(tag for layout in layouts[::-1] for tag in layout.tags))
    newest_first = sorted(versions.values(), key=lambda version: -version.id)
    statistics = list(dict.fromkeys(name for each in newest_first for name in each.statistics))
    controls = {role for layout in layouts for role, _ in layout.controls}
    writer = ScoreWriter(out, statistics, tags=tags, controls=controls, last=MARK_COLUMN)
    marked = {kind: spans.marked(marks, kind) for kind in {mark.kind for mark in marks}}
    edges, states = np.array([(EARLIEST, False), *sorted(changed, key=lambda e: e[0])], np.int64).T
    for block in blocks:
        is_changed = states[np.searchsorted(edges, block.times, "right") - 1] > 0
        rows, words = block.usable, np.full(len(block.rows), "", object)
        for kind, during in marked.items():
            words[spans.covers(during, block.times)] = kind
        writer.write(
            Rows(tuple(tags), _spread(rows.values, rows.tags, tags), rows.times, rows.controls),
            score_columns(block, versions, statistics, np.isin(block.times, announced), is_changed),
            last=words,
        )


def marking_a_cut(blocks: Iterable[Block], before: Sequence[Block]) -> Iterator[Block]:
    """If the blocks begin within the batch that ran `before`, mark its start as not seen."""
    ran = before[-1].rows.controls.get("batch", [IDLE])[-1] if before else IDLE
    for block in blocks:
        labels = block.rows.controls.get("batch")
        if labels is not None and labels[0] != IDLE and ran in (labels[0], UNKNOWN):
            labels = np.array([UNKNOWN, *labels[1:]], object)
            rows = replace(block.rows, controls={**block.rows.controls, "batch": labels})
            yield replace(block, rows=rows)
        else:
            yield block
        ran = IDLE


def score_columns(
    block: Block,
    versions: Mapping[int, Version],
    statistics: Sequence[str],
    announced: Flags,
    changed: Flags,
) -> Scored:
    count, judged = len(block.rows), block.judgement
    none, blank = np.full(count, -1), np.full((count, len(statistics)), np.nan)
    if judged is None:
        return Scored(
            none, np.full(count, np.nan), none > 0, none, (), blank, blank, announced, changed
        )
    version = versions[judged.model_id]
    return Scored(
        judged.mode,
        judged.index,
        judged.alarm,
        judged.top_tag,
        version.tags,
        _spread(judged.statistics, version.statistics, statistics),
        _spread(judged.limits, version.statistics, statistics),
        announced,
        changed,
    )


def _spread(values: Floats, names: Sequence[str], columns: Sequence[str]) -> Floats:
    place = {name: j for j, name in enumerate(columns)}
    wide = np.full((len(values), len(columns)), np.nan, values.dtype)
    wide[:, [place[name] for name in names]] = values
    return wide
