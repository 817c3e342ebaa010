"""The model in force on a unit, and what goes on from one model to the next."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from offnorm.agent.errors import InputError, near_miss
from offnorm.agent.pipeline.annunciator import Annunciator
from offnorm.agent.pipeline.changes import ChangeList, listing, views_of
from offnorm.agent.pipeline.checkpoint import EVERY_ROWS, Checkpoint, memo_key
from offnorm.agent.pipeline.recent import Recent
from offnorm.agent.pipeline.records import Blame, Block, Emit, Layout, Memo, Version
from offnorm.agent.pipeline.scorer import Scorer
from offnorm.agent.pipeline.status import ChangeView
from offnorm.agent.times import from_datetime
from offnorm.models.model import Model
from offnorm.models.rows import Rows
from offnorm.models.scoring.changes import Changes
from offnorm.models.scoring.following import as_fault, change_as_fault


@dataclass(frozen=True)
class Handover:
    """What a version brings with it, beside its model.

    vouched:  it has a person's word, so it alone says what is normal.
    accepted: the tags whose changes are its baseline. If there are any, that word covers no other.
    as_read_now: brings older samples into line with its baselines.
    """

    vouched: bool = False
    accepted: Collection[str] = ()
    as_read_now: Callable[[Rows], Rows] = lambda rows: rows


class Watch:
    """`units` gives the engineering units of the tags."""

    def __init__(
        self,
        layout: Layout,
        annunciator: Annunciator,
        recent: Recent,
        emit: Emit,
        units: Callable[[], Mapping[str, str]],
    ) -> None:
        self.scorer: Scorer | None = None
        self.list = ChangeList(layout.unit, layout.period, emit)
        self._layout = layout
        self._annunciator = annunciator
        self._emit = emit
        self._recent = recent
        self._ask_units = units
        self._kept_units: dict[str, str] = {}
        self._checkpoint: Checkpoint | None = None
        self._unsaved = 0

    def restore(self, checkpoint: Checkpoint) -> None:
        """Before the first `swap`."""
        self.list.listed = listing(checkpoint.following.changes, checkpoint.following.tags)
        self._kept_units = checkpoint.units
        if checkpoint.period == self._layout.period:
            self._checkpoint, self.list.settled = checkpoint, list(checkpoint.settled)

    def swap(
        self, version: Version, model: Model, excused: Collection[str], handover: Handover
    ) -> None:
        scorer = Scorer(version, model, self._annunciator, self._layout.period)
        before = self._checkpoint if self.scorer is None else self._now(self.scorer)
        following, takes_over = None, before is not None and before.model != version.id
        if before is not None:
            following = before.following.accepting(handover.accepted if takes_over else ())
            if takes_over and handover.vouched and not handover.accepted:
                following = following.released(following.tags)
        recent = handover.as_read_now(self._recent_rows())
        scorer.warm(recent, excused, following, takes_over=takes_over, vouched=handover.vouched)
        self.scorer, self._checkpoint = scorer, None
        self._update(f"model {version.id} has it as normal")

    def drop(self, why: str) -> None:
        self.scorer = self._checkpoint = None
        self._annunciator.give_up(why)
        self._update(why)

    def excuse(self, excused: Collection[str]) -> None:
        """The past of these tags must go too, or the monitors would remember what they did."""
        if self.scorer is not None:
            self.scorer.warm(self._recent_rows(), excused, self.scorer.following)
            self._update("the plant came back")

    def scored(self, block: Block) -> None:
        """After the block has been handed to the store."""
        scorer, judged = self.scorer, block.judgement
        if scorer is None or scorer.model.batch or judged is None or judged.changed is None:
            return
        self._unsaved += len(block.rows)
        # A review at the end of a row holds from the next one on.
        after = bool(judged.changed[-1]) != bool(scorer.state.changes.items)
        moved = self._follow(int(block.times[-1]) + after, "the plant came back")
        if moved or self._unsaved >= EVERY_ROWS:
            self._save()

    @property
    def changes(self) -> list[ChangeView]:
        if (scorer := self.scorer) is None or not scorer.state.changes.items:
            return []
        return views_of(scorer.state.changes, scorer.model.tags, self._layout.period, self._units())

    def confirm_fault(self) -> None:
        """The standing alarm is a fault, so it never becomes a change."""
        if self.scorer is not None and self.scorer.state.alarm_open:
            self.scorer.state = as_fault(self.scorer.state)
            self._save()

    def listed(self, tags: Collection[str]) -> list[ChangeView]:
        """The changes of these tags, or else all. Raises if there is none."""
        if not (changes := self.changes):
            raise InputError(f"{self._layout.unit} has no change")
        for tag in set(tags) - self.list.listed.keys():
            raise InputError(f"{tag!r} is not among the changes{near_miss(tag, self.list.listed)}")
        return [each for each in changes if each.tag in tags or not tags]

    def alarm_again(self, changes: list[ChangeView], fault: str) -> None:
        """A person has called these changes a fault."""
        scorer, annunciator = self.scorer, self._annunciator
        assert scorer is not None and annunciator.time is not None
        scorer.state = change_as_fault(scorer.model, scorer.state, [each.tag for each in changes])
        share = round(1 / len(changes), 3)
        read = scorer.readings(self._recent_rows(), self._units())
        blame = tuple(
            replace(read.get(each.tag, Blame(each.tag, 0.0, None, None, None)), share=share)
            for each in changes
        )
        if annunciator.standing:
            annunciator.worsen(annunciator.time, blame)
        else:
            onset = from_datetime(min(each.since for each in changes))
            annunciator.raise_(
                annunciator.time, onset=onset, peak=1.0, blame=blame, model_id=scorer.version.id
            )
        assert annunciator.alarm is not None
        annunciator.alarm = replace(annunciator.alarm, verdict="fault", fault=fault)
        annunciator.save()
        self._update("it was called a fault")

    def _units(self) -> Mapping[str, str]:
        return {**self._kept_units, **self._ask_units()}

    def _recent_rows(self) -> Rows:
        tags = self._layout.tags
        return self._recent.rows() or Rows(tags, np.empty((0, len(tags))), np.empty(0, np.int64))

    def _follow(self, time: int, why: str) -> bool:
        scorer = self.scorer
        changes, tags = (scorer.state.changes, scorer.model.tags) if scorer else (Changes(), ())
        if not (self.list.listed or changes.items):
            return False
        return self.list.follow(changes, tags, self._units(), time, why)

    def _update(self, why: str) -> None:
        """The changes have moved between two samples."""
        if (time := self._annunciator.time) is not None:
            self._follow(time + 1, why)
        self._save()

    def _now(self, scorer: Scorer) -> Checkpoint:
        settled, units = list(self.list.settled), {c.tag: c.units for c in self.changes}
        return Checkpoint(scorer.version.id, self._layout.period, scorer.following, settled, units)

    def _save(self) -> None:
        self._unsaved, unit = 0, self._layout.unit
        self._emit(
            Memo(memo_key(unit), None) if self.scorer is None else self._now(self.scorer).memo(unit)
        )
