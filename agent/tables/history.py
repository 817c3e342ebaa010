"""Files as the history that a model learns from."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from offnorm.agent.errors import InputError
from offnorm.agent.pipeline.scorer import with_tags
from offnorm.agent.tables.columns import MARK_COLUMN
from offnorm.agent.tables.feed import Feed, Reading
from offnorm.agent.tables.limits import check_held
from offnorm.agent.tables.marks import read_marks
from offnorm.agent.tables.names import listed
from offnorm.agent.tables.roles import choose_controls, choose_tags, measured_tags
from offnorm.agent.tables.table import in_file
from offnorm.agent.tables.times import grid
from offnorm.agent.tables.times.column import Note
from offnorm.agent.tables.times.spans import Span
from offnorm.agent.times import format_duration
from offnorm.models.gaussian import spans
from offnorm.models.rows import IDLE, UNKNOWN, Control, Flags, Ints, Labels, Rows

_TOO_MUCH = "training; narrow it with --since and --until, --period or --ignore"


@dataclass(frozen=True)
class Choice:
    """Which columns and rows to learn from. With no period, it is the files' own."""

    ignore: Sequence[str] = ()
    period: int | None = None
    span: Span = field(default_factory=Span)
    excluded: Sequence[Span] = ()
    excluded_batches: Sequence[str] = ()


@dataclass(frozen=True)
class History:
    """parts: one for each of `paths`.
    accepted: the stretches or batches in them that a person marked normal.
    columns:  the control columns, as the files name them.
    """

    paths: Sequence[Path]
    parts: Sequence[Rows]
    accepted: Sequence[Rows]
    period: int | None
    columns: Mapping[Control, str]


def open_history(
    paths: Sequence[Path], reading: Reading, choice: Choice
) -> Iterator[tuple[Feed, int | None]]:
    """Each file with the tags and control columns of the first, and the period so far."""
    first = reading.open(paths[0], choice.period, {})
    with in_file(first.path):
        controls = choose_controls(first, reading, choice.ignore)
        tags = (
            list(reading.unit.tags) if reading.unit else choose_tags(first, controls, choice.ignore)
        )
    period, named = choice.period, set[Path]()
    for at, path in enumerate(paths):
        if path.resolve() in named:
            raise InputError(f"{path}: named twice; limits must come from rows not yet seen")
        named.add(path.resolve())
        table = reading.open(path, period, controls) if at else first
        exported = {role: name for role, name in (table.exported or {}).items() if role in controls}
        feed = Feed(table, reading, tags, {**controls, **exported})
        with in_file(path):
            if at and (feed.times is None) != (first.times is None):
                raise InputError(f"only one of it and {first.path} has times; both must, or none")
            period = _period(feed, period, choice, first.path)
        yield feed, period


def read_history(paths: Sequence[Path], reading: Reading, choice: Choice) -> History:
    parts, stretches = dict[Path, Rows](), dict[Path, tuple[float, float]]()
    normal, controls = dict[Path, list[Span]](), dict[Control, str]()
    held, met, period = 0, set[str](), None
    for feed, period in open_history(paths, reading, choice):
        table, path, controls = feed.table, feed.table.path, controls or feed.controls
        marks = [] if MARK_COLUMN in choice.ignore else read_marks(table)
        normal[path] = [mark.span for mark in marks if mark.kind == "normal"]
        if bad := [mark.span for mark in marks if mark.kind != "normal"]:
            whole = ", with the batches that they touch" * ("batch" in feed.controls)
            table.note(f"left out periods marked bad or as a fault{whole}: {len(bad):,}")
        with in_file(path):
            rows = _take(feed, replace(choice, excluded=[*choice.excluded, *bad]), held, met)
            start, end = _stretch(rows, period)
            for earlier in [p for p, (a, b) in stretches.items() if a <= end and start <= b]:
                rows = _without_repeats(rows, parts[earlier], earlier, table.note)
                _refuse_a_split_batch(rows, parts[earlier], earlier, period)
        held += rows.values.size
        if len(rows):
            parts[path], stretches[path] = rows, (start, end)
        numeric = np.flatnonzero(~np.isnan(rows.values).all(axis=0))
        table.note_words([feed.columns[at] for at in numeric])
    if unmet := [batch for batch in choice.excluded_batches if batch not in met]:
        raise InputError(f"--exclude-batch: no file has batch {listed(unmet)}")
    if not parts:
        raise InputError("no row lies in the chosen time; see --since, --until and --exclude")
    pa.default_memory_pool().release_unused()  # training needs the room
    if not reading.unit:
        path, rows = next(iter(parts.items()))
        tags = measured_tags(rows.tags, parts.values(), reading, path)
        parts = {path: with_tags(rows, tags) for path, rows in parts.items()}
    accepted = []
    for path, rows in parts.items():
        if (vouched := _vouched(rows, normal[path])).any():
            parts[path] = rows[~vouched]
            accepted += [rows[start:stop] for start, stop in spans(vouched)]
    return History(list(parts), list(parts.values()), accepted, period, controls)


def _vouched(rows: Rows, normal: Sequence[Span]) -> Flags:
    """A batch is learned whole, so a mark within one speaks for all of it."""
    vouched = np.zeros(len(rows), dtype=bool)
    for span in normal:
        vouched |= span.holds(rows.times, len(rows))
    if vouched.any() and (batches := rows.controls.get("batch")) is not None:
        vouched = ~_whole_batches(batches, ~vouched) & (batches != IDLE)
    return vouched


def _period(feed: Feed, period: int | None, choice: Choice, first: Path) -> int | None:
    if choice.period is not None or feed.times is None:
        feed.sample_at(period, resample=True)
        return period
    own = grid.own_period(feed.times)
    if own and feed.table.staggered:
        if 2 * own * len(feed.times) < np.ptp(feed.times):
            raise InputError(
                "its tags are read in turn, with pauses; choose the period to sample it at, "
                "such as --period 1m"
            )
        feed.sample_at(own, resample=True)
    if period and own and abs(own - period) > period / 50:
        raise InputError(
            f"its rows are {format_duration(own)} apart and those of {first} "
            f"{format_duration(period)}; pass --period {format_duration(max(own, period))}"
        )
    return period or own


def _take(feed: Feed, choice: Choice, held: int, met: set[str]) -> Rows:
    """The chosen rows. `held` values are in memory already; `met` gathers the batch ids."""

    def chosen(times: Ints | None, count: int) -> Flags:
        inside = choice.span.holds(times, count)
        for span in choice.excluded:
            inside &= ~span.holds(times, count)
        return inside

    if feed.times is not None:
        count = int(chosen(feed.times, len(feed.times)).sum())
        check_held(held + count * len(feed.columns), _TOO_MUCH)
    blocks, masks, labels = [], [], []
    for rows, _ in feed:
        masks.append(chosen(rows.times, len(rows)))
        blocks.append(rows[masks[-1]])
        check_held(held := held + blocks[-1].values.size, _TOO_MUCH)
        labels.append(rows.controls.get("batch", np.empty(0, dtype=object)))
    rows = Rows.join(blocks)
    if "batch" not in rows.controls:
        return rows
    batches, inside = np.concatenate(labels), np.concatenate(masks)
    met.update(batches)
    whole = _whole_batches(batches, inside) & ~np.isin(batches, choice.excluded_batches)
    return rows[whole[inside]]


def _whole_batches(batches: Labels, inside: Flags) -> Flags:
    """A batch that has lost its start would be aligned wrongly, so a cut takes all of it."""
    starts = np.flatnonzero(np.r_[True, batches[1:] != batches[:-1]])
    if len(starts) > len(batches) / 2:
        raise InputError(
            "the batch id changes on most rows; keep each batch's rows together, "
            "and check --batch-column"
        )
    return np.repeat(np.logical_and.reduceat(inside, starts), np.diff(starts, append=len(batches)))


def _stretch(rows: Rows, period: int | None) -> tuple[float, float]:
    """Its first time, and when the row after its last is overdue. With no times, any time."""
    if rows.times is None or not len(rows):
        return -np.inf, np.inf
    return int(rows.times.min()), int(rows.times.max()) + 2 * (period or 0)


def _without_repeats(rows: Rows, seen: Rows, earlier: Path, note: Note) -> Rows:
    """Exports often overlap, and a limit must come from rows that the fit did not see."""
    if rows.times is None or seen.times is None:
        copy = np.array_equal(rows.values, seen.values, equal_nan=True)
        repeated = np.full(len(rows), copy)
    else:
        _, here, there = np.intersect1d(rows.times, seen.times, return_indices=True)
        same = np.isclose(rows.values[here], seen.values[there], rtol=0, atol=0, equal_nan=True)
        repeated = np.zeros(len(rows), dtype=bool)
        repeated[here] = same.all(axis=1)
    if repeated.any() and "batch" in rows.controls:
        repeated = _whole_batches(rows.controls["batch"], repeated)
    if not repeated.any():
        return rows
    note(f"passed over rows that {earlier} has too: {repeated.sum():,}")
    return rows[~repeated]


def _refuse_a_split_batch(rows: Rows, seen: Rows, earlier: Path, period: int | None) -> None:
    """Each file starts afresh, so the batch's second part would be learned as a start."""
    if "batch" not in rows.controls or not len(rows):
        return
    for first, second in ((seen, rows), (rows, seen)):
        if first.times is None or second.times is None or period is None:
            return
        batch = first.controls["batch"][-1]
        if batch in (IDLE, UNKNOWN) or batch != second.controls["batch"][0]:
            continue
        times = first.times[first.controls["batch"] == batch]
        together = first.values[first.times == second.times[0]]
        if len(together) and not np.array_equal(together[-1], second.values[0], equal_nan=True):
            continue  # another vessel or another run, which numbers its batches alike
        if times[0] < second.times[0] < times[-1] + 2 * period:
            raise InputError(
                f"it and {earlier} each have a part of batch {batch!r}; join the files, or pass "
                f"--exclude-batch {batch!r}"
            )
