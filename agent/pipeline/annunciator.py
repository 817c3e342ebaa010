"""One unit's alarm: moves through `alarm_states.TRANSITIONS`, and records every move."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from offnorm.agent.errors import InputError
from offnorm.agent.pipeline.alarm_states import TRANSITIONS, AlarmState, Trigger
from offnorm.agent.pipeline.records import Alarm, Blame, Emit, Event, Memo
from offnorm.agent.pipeline.status import AlarmView, sentence
from offnorm.agent.times import describe_duration, format_time

ANNOUNCEMENTS = ("alarm.raised", "alarm.silenced", "alarm.worsened")
"""The events of a sample that raises an alarm, or announces it again."""
_SILENT = (AlarmState.SHELVED, AlarmState.OUT_OF_SERVICE)


def memo_key(unit: str) -> str:
    return f"unit/{unit}/alarm"


def alarm_event(
    kind: str, message: str, alarm: Alarm, time: int | None, who: str | None = None
) -> Event:
    data = {"alarm": AlarmView.of(alarm).model_dump(mode="json")}
    return Event(kind, message, alarm.unit, time, who, data)


class Annunciator:
    """`alarm` is the one that stands, or that has returned and waits to be acknowledged.

    `time` is the plant time of the latest sample; `silenced_until` is on the wall clock.
    """

    def __init__(self, unit: str, emit: Emit, next_id: Callable[[], int]) -> None:
        self.unit = unit
        self.state = AlarmState.NORMAL
        self.alarm: Alarm | None = None
        self.silenced_until: int | None = None
        self.time: int | None = None
        self._stopped = False
        self._emit = emit
        self._next_id = next_id

    def restore(self, memo: dict[str, Any], alarm: Alarm | None) -> None:
        """Take up where an earlier run left off, announcing nothing."""
        self.state, self.silenced_until = AlarmState(memo["state"]), memo["until"]
        self.alarm = alarm
        self._stopped = self.state is AlarmState.SUPPRESSED
        if alarm is None and self.state not in (*_SILENT, AlarmState.SUPPRESSED):
            self.state = AlarmState.NORMAL

    @property
    def standing(self) -> bool:
        return self.alarm is not None and self.alarm.cleared is None

    def raise_(self, time: int, **facts: Any) -> None:
        self.time = time
        if self.alarm is not None:
            self._emit(replace(self.alarm, state=AlarmState.NORMAL))
        self.alarm = Alarm(self._next_id(), self.unit, time, state=self.state, **facts)
        announced = self._fire(Trigger.RAISE)
        self._record("alarm.raised" if announced else "alarm.silenced", sentence(self.alarm))

    def reach(self, index: float) -> None:
        assert self.alarm is not None
        if index > self.alarm.peak:
            self.alarm = replace(self.alarm, peak=index)

    def worsen(self, time: int, blame: tuple[Blame, ...]) -> None:
        assert self.alarm is not None
        if self._fire(Trigger.WORSEN):
            self.time = time
            self.alarm = replace(self.alarm, blame=blame, acknowledged_by=None)
            self._record("alarm.worsened", f"worse, or for another cause: {sentence(self.alarm)}")
        else:
            self._emit(alarm_event("alarm.silenced", sentence(self.alarm), self.alarm, time))

    def clear(self, time: int, why: str) -> None:
        assert self.alarm is not None
        self.time = time
        # The clock may have stepped back since it was raised.
        self.alarm = replace(self.alarm, cleared=max(time, self.alarm.raised))
        self._fire(Trigger.CLEAR)
        lasted = describe_duration(max(time - self.alarm.raised, 0))
        self._record("alarm.cleared", f"alarm over after {lasted}: {why}")

    def give_up(self, why: str) -> None:
        """End a standing alarm that nothing can judge any more."""
        if self.alarm is not None and self.standing:
            self.clear(self.time or self.alarm.raised, why)

    def set_stopped(self, stopped: bool) -> None:
        if stopped != self._stopped:
            self._stopped = stopped
            self._fire(Trigger.SUPPRESS if stopped else Trigger.UNSUPPRESS)
            self.save()

    def acknowledge(self, who: str, alarm_id: int | None = None) -> str:
        if self.alarm is not None and alarm_id not in (None, self.alarm.id):
            raise InputError(f"{self.unit} has a newer alarm, {self.alarm.id}; look at that one")
        if self.alarm is None or not self._fire(Trigger.ACKNOWLEDGE):
            raise InputError(f"{self.unit} has no alarm that waits to be acknowledged")
        self.alarm = replace(self.alarm, acknowledged_by=who)
        return self._record("alarm.acknowledged", f"alarm {self.alarm.id} acknowledged", who)

    def silence(self, trigger: Trigger, until: int, who: str, reason: str) -> str:
        """Shelve, or take out of service."""
        if not self._fire(trigger):
            raise InputError(f"{self.unit} is out of service; put it back in service first")
        self.silenced_until = until
        words = f"{self.state.replace('_', ' ')} until {format_time(until - until % 1_000_000)}"
        return self._record(f"alarm.{self.state}", f"{words}: {reason}" if reason else words, who)

    def end_silence(self, trigger: Trigger, who: str | None) -> str:
        """Unshelve, or return to service. An alarm that still stands is announced."""
        was = "shelved" if trigger is Trigger.UNSHELVE else "out of service"
        if not self._fire(trigger):
            raise InputError(f"{self.unit} is not {was}")
        raised = self.standing and self._fire(Trigger.RAISE)
        message = self._record("alarm.unsilenced", f"no longer {was}", who)
        if raised and self.alarm is not None:
            self.alarm = replace(self.alarm, acknowledged_by=None)
            self._record("alarm.raised", f"still {sentence(self.alarm)}")
        return message

    def tick(self, now: int) -> None:
        if self.silenced_until is not None and now >= self.silenced_until:
            shelved = self.state is AlarmState.SHELVED
            self.end_silence(Trigger.UNSHELVE if shelved else Trigger.RETURN, None)

    def _fire(self, trigger: Trigger) -> bool:
        after = TRANSITIONS.get((self.state, trigger))
        if after is None:
            return False
        self.state = after
        if after not in _SILENT:
            self.silenced_until = None
        if self._stopped and after is AlarmState.NORMAL:
            self._fire(Trigger.SUPPRESS)
        return True

    def _record(self, kind: str, message: str, who: str | None = None) -> str:
        if self.alarm is None:
            self._emit(Event(kind, message, self.unit, self.time, who))
        else:
            over = not self.standing and self.state is not AlarmState.RETURNED_UNACKNOWLEDGED
            self.alarm = replace(self.alarm, state=AlarmState.NORMAL if over else self.state)
            self._emit(alarm_event(kind, message, self.alarm, self.time, who))
            if over:
                self._emit(self.alarm)
                self.alarm = None
        self.save()
        return message

    def save(self) -> None:
        if self.alarm is not None:
            self._emit(self.alarm)
        memo = {"state": self.state.value, "until": self.silenced_until}
        self._emit(Memo(memo_key(self.unit), memo | {"alarm": self.alarm and self.alarm.id}))
