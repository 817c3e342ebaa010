"""One model at work on one unit: scores each block and drives the alarm."""

from collections.abc import Callable, Collection, Mapping

import numpy as np

from offnorm.agent.pipeline.alarm_states import AlarmState
from offnorm.agent.pipeline.annunciator import Annunciator
from offnorm.agent.pipeline.blame import blame
from offnorm.agent.pipeline.records import Judgement, Version
from offnorm.agent.pipeline.stillness import Stillness
from offnorm.agent.pipeline.worsening import Known, deviations
from offnorm.models.model import Model
from offnorm.models.rows import Floats, Rows
from offnorm.models.scores import Reason, Scores

_LARGEST_INDEX = 1e12
_WATCHING = (AlarmState.ACKNOWLEDGED, AlarmState.SHELVED)
_ENDINGS = {Reason.IDLE: "the batch ended", Reason.NOT_RUNNING: "the unit stopped"}


def with_tags(rows: Rows, tags: tuple[str, ...], without: Collection[str] = ()) -> Rows:
    """These tags in this order. One that the rows lack, or are to go `without`, is missing."""
    if rows.tags == tags and not without:
        return rows
    place = {tag: j for j, tag in enumerate(rows.tags) if tag not in without}
    padded = np.hstack((rows.values, np.full((len(rows), 1), np.nan)))
    return Rows(
        tags, padded.take([place.get(tag, -1) for tag in tags], axis=1), rows.times, rows.controls
    )


def for_model(rows: Rows, model: Model, without: Collection[str] = ()) -> Rows:
    return with_tags(rows, model.tags, without)


def _scored(rows: Rows, scores: Scores) -> Floats:
    return rows.values.compress(scores.reason == Reason.SCORED.value, axis=0)


class Scorer:
    def __init__(
        self, version: Version, model: Model, annunciator: Annunciator, period: int
    ) -> None:
        self.version = version
        self.model = model
        self.state = model.start()
        self._annunciator = annunciator
        self._known = self._nothing_known()
        self._period = period
        self.stillness = Stillness(model)

    def _nothing_known(self) -> Known:
        return Known(len(self.model.tags), self.model.settings.on_delay)

    def warm(self, rows: Rows | None, without: Collection[str]) -> None:
        """Run over past rows, recording nothing. A standing alarm goes on standing."""
        annunciator, model = self._annunciator, self.model
        self.state, self._known = model.start(), self._nothing_known()
        alarm = annunciator.alarm if annunciator.standing else None
        if rows is not None:
            rows = for_model(rows, model, without)
            scores, self.state = model.score(rows, self.state, explain=alarm is not None)
            self.stillness = Stillness(model)
            # In two parts, or a stretch that ended long ago would be reported now.
            for part in np.split(_scored(rows, scores), [-1]):
                self.stillness.follow(part)
            if alarm is not None and rows.times is not None:
                away = deviations(rows.values, scores)
                for row in np.flatnonzero(rows.times >= alarm.onset):
                    self._known.absorb(scores.index[row], int(scores.top_tag[row]), away[row])
        if alarm is not None and not self.state.alarm_open:
            blamed = [tag for tag in alarm.top_tags if tag not in without]
            self.state = model.with_open_alarm(self.state, blamed)

    def score(self, rows: Rows, units: Callable[[], Mapping[str, str]]) -> Judgement:
        """`units` gives the engineering units of the tags."""
        rows = for_model(rows, self.model)
        standing = self._annunciator.standing
        scores, after = self.model.score(rows, self.state, explain=standing)
        if standing or np.count_nonzero(scores.alarm):
            if scores.explanation is None:
                scores, _ = self.model.score(rows, self.state, explain=True)
            self._drive_alarm(rows, scores, units)
        elif "running" in rows.controls:
            self._annunciator.set_stopped(rows.controls["running"][-1] == "0")
        self.state = after
        self.stillness.follow(_scored(rows, scores))
        return Judgement(
            self.version.id,
            scores.index,
            scores.alarm,
            scores.reason,
            scores.mode,
            scores.top_tag,
            scores.statistics,
            scores.limits,
        )

    def _drive_alarm(
        self, rows: Rows, scores: Scores, units: Callable[[], Mapping[str, str]]
    ) -> None:
        assert rows.times is not None
        annunciator, tags = self._annunciator, self.model.tags
        away = deviations(rows.values, scores)
        indexes = np.minimum(scores.index, _LARGEST_INDEX).tolist()
        batches = rows.controls.get("batch")
        for row, (time, index) in enumerate(zip(rows.times.tolist(), indexes, strict=True)):
            reason, top = Reason(scores.reason[row]), int(scores.top_tag[row])
            batch = None if batches is None or reason is Reason.CONTROL_UNKNOWN else batches[row]
            if (alarm := annunciator.alarm) is not None and annunciator.standing:
                if batch not in (None, alarm.batch):
                    annunciator.clear(time, _ENDINGS[Reason.IDLE])
                elif not scores.alarm[row]:
                    annunciator.clear(time, _ENDINGS.get(reason, "back to normal"))
            annunciator.set_stopped(reason is Reason.NOT_RUNNING)
            if not scores.alarm[row] or reason is not Reason.SCORED:
                continue
            if not annunciator.standing:
                if annunciator.state is not AlarmState.SHELVED:
                    self._known = self._nothing_known()
                annunciator.raise_(
                    time,
                    onset=time - int(scores.onset[row]) * self._period,
                    peak=index,
                    blame=blame(tags, units(), rows.values, scores, row),
                    model_id=self.version.id,
                    batch=batch,
                )
            annunciator.reach(index)
            if annunciator.state not in _WATCHING:
                self._known.absorb(index, top, away[row])
            elif self._known.worsens(index, top, away[row]):
                first = self._known.newcomers(away[row]).tolist()[:2]
                annunciator.worsen(time, blame(tags, units(), rows.values, scores, row, first))
                self._known.absorb(index, top, away[row])
