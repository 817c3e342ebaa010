"""How well a model does on files whose faults are known."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, median
from typing import Any

import numpy as np

from offnorm.agent.errors import InputError
from offnorm.agent.pipeline.blame import blame
from offnorm.agent.tables.catches import Catches
from offnorm.agent.tables.feed import Reading
from offnorm.agent.tables.scoring import open_feed, score_feed
from offnorm.agent.tables.table import in_file
from offnorm.agent.tables.truth import Truth
from offnorm.agent.times import DAY, SECOND
from offnorm.models.model import Model
from offnorm.models.rows import Flags
from offnorm.models.scores import Reason


@dataclass(frozen=True)
class Tally:
    """One file's counts.

    A faulty row that was not scored is missed. A normal one is left out of `normal_rows`.
    false_alarms: alarms raised on a normal row. normal_batches: those with no faulty row.
    delays:       for each fault, rows from its start to its first row in alarm, or None.
    top_tag:      the tag most often blamed on detected rows.
    span:         the file's first and last time.
    """

    file: str
    faulty_rows: int
    detected_rows: int
    normal_rows: int
    false_rows: int
    unscored_rows: int
    false_alarms: int
    normal_batches: int
    alarmed_batches: Sequence[str]
    delays: Sequence[int | None]
    top_tag: str | None
    span: tuple[int, int] | None


def evaluate_file(
    model: Model,
    path: Path,
    truth: Truth,
    reading: Reading,
    resample: bool = False,
    catches: Catches | None = None,
) -> Tally:
    feed = open_feed(model, path, reading, resample, [truth.column] if truth.column else [])
    if feed.on_grid and (truth.fault_row or truth.skip_rows):
        raise InputError(
            f"{path}: sampled at the model's period, its rows have other numbers; give times, "
            "with --fault and --since"
        )
    kept = []
    for rows, scores, block in score_feed(model, feed, explain=catches is not None):
        if catches is not None and rows.times is not None:
            named = {
                int(rows.times[row]): [
                    e.tag for e in blame(model.tags, {}, rows.values, scores, row)
                ]
                for row in np.flatnonzero(scores.announced).tolist()
            }
            catches.add(rows.times, ~np.isnan(scores.index), scores.alarm, named)
        batches = rows.controls.get("batch", np.full(len(rows), None))
        labels = block.labels[feed.extra[0]] if feed.extra else batches
        copies = np.ones(len(rows), int) if block.copies is None else block.copies
        judged = (scores.index, scores.alarm, scores.announced, scores.reason, scores.top_tag)
        kept.append((*judged, batches, labels, copies))
    joined = map(np.concatenate, zip(*kept, strict=True))
    index, alarm, announced, reason, top_tag, batches, labels, copies = joined
    starts = np.r_[True, batches[1:] != batches[:-1]]
    with in_file(path):
        faulty, counted = truth.mark(feed.times, starts, copies, labels if feed.extra else None)
        if feed.extra and (blank := (labels == "").sum()):
            feed.table.note(f"rows not counted, as their label is empty: {blank:,}")
        counted &= ~np.isin(reason, [Reason.IDLE, Reason.NOT_RUNNING, Reason.UNWATCHED_STEP])
        if not counted.any():
            raise InputError("none of its rows is counted; see --since, --until and --skip-rows")
    faulty &= counted
    normal = counted & ~faulty & ~np.isnan(index)
    above = index > 1
    raised = normal & announced
    batch = np.cumsum(starts) - 1
    clean = np.setdiff1d(batch[normal], batch[faulty]) if model.batch else batch[:0]
    blamed = Counter(top_tag[faulty & above & (top_tag >= 0)].tolist())
    return Tally(
        str(path),
        int(faulty.sum()),
        int((faulty & above).sum()),
        int(normal.sum()),
        int((normal & above).sum()),
        int((counted & np.isnan(index)).sum()),
        int(raised.sum()),
        len(clean),
        batches[starts][np.intersect1d(clean, batch[raised])].tolist(),
        _delays(faulty, alarm, starts),
        model.tags[blamed.most_common(1)[0][0]] if blamed else None,
        None if feed.times is None else (int(feed.times.min()), int(feed.times.max())),
    )


def _onsets(flags: Flags, starts: Flags) -> Flags:
    onsets: Flags = flags & (starts | ~np.roll(flags, 1))
    return onsets


def _delays(faulty: Flags, alarm: Flags, starts: Flags) -> list[int | None]:
    onsets = np.flatnonzero(_onsets(faulty, starts))
    caught = np.split(faulty & alarm, onsets)[1:]
    return [int(rows.argmax()) if rows.any() else None for rows in caught]


def figures(tallies: Sequence[Tally], period: int | None) -> dict[str, Any]:
    """Each file weighs the same in the detection rate; all other figures pool the rows.

    A figure is None where there is nothing to take it from.
    """

    def total(name: str) -> int:
        return sum(getattr(tally, name) for tally in tallies)

    rates = [tally.detected_rows / tally.faulty_rows for tally in tallies if tally.faulty_rows]
    delays = [delay for tally in tallies for delay in tally.delays]
    caught = [delay for delay in delays if delay is not None]
    faulty, detected = total("faulty_rows"), total("detected_rows")
    normal, false = total("normal_rows"), total("false_rows")
    days = normal * period / DAY if period else None
    return {
        "detection_rate": fmean(rates) if rates else None,
        "false_rate": false / normal if normal else None,
        "f1": 2 * detected / (faulty + detected + false) if faulty else None,
        "false_alarms": total("false_alarms"),
        "false_alarms_per_day": total("false_alarms") / days if days else None,
        "normal_days": days,
        "faults": len(delays),
        "faults_alarmed": len(caught),
        "delay_rows": median(caught) if caught else None,
        "delay_seconds": median(caught) * period / SECOND if caught and period else None,
        "faulty_rows": faulty,
        "normal_rows": normal,
        "unscored_rows": total("unscored_rows"),
        "normal_batches": total("normal_batches"),
        "normal_batches_alarmed": [batch for tally in tallies for batch in tally.alarmed_batches],
    }
