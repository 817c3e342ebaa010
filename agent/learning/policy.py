"""One unit's learning: its versions and marks, and which job it needs next."""

from collections.abc import Callable, Sequence

from offnorm.agent.config.unit import UnitConfig
from offnorm.agent.learning import spans
from offnorm.agent.learning.counter import SampleCounter
from offnorm.agent.learning.job import Job, Order, Purpose
from offnorm.agent.learning.orders import OrderQueue
from offnorm.agent.learning.records import RecordWriter
from offnorm.agent.learning.state import TrainingState
from offnorm.agent.learning.versions import Versions, details_of
from offnorm.agent.pipeline.health import Problem
from offnorm.agent.pipeline.records import Block, Mark, Origin, Version
from offnorm.agent.pipeline.status import Learning
from offnorm.agent.pipeline.unit import Unit
from offnorm.models.model import Model
from offnorm.models.scoring.changes import Changes

_LEARN, _RETRAIN = Order(purpose=Purpose.LEARN), Order(purpose=Purpose.RETRAIN)
_YOUNG = (
    "only abrupt faults are watched for, until the unit has run for two days and the model has seen"
    " its daily cycle"
)


class Policy:
    """`wake` says that there may be work; `interrupt` that a running job is out of date.

    learning_note: why a unit with no model has none yet, beyond the count of what it has.
    """

    def __init__(
        self,
        unit: Unit,
        config: UnitConfig,
        store: RecordWriter,
        versions: Sequence[Version],
        marks: list[Mark],
        wake: Callable[[], None],
        interrupt: Callable[[], None],
    ) -> None:
        self.unit = unit
        self.config = config
        self.store = store
        self.marks = marks
        self.versions = Versions(unit, store, versions, self._on_model_in_force)
        self.state = TrainingState.of(unit.name, store.memos)
        self.counter = SampleCounter()
        self.orders = OrderQueue(self.state, self.counter, self.save)
        self.learning_note = ""
        self._wake = wake
        self._interrupt = interrupt
        self._tainted = False
        self._grows_at: int | None = None
        self._head_start = 0
        self._novelty_at = config.to_collect
        unit.observe = self._observe

    def save(self) -> None:
        self.store.put(self.state.memo(self.unit.name))

    def _on_model_in_force(self, version: Version) -> None:
        self.state.last = f"model {version.id} is in force: {version.note}"
        self.state.unfit = self.state.skipped = None
        for order in self.orders:
            if order.purpose is Purpose.LEARN:
                self.orders.remove(order)
        self.save()
        self.reconsider()

    def reconsider(self) -> None:
        """The model in force, the marks or the orders have changed."""
        active = self.versions.active
        self._tainted = active is not None and self.is_tainted(active)
        self._grows_at = None if active is None else details_of(active).course.grows_at
        self.orders.stop_waiting()
        self._interrupt()
        self.show_progress()
        self._wake()

    def is_tainted(self, version: Version) -> bool:
        """Whether it has learned a period that is marked bad."""
        bad = spans.marked(self.marks, "bad", "fault")
        return bool(spans.overlap(details_of(version).course.learned, bad))

    def problems(self) -> list[Problem]:
        tainted = "the model in force has learned a period marked bad; see `offnorm models list`"
        messages = {
            "model_tainted": tainted if self._tainted else None,
            "model_young": None if self._grows_at is None else _YOUNG,
            "model_creep": self.state.creep,
            "training_failed": self.state.failure,
        }
        return [Problem(kind, message) for kind, message in messages.items() if message]

    def has_collected(self, have: int, as_of: int) -> None:
        """So many usable samples or batches were stored when the counter stood at `as_of`."""
        self._head_start = have - as_of
        self.show_progress()
        self._wake()

    @property
    def have(self) -> int:
        return self._head_start + self.counter.collected

    @property
    def has_other_tags(self) -> bool:
        scorer = self.unit.scorer
        return scorer is not None and set(scorer.model.tags) != self.config.tags.keys()

    def show_progress(self) -> None:
        if self.versions.active is not None:
            return
        need, note = self.config.to_collect, self.learning_note
        if (waiting := self.versions.waiting) is not None:
            note = f"model {waiting.id} waits for a person to promote it"
        elif self.have >= need and self.orders.is_ready(_LEARN):
            note = "training"
        self.unit.learning = Learning(
            have=min(self.have, need),
            need=need,
            what="batches" if self.unit.is_batch else "samples",
            note=note,
        )

    def _observe(self, block: Block) -> None:
        self.counter.add(block)
        if self.unit.scorer is None:
            self.show_progress()
        elif self._grows_at is not None and block.times[-1] >= self._grows_at:
            # Should it come to nothing, it is tried again when as much has come as at first.
            self._grows_at = int(block.times[-1]) + self.config.to_collect * self.config.period
            self.order(_RETRAIN)
        elif self.config.retrain != "never":
            # New tags and products are not left unwatched until the schedule comes round.
            novel = self.have if self.has_other_tags else self.counter.unfamiliar
            if novel >= self._novelty_at:
                self._novelty_at = novel + max(self.config.to_collect, novel // 2)
                self.order(_RETRAIN)
        if self.unit.offer is not None:
            self._withdraw_if_it_learned_a_lead_up()
        if (self.unit.scorer is None or self.state.orders) and self.next_order():
            self._wake()

    def offer(self, model: Model) -> None:
        """Let the waiting version, whose model this is, take over at the next quiet moment."""
        self.versions.offer(model)
        self._withdraw_if_it_learned_a_lead_up()

    def _withdraw_if_it_learned_a_lead_up(self) -> None:
        waiting, alarm = self.versions.waiting, self.unit.annunciator.alarm
        if waiting is None or alarm is None or self.unit.is_batch:
            return
        start, _ = spans.alarm_span(alarm, self.config.period, 0)
        if (end := waiting.details["end"]) is not None and start <= end < alarm.raised:
            self.versions.withdraw(f"it learned samples that led up to alarm {alarm.id}")

    def on_schedule(self) -> bool:
        """Returns whether it is worth retraining."""
        if ready := self.versions.active is not None and self.orders.is_ready(_RETRAIN):
            self.order(_RETRAIN)
        return ready

    def order(self, order: Order) -> None:
        self.orders.add(order)
        self._wake()

    def cancel(self, which: Callable[[Order], bool], why: str, who: str | None) -> list[str]:
        """What a person asked for does not go without a line in the journal. Returns the lines."""
        lines = []
        for order in filter(which, self.orders):
            self.orders.remove(order)
            if order.who:
                lines.append(self.versions.announce("cancelled", f"{order.words} {why}", who))
        self.reconsider()
        return lines

    def next_order(self) -> Order | None:
        """Scheduled retraining does not get ahead of what people have asked for."""
        if self.unit.annunciator.time is None:
            return None
        owed, waiting = self.state.orders, self.versions.waiting
        if self.versions.active is None:
            enough = self.have >= self.config.to_collect and waiting is None
            owed = [each for each in owed if each.purpose is Purpose.LEARN] or [_LEARN] * enough
        elif any(each.purpose is not Purpose.RETRAIN for each in owed) or (
            waiting is not None and waiting.origin is not Origin.RETRAINED
        ):
            owed = [each for each in owed if each.who]
        return next(filter(self.orders.is_ready, owed), None)

    def job(self, order: Order) -> Job:
        now, active = self.unit.annunciator.time, self.versions.active
        assert now is not None
        scorer = self.unit.scorer
        changes = Changes() if scorer is None else scorer.state.changes
        # A start that lies ahead, after the clock was set back, would never be reached.
        if order.purpose is Purpose.LEARN and (self.state.start_at or now) <= now + 1:
            order = order.model_copy(update={"since": self.state.start_at})
        return Job(
            order=order,
            layout=self.unit.layout,
            settings=self.config.settings,
            alarm_keys=list(self.config.alarm_settings),
            max_creep=self.config.max_creep,
            to_collect=self.config.to_collect,
            current=None if active is None else active.id,
            now=now,
            tried=self.state.tried,
            is_early=self.config.learns_early,
            changes={
                scorer.model.tags[each.departure.tag]: (
                    each.since * self.config.period,
                    each.offset,
                )
                for each in changes.items
                if scorer is not None
            },
            widening=None if changes.widening is None else changes.widening.tolist(),
            is_noisier=changes.widening is not None
            or any(each.departure.noise for each in changes.items),
            settled=self.unit.watch.list.settled,
        )
