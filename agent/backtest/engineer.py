"""Stands in for the people who give verdicts."""

from collections.abc import Sequence

from offnorm.agent.learning import marking, requests
from offnorm.agent.learning.policy import Policy
from offnorm.agent.tables.faults import KnownFault
from offnorm.agent.tables.marks import Marked
from offnorm.agent.times import EARLIEST, from_datetime

WHO = "the back-test"


class Engineer:
    """Names each known fault once it has ended, and gives an exported file's marks likewise.

    With `review_after`, it also calls normal an alarm, and accepts a change, that has stood so
    long outside the faults. `decisions` counts those.
    """

    def __init__(
        self, faults: Sequence[KnownFault], marks: Sequence[Marked], review_after: int | None
    ) -> None:
        self.decisions = 0
        self._faults = faults
        self._review_after = review_after
        self._reviewed = EARLIEST
        said: list[tuple[Marked, str | None]] = [
            *((mark, "marked in the file" if mark.kind == "fault" else None) for mark in marks),
            *((Marked("fault", each.start, each.end - 1), each.name) for each in faults),
        ]
        self._to_say = sorted(said, key=lambda each: -each[0].last)

    def act(self, policy: Policy, now: int) -> None:
        """`now` is the plant time at which the next sample is due."""
        while self._to_say and self._to_say[-1][0].last < now:
            (kind, *span), name = self._to_say.pop()
            marking.mark(policy, (span[0], span[1]), kind, name, WHO, goes_on=False)
        if self._review_after is not None:
            self._review(policy, self._review_after)

    def _review(self, policy: Policy, after: int) -> None:
        annunciator = policy.unit.annunciator
        alarm, now = annunciator.alarm, annunciator.time
        if now is None:
            return
        clear = max((each.end for each in self._faults if each.start <= now), default=EARLIEST)
        if alarm is None or not annunciator.standing:
            since = min((from_datetime(each.since) for each in policy.unit.changes), default=now)
            if now - max(since, clear, self._reviewed) >= after and policy.unit.changes:
                self.decisions, self._reviewed = self.decisions + 1, now
                requests.accept_changes(policy, None, WHO)
            return
        # One that still stands after a verdict is looked at again when it has stood as long again.
        if now - max(alarm.raised, clear, self._reviewed) >= after:
            self.decisions, self._reviewed = self.decisions + 1, now
            marking.mark(policy, (max(alarm.onset, clear), now), "normal", None, WHO, goes_on=True)
