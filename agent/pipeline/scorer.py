"""One model at work on one unit: scores each block and drives the alarm."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from offnorm.agent.pipeline.annunciator import Annunciator
from offnorm.agent.pipeline.blame import blame, contributions
from offnorm.agent.pipeline.changes import listing
from offnorm.agent.pipeline.records import Blame, Judgement, Version
from offnorm.agent.pipeline.stillness import Stillness
from offnorm.models.model import Model
from offnorm.models.rows import Flags, Floats, Rows
from offnorm.models.scores import Reason, Scores
from offnorm.models.scoring import following as carrying
from offnorm.models.scoring.following import Following
from offnorm.models.scoring.state import State

_LARGEST_INDEX = 1e12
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


def _not_a_fault(following: Following) -> Following:
    if (standing := following.condition.standing) is None:
        return following
    condition = following.condition._replace(standing=standing._replace(is_fault=False))
    return replace(following, condition=condition)


class Scorer:
    def __init__(
        self, version: Version, model: Model, annunciator: Annunciator, period: int
    ) -> None:
        self.version = version
        self.model = model.for_scoring().at_period(period)
        self.state = model.start()
        self.stillness = Stillness(model)
        self._annunciator = annunciator
        self._period = period

    @property
    def following(self) -> Following:
        return Following.of(self.model, self.state)

    @property
    def unwatched(self) -> tuple[str, ...]:
        """In the present mode, or in all of them if there is none yet."""
        return self._unwatched[self.state.mode if self.state.mode in self._unwatched else -1]

    @cached_property
    def _unwatched(self) -> dict[int, tuple[str, ...]]:
        model = self.model
        watched = {mode.id: mode.watched for mode in model.modes} | {-1: model.watched}
        others = np.flatnonzero(~np.isin(model.tags, model.settings.context))
        return {
            number: tuple(model.tags[j] for j in np.setdiff1d(others, places).tolist())
            for number, places in watched.items()
        }

    def codes_in(self, rows: Rows) -> Flags | None:
        """(n, the rows' tags): the values that mean "missing", if there are any."""
        found = self.model.kinds.is_code(for_model(rows, self.model).values)
        if not np.count_nonzero(found):
            return None
        return np.asarray(
            with_tags(Rows(self.model.tags, found.astype(float)), rows.tags).values == 1
        )

    def warm(
        self,
        rows: Rows,
        without: Collection[str],
        following: Following | None,
        *,
        takes_over: bool = False,
        vouched: bool = False,
    ) -> None:
        """Run over past rows, recording nothing. A standing alarm goes on standing.

        takes_over: `following` is another model's, and `vouched` this one has a person's word.
        """
        model, alarm = self.model, self._annunciator.alarm if self._annunciator.standing else None
        rows = for_model(rows, model, without)
        scores, state = model.score(rows, model.start())
        self.stillness = Stillness(model)
        # In two parts, or a stretch that ended long ago would be reported now.
        for part in np.split(_scored(rows, scores), [-1]):
            self.stillness.follow(part)
        # A batch has been scored again from its start, and follows nothing from before.
        if following is not None and not model.batch:
            following = following.under(model, without)
            if alarm is not None and alarm.verdict == "normal":  # the later word holds
                following = _not_a_fault(following)
            if takes_over:
                state = carrying.handed_over(model, rows, following, vouched)
            else:
                state = carrying.resume(model, rows, following)
        if alarm is not None:
            if not state.alarm_open:
                blamed = [tag for tag in alarm.top_tags if tag not in without]
                state = carrying.with_open_alarm(model, state, blamed)
            state = carrying.as_fault(state) if alarm.verdict == "fault" else state
        self.state = state

    def score(self, rows: Rows, units: Callable[[], Mapping[str, str]]) -> Judgement | None:
        """`units` gives the engineering units of the tags.

        None if the list of changes moves within several rows. Then nothing has been done, and
        they are to be scored in parts, so that each move is recorded as it was at its own row.
        """
        rows = for_model(rows, self.model)
        standing = self._annunciator.standing
        scores, after = self.model.score(rows, self.state)
        if len(rows) > 1 and self._changes_move(scores, after):
            return None
        if standing or np.count_nonzero(scores.alarm):
            if not standing or np.count_nonzero(scores.announced) or not scores.alarm.all():
                scores, _ = self.model.score(rows, self.state, explain=True)
            self._drive_alarm(rows, scores, units)
        else:
            self._annunciator.set_stopped(scores.reason.item(-1) == Reason.NOT_RUNNING.value)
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
            scores.changed,
        )

    def _changes_move(self, scores: Scores, after: State) -> bool:
        tags, before = self.model.tags, self.state.changes
        if listing(before, tags) != listing(after.changes, tags):
            return True
        if not np.count_nonzero(scores.changed):
            return False
        # One may have come and gone. An alarm that settles ends with its index still above 1.
        stood = np.append(self.state.alarm_open, scores.alarm[:-1])
        return bool(not scores.changed.all() or (stood & ~scores.alarm & (scores.index > 1)).any())

    def readings(self, rows: Rows, units: Mapping[str, str]) -> dict[str, Blame]:
        """Each tag's value in the last of these rows, beside what the model learned of it."""
        rows = for_model(rows, self.model)
        scores, _ = self.model.score(rows, State(warming=True), explain=True)
        found = contributions(self.model.tags, units, rows.values, scores, -1) if len(rows) else []
        return {each.tag: each for each in found}

    def _drive_alarm(
        self, rows: Rows, scores: Scores, units: Callable[[], Mapping[str, str]]
    ) -> None:
        assert rows.times is not None
        annunciator, tags = self._annunciator, self.model.tags
        indexes = np.minimum(scores.index, _LARGEST_INDEX).tolist()
        batches = rows.controls.get("batch")
        for row, (time, index) in enumerate(zip(rows.times.tolist(), indexes, strict=True)):
            reason = Reason(scores.reason[row])
            batch = None if batches is None or reason is Reason.CONTROL_UNKNOWN else batches[row]
            if (alarm := annunciator.alarm) is not None and annunciator.standing:
                if batch not in (None, alarm.batch):
                    annunciator.clear(time, _ENDINGS[Reason.IDLE])
                elif not scores.alarm[row]:
                    settled = "steady, so it is a change now" if index > 1 else "back to normal"
                    annunciator.clear(time, _ENDINGS.get(reason, settled))
            annunciator.set_stopped(reason is Reason.NOT_RUNNING)
            if not scores.alarm[row] or reason is not Reason.SCORED:
                continue
            if not annunciator.standing:
                annunciator.raise_(
                    time,
                    onset=time - int(scores.onset[row]) * self._period,
                    peak=index,
                    blame=blame(tags, units(), rows.values, scores, row),
                    model_id=self.version.id,
                    batch=batch,
                )
            elif scores.announced[row]:
                annunciator.worsen(time, blame(tags, units(), rows.values, scores, row))
            annunciator.reach(index)
