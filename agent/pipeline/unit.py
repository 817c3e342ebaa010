"""A unit's way through the agent: samples in; stored blocks, alarms and health out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from offnorm.agent.errors import InputError, near_miss
from offnorm.agent.pipeline.annunciator import Annunciator
from offnorm.agent.pipeline.batches import BatchTracker
from offnorm.agent.pipeline.feed_check import FeedCheck
from offnorm.agent.pipeline.health import Problem
from offnorm.agent.pipeline.recent import LEAST_ROWS, Recent
from offnorm.agent.pipeline.records import Block, Emit, Event, Layout, Memo, Version
from offnorm.agent.pipeline.samples import Quality, Samples, running_label
from offnorm.agent.pipeline.scorer import Scorer, with_tags
from offnorm.agent.pipeline.status import ChangeView, Learning
from offnorm.agent.pipeline.tag_health import Qualities, name_some
from offnorm.agent.pipeline.unscored import Unscored
from offnorm.agent.pipeline.watch import Handover, Watch
from offnorm.agent.times import format_time
from offnorm.models.model import Model
from offnorm.models.rows import IDLE, UNKNOWN, Flags, Rows

_PLAIN = Handover()


def unwatched_memo_key(unit: str) -> str:
    return f"unit/{unit}/tags accepted as unwatched"


def tags_memo_key(unit: str) -> str:
    return f"unit/{unit}/tags out of service"


@dataclass(frozen=True)
class Offer:
    """A model that waits for a quiet moment. `taken` is called as it comes into force."""

    version: Version
    model: Model
    handover: Handover
    taken: Callable[[], None]


class Unit:
    """The trainer sets `offer`, `learning`, `provisional` and `observe`.

    The service sets `units`, which gives the engineering units of the tags.
    """

    def __init__(
        self,
        layout: Layout,
        annunciator: Annunciator,
        emit: Emit,
        ranges: Mapping[str, tuple[float, float]] | None = None,
        idle_batch: str | None = None,
        codes: Mapping[str, Sequence[float]] | None = None,
    ) -> None:
        self.name = layout.unit
        self.layout = layout
        self.annunciator = annunciator
        self.recent = Recent()
        self.watch = Watch(layout, annunciator, self.recent, emit, lambda: self.units())
        self.accepted_unwatched: list[str] = []
        self.offer: Offer | None = None
        self.learning: Learning | None = None
        self.provisional = False
        self.observe: Callable[[Block], None] = lambda block: None
        self.units: Callable[[], Mapping[str, str]] = dict
        self.out_of_service: dict[str, int] = {}
        self.latest: Block | None = None
        self.feed_check = FeedCheck(self.name, emit)
        self._emit = emit
        self._qualities = Qualities(layout.tags, layout.period)
        self.unscored = Unscored(layout.period)
        self._batches = BatchTracker(layout.period, idle_batch) if self.is_batch else None
        self._batch = IDLE
        bounds = [(ranges or {}).get(tag, (-np.inf, np.inf)) for tag in layout.tags]
        self._bounds = np.array(bounds).T if ranges else None
        self._codes = [
            (layout.tags.index(tag), code) for tag, each in (codes or {}).items() for code in each
        ]

    @property
    def is_batch(self) -> bool:
        return "batch" in dict(self.layout.controls)

    @property
    def scorer(self) -> Scorer | None:
        return self.watch.scorer

    @property
    def changes(self) -> list[ChangeView]:
        return self.watch.changes

    @property
    def unwatched(self) -> tuple[str, ...]:
        """The model's tags that are not context, and cannot raise the index in the present mode."""
        if (scorer := self.scorer) is None:
            return ()
        return tuple(tag for tag in scorer.unwatched if tag in self.layout.tags)

    def resume(self, blocks: Sequence[Block]) -> None:
        """Go on from stored samples, whatever tags they had. Call it before `swap`."""
        self.recent.keep = max(LEAST_ROWS, sum(len(block.rows) for block in blocks))
        for block in blocks:
            self.recent.add(with_tags(block.usable, self.layout.tags))
            self.annunciator.time = int(block.times[-1])
        rows = self.recent.rows()
        if self._batches is not None and rows is not None:
            self._batches.resume(rows.controls["batch"], int(blocks[-1].times[-1]))
            self._batch = rows.controls["batch"][-1]

    def swap(self, version: Version, model: Model, handover: Handover = _PLAIN) -> None:
        """Put a model in force from the next sample on."""
        self.watch.swap(version, model, self.out_of_service, handover)
        self.offer = self.learning = None
        self.recent.keep = max(model.memory, LEAST_ROWS)

    def feed(self, samples: Samples) -> None:
        block = self._vet(samples)
        start = 0
        if self.offer is not None:
            for row in self._quiet_rows(block):
                self._process(block[start:row])
                start = row
                if self._take_offer():
                    break
        self._process(block[start:] if start else block)

    def _vet(self, samples: Samples) -> Block:
        """Apply what the configuration and the operators know that the server does not."""
        rows, quality = samples.rows, samples.quality
        if self._batches is not None:
            rows = replace(rows, controls={**rows.controls, "batch": self._batches.follow(samples)})
        if "running" in rows.controls:
            running = np.array([running_label(label) for label in rows.controls["running"]], object)
            rows = replace(rows, controls={**rows.controls, "running": running})
        if self._bounds is not None:
            wild = (rows.values < self._bounds[0]) | (rows.values > self._bounds[1])
            quality = np.where(wild, np.uint8(Quality.OUT_OF_RANGE), quality)
        if (codes := self._codes_in(rows)) is not None:
            quality = np.where(codes, np.uint8(Quality.MISSING_CODE), quality)
        if self.out_of_service:
            quality = quality.copy()
            quality[:, np.isin(rows.tags, list(self.out_of_service))] = Quality.OUT_OF_SERVICE
        return Block(self.layout, rows, quality)

    def _codes_in(self, rows: Rows) -> Flags | None:
        """Those that the configuration names count at once, without waiting for a new model."""
        found = None if self.scorer is None else self.scorer.codes_in(rows)
        for place, code in self._codes:
            found = np.zeros(rows.values.shape, np.bool_) if found is None else found
            # It may have been through a 32-bit float.
            found[:, place] |= np.abs(rows.values[:, place] - code) <= 1e-7 * abs(code)
        return found

    def _quiet_rows(self, block: Block) -> list[int]:
        """The rows before which a model may be swapped: not within a batch."""
        if not self.is_batch or self.scorer is None:
            return [0]
        labels = [self._batch, *block.rows.controls["batch"].tolist()]
        return [
            row
            for row in range(len(block.rows))
            if (row == 0 and labels[0] == IDLE)
            or (labels[row] != labels[row + 1] and UNKNOWN not in labels[row : row + 2])
        ]

    def _take_offer(self) -> bool:
        offer, scorer = self.offer, self.scorer
        assert offer is not None
        if scorer is not None and (scorer.state.alarm_open or scorer.state.alarm_pending):
            return False
        self.swap(offer.version, offer.model, offer.handover)
        offer.taken()
        return True

    def _process(self, block: Block) -> None:
        if not len(block.rows):
            return
        usable = block.usable
        try:
            judgement = None if self.scorer is None else self.scorer.score(usable, self.units)
        except Exception:
            self._keep(block, usable)  # samples are kept even if scoring them fails
            raise
        if self.scorer is not None and judgement is None:
            half = len(block.rows) // 2
            self._process(block[:half])
            self._process(block[half:])
            return
        block = Block(block.layout, block.rows, block.quality, judgement)
        self._keep(block, usable)
        self.watch.scored(block)
        self._qualities.follow(block, self.out_of_service)
        if self.scorer is not None and block.judgement is not None:
            self.unscored.follow(block.judgement.reason, block.rows.controls.get("batch"))
            unscored = int(np.count_nonzero(block.judgement.reason))
            self.feed_check.follow(self.scorer, self.recent, len(block.rows) - unscored)
        self.observe(block)
        if self._batches is not None:
            self._batch = block.rows.controls["batch"][-1]

    def _keep(self, block: Block, usable: Rows) -> None:
        self._emit(block)
        self.latest = block
        self.annunciator.time = int(block.times[-1])
        self.recent.add(usable)

    def take_tag_out(self, tag: str, until: int, who: str, reason: str) -> str:
        self._require_tag(tag)
        self.out_of_service[tag] = until
        self.watch.excuse(self.out_of_service)
        words = f"{tag} out of service until {format_time(until - until % 1_000_000)}"
        return self._record_tags(f"{words}: {reason}" if reason else words, who)

    def put_tag_back(self, tag: str, who: str | None) -> str:
        self._require_tag(tag)
        if self.out_of_service.pop(tag, None) is None:
            raise InputError(f"{tag} is not out of service")
        return self._record_tags(f"{tag} back in service", who)

    def accept_unwatched(self, who: str) -> str:
        if not (tags := [tag for tag in self.unwatched if tag not in self.accepted_unwatched]):
            raise InputError(f"{self.name} has no unwatched tag that waits to be accepted")
        self.accepted_unwatched = [*self.accepted_unwatched, *tags]
        self._emit(Memo(unwatched_memo_key(self.name), self.accepted_unwatched))
        message = f"accepted as not watched: {name_some(tags)}"
        self._emit(Event("tag.unwatched", message, self.name, self.annunciator.time, who))
        return message

    def _require_tag(self, tag: str) -> None:
        if tag not in self.layout.tags:
            raise InputError(f"{self.name} has no tag {tag!r}{near_miss(tag, self.layout.tags)}")

    def _record_tags(self, message: str, who: str | None) -> str:
        self._emit(Memo(tags_memo_key(self.name), dict(self.out_of_service) or None))
        self._emit(Event("tag.service", message, self.name, self.annunciator.time, who))
        return message

    def tick(self, now: int) -> None:
        """End what was for a time only. `now` is the wall clock."""
        self.annunciator.tick(now)
        for tag in [tag for tag, until in self.out_of_service.items() if now >= until]:
            self.put_tag_back(tag, None)

    def problems(self, statuses: Callable[[], Mapping[str, str]]) -> list[Problem]:
        """`statuses` gives the server's own word for each bad tag."""
        found = self._qualities.problems(statuses)
        tags_reported = bool(found)
        if self.scorer is None:
            found.append(Problem("model_missing", "no model yet, so nothing is being watched"))
            return found
        found += self.unscored.problems(tags_reported)
        found += self.scorer.stillness.problems() + self.feed_check.problems()
        if idle := tuple(tag for tag in self.unwatched if tag not in self.accepted_unwatched):
            message = (
                f"not watched, because they never moved or had no values in training:"
                f" {name_some(idle)}. If that is right, run `offnorm accept-unwatched`"
            )
            found.append(Problem("tags_not_learned", message, idle))
        if (tags := self.scorer.model.tags) != self.layout.tags:
            if gone := tuple(tag for tag in tags if tag not in self.layout.tags):
                message = f"the model needs {name_some(gone)}, which the unit no longer has"
                found.append(Problem("tags_removed", message, gone))
            if new := tuple(tag for tag in self.layout.tags if tag not in tags):
                message = f"collected but not watched until a model includes them: {name_some(new)}"
                found.append(Problem("tags_unwatched", message, new))
        return found
