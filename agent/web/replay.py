"""Contributions and bands are not stored: stored rows are scored again, by the model that did."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from offnorm.agent.pipeline.blame import contributions, number
from offnorm.agent.pipeline.outlook import UNSCORED
from offnorm.agent.pipeline.records import Blame, Block, Segment, Settled
from offnorm.agent.pipeline.samples import Quality
from offnorm.agent.pipeline.scorer import for_model
from offnorm.agent.pipeline.status import Statistic
from offnorm.agent.store import queries
from offnorm.agent.store.blocks import read_blocks, read_warm_up
from offnorm.agent.store.cells import Cells, gather, take
from offnorm.agent.store.database import Database
from offnorm.agent.store.trends import Window
from offnorm.agent.times import LATEST, to_datetime
from offnorm.agent.web.views import LARGEST_RATIO, Moment, band_peaks
from offnorm.models.errors import ModelError
from offnorm.models.file import loads
from offnorm.models.model import Model
from offnorm.models.rows import IDLE, UNKNOWN, Rows
from offnorm.models.scores import Reason, Scores
from offnorm.models.scoring.state import State
from offnorm.models.settings import NEVER

_MOST_SAMPLES = 16_000
_MOST_VALUES = 600_000
_MOST_MODELS = 20
# Small, so that no one call holds the interpreter for long.
_PIECE_VALUES = 20_000


def _pieces(rows: Rows) -> Iterator[slice]:
    size = _PIECE_VALUES // len(rows.tags) + 1
    return (slice(start, start + size) for start in range(0, len(rows), size))


def _less_offsets(rows: Rows, changes: Sequence[Settled]) -> Rows:
    """As the monitors saw them, once these alarms had settled."""
    assert rows.times is not None
    values = rows.values.copy() if changes else rows.values
    for each in changes:
        if each.tag in rows.tags:
            values[rows.times >= each.start, rows.tags.index(each.tag)] -= each.offset
    return replace(rows, values=values)


class Replay:
    """For one thread at a time."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._model = lru_cache(maxsize=2)(self._load)

    def _load(self, model_id: int) -> Model | None:
        with self._database.read() as connection:
            content = queries.model_file(connection, model_id)
        try:
            # Which alarms settled is known, and is not to be judged again from a few rows.
            return None if content is None else loads(content).with_alarm(settle_after=NEVER)
        except ModelError:  # A damaged file must not hide the values too.
            return None

    def _warmed(
        self, model: Model, segment: Segment, before: int, changes: Sequence[Settled]
    ) -> State:
        with self._database.read() as connection:
            blocks = read_warm_up(connection, segment, model.memory, before - 1)
        state = model.start()
        for block in blocks:
            rows = _less_offsets(for_model(block.usable, model), changes)
            for piece in _pieces(rows):
                _, state = model.score(rows[piece], state)
        return state

    def _scored(
        self, segment: Segment, start: int, last: int, changes: Sequence[Settled] = ()
    ) -> Iterator[tuple[Rows, Scores]]:
        """The rows that had a model at the time, if it has not been pruned."""
        warm_for, state = None, None
        for block in read_blocks(self._database, segment, start, last):
            judged = block.judgement
            if judged is None or (model := self._model(judged.model_id)) is None:
                warm_for = None
                continue
            if state is None or warm_for != judged.model_id:
                state = self._warmed(model, segment, int(block.times[0]), changes)
                warm_for = judged.model_id
            rows = for_model(block.usable, model)
            for piece in _pieces(rows):
                scores, state = model.score(
                    _less_offsets(rows[piece], changes), state, explain=True
                )
                assert scores.explanation is not None
                scores.explanation.expected[np.isnan(judged.index[piece])] = np.nan
                yield rows[piece], scores

    def band(self, window: Window, tags: Sequence[str], cells: Cells, width: int) -> Cells | None:
        """The band behind these cells. None if that takes scoring too many samples again."""
        count, values = window.size
        if count > _MOST_SAMPLES or values > _MOST_VALUES:
            return self._steady_band(tags, cells)

        def pieces() -> Iterator[Cells]:
            for segment in window.segments:
                for rows, scores in self._scored(segment, window.start, window.end - 1):
                    told = scores.explanation
                    assert told is not None
                    assert rows.times is not None
                    wanted = (take(each, rows.tags, tags) for each in (told.expected, told.spread))
                    yield Cells.of_samples(rows.times, segment.layout.period, band_peaks(*wanted))

        return gather(pieces(), width, 2 * len(tags))

    def _steady_band(self, tags: Sequence[str], cells: Cells) -> Cells | None:
        """From each cell's mode, where that alone says what is expected."""
        peaks = np.full((len(cells), 2 * len(tags)), np.nan)
        model_ids = np.unique(cells.model[cells.model >= 0]).tolist()
        for model_id in model_ids[-_MOST_MODELS:]:
            if (model := self._model(model_id)) is None:
                continue
            if (by_mode := model.expected_by_mode()) is None:
                return None
            for mode_id, told in by_mode.items():
                band = band_peaks(*(take(np.atleast_2d(each), model.tags, tags) for each in told))
                peaks[(cells.model == model_id) & (cells.mode == mode_id)] = band
        return replace(cells, peaks=peaks)

    def moment(
        self,
        window: Window,
        time: int,
        units: Mapping[str, str],
        statistics: Mapping[int, Sequence[str]],
        settled: Sequence[Settled],
    ) -> Moment | None:
        """The sample at `time`. `statistics` has the names of each model's."""
        changes = [each for each in settled if each.taken_off <= time < (each.end or LATEST)]
        # After the clock has stepped back, two segments may have it.
        for segment in reversed(window.segments):
            for block in read_blocks(self._database, segment, time, time):
                moment = _as_stored(block, units, statistics)
                if moment.index is not None:
                    moment.note = "the model that scored it is no longer kept"
                    for rows, scores in self._scored(segment, time, time, changes):
                        _restore_hold(scores, block, moment)
                        moment.tags = contributions(rows.tags, units, rows.values, scores, 0)
                        moment.note = ""
                return moment
        return None


def _restore_hold(scores: Scores, block: Block, moment: Moment) -> None:
    """A hold may date from long before the rows that were scored again."""
    assert block.judgement is not None
    held, tag = moment.statistics.get("contrasts.held"), int(block.judgement.top_tag[0])
    if held and held.value and tag >= 0 and scores.statistics[0, -1] <= 1:
        scores.hold(0, tag, held.value)


def _as_stored(
    block: Block, units: Mapping[str, str], statistics: Mapping[int, Sequence[str]]
) -> Moment:
    tags, values = block.layout.tags, block.usable.values[0]
    batch = block.rows.controls["batch"][0] if "batch" in block.rows.controls else IDLE
    moment = Moment(
        time=to_datetime(block.times[0]),
        batch=None if batch in (IDLE, UNKNOWN) else batch,
        note="there was no model",
        tags=[
            Blame(tag, 0.0, number(value), None, None, units.get(tag, ""))
            for tag, value in zip(tags, values, strict=True)
        ],
        missing={
            tags[j]: Quality(block.quality[0, j]).name.lower().replace("_", " ")
            for j in np.flatnonzero(block.quality[0])
        },
    )
    if (judged := block.judgement) is not None:
        moment.model = judged.model_id
        if reason := Reason(judged.reason[0]):
            moment.note = UNSCORED[reason][1]
        else:
            moment.index, moment.mode = (
                number(min(judged.index[0], LARGEST_RATIO)),
                int(judged.mode[0]),
            )
            names = statistics.get(judged.model_id, ())
            moment.statistics = {
                name: Statistic(value=number(value), limit=number(limit))
                for name, value, limit in zip(
                    names, judged.statistics[0], judged.limits[0], strict=False
                )
            }
    return moment
