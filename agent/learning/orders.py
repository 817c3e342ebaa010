"""The work that is owed to one unit, and how long each piece waits before it is tried again."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from offnorm.agent.learning.counter import SampleCounter
from offnorm.agent.learning.job import Order
from offnorm.agent.learning.state import TrainingState

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 30.0, 6 * 3600.0


@dataclass(frozen=True)
class _Wait:
    """Until the counter and the clock have reached these. The rest sets the next wait."""

    collected: int = 0
    until_s: float = 0.0
    waited: int = 0
    short_by: int = 0
    pause_s: float = 0.0


class OrderQueue:
    """The orders are part of `state` and outlive a restart. The waits do not."""

    def __init__(
        self, state: TrainingState, counter: SampleCounter, save: Callable[[], None]
    ) -> None:
        self._state = state
        self._counter = counter
        self._save = save
        self._waits: dict[Order, _Wait] = {}
        self._now_s = 0.0

    def __iter__(self) -> Iterator[Order]:
        return iter(list(self._state.orders))

    def add(self, order: Order) -> None:
        if order not in self._state.orders:
            self._state.orders.append(order)
            self._save()

    def remove(self, order: Order) -> None:
        if order in self._state.orders:
            self._state.orders.remove(order)
            self._save()

    def tick(self, now_s: float) -> None:
        """`now_s` is from any clock that never steps back."""
        self._now_s = now_s

    def is_ready(self, order: Order) -> bool:
        wait = self._waits.get(order, _Wait())
        return self._counter.collected >= wait.collected and self._now_s >= wait.until_s

    def stop_waiting(self) -> None:
        self._waits.clear()

    def back_off(self, order: Order, now_s: float) -> None:
        """After a failure: twice as long as the last time."""
        pause = 2 * self._waits.get(order, _Wait()).pause_s
        pause = min(max(pause, _FIRST_PAUSE_S), _LONGEST_PAUSE_S)
        self._waits[order] = _Wait(until_s=now_s + pause, pause_s=pause)

    def wait_for_samples(self, order: Order, more: int, as_of: int, longest: int) -> None:
        """Until `more` have been collected since the counter stood at `as_of`.

        Samples that keep coming and are all left out must not start a process each, so a wait that
        brought the order no nearer is doubled, up to `longest`.
        """
        before, wait = self._waits.get(order, _Wait()), more
        if more >= before.short_by:
            wait = max(more, min(2 * before.waited, longest))
        self._waits[order] = _Wait(as_of + wait, waited=wait, short_by=more)
