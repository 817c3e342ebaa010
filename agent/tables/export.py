"""A unit's stored blocks as one CSV file, however its tags and models have changed."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import BinaryIO

import numpy as np

from offnorm.agent.pipeline.records import Block, Layout, Version
from offnorm.agent.tables.writer import Scored, ScoreWriter
from offnorm.models.rows import IDLE, UNKNOWN, Floats, Rows


def export_blocks(
    out: BinaryIO,
    layouts: Sequence[Layout],
    versions: Mapping[int, Version],
    blocks: Iterable[Block],
) -> None:
    """The columns are those of all the layouts and versions, the newest first."""
    tags = list(dict.fromkeys(tag for layout in layouts[::-1] for tag in layout.tags))
    newest_first = sorted(versions.values(), key=lambda version: -version.id)
    statistics = list(dict.fromkeys(name for each in newest_first for name in each.statistics))
    controls = {role for layout in layouts for role, _ in layout.controls}
    writer = ScoreWriter(out, statistics, tags=tags, controls=controls)
    for block in blocks:
        rows = block.usable
        values = _spread(rows.values, rows.tags, tags)
        writer.write(
            Rows(tuple(tags), values, rows.times, rows.controls),
            _scored(block, versions, statistics),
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


def _scored(block: Block, versions: Mapping[int, Version], statistics: Sequence[str]) -> Scored:
    count, judged = len(block.rows), block.judgement
    none, blank = np.full(count, -1), np.full((count, len(statistics)), np.nan)
    if judged is None:
        return Scored(
            none, np.full(count, np.nan), np.zeros(count, np.bool_), none, (), blank, blank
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
    )


def _spread(values: Floats, names: Sequence[str], columns: Sequence[str]) -> Floats:
    place = {name: j for j, name in enumerate(columns)}
    wide = np.full((len(values), len(columns)), np.nan, values.dtype)
    wide[:, [place[name] for name in names]] = values
    return wide
