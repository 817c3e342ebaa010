"""Carries the journal to one receiver: in order, at least once, through outages and restarts.

The place in the journal is a memo in the store, and moves only once the receiver has an event. An
event that the receiver refuses is given up only on proof that the receiver is otherwise well: it
takes a short form of that event, or a later one, and then still refuses. So a receiver that refuses
everything, as a wrongly configured one does, loses nothing.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import replace

from offnorm.agent.errors import OperationError
from offnorm.agent.outputs.output import Output
from offnorm.agent.pipeline.records import Event

FIRST_PAUSE_S = 1.0
LONGEST_PAUSE_S = 30.0
GIVEN_UP = "output.refused"
_GIVEN_UP_STANDS_S = 86_400.0


class Undelivered(OperationError):
    """The receiver is away, busy or shut to us, whatever we send. It may ask for a pause."""

    def __init__(self, reason: str, pause_s: float = 0.0) -> None:
        super().__init__(reason)
        self.pause_s = pause_s


class Refused(Undelivered):
    """The receiver objects to this message."""

    tries = 3


class Choked(Refused):
    """The receiver broke on this message, which most often has nothing to do with the message."""

    tries = 12  # about four minutes


def next_pause(pause_s: float) -> float:
    return min(max(2 * pause_s, FIRST_PAUSE_S), LONGEST_PAUSE_S)


def abridged(event: Event) -> Event:
    """The same event without the text and detail that a receiver could object to."""
    data = {key: event.data[key] for key in ("problem", "source") if key in event.data}
    message = f"{event.kind}; the details were refused by this receiver, see offnorm journal"
    return replace(event, message=message, who=None, data=data | {"abridged": True})


class DeliveryQueue:
    """`send` returns once the receiver has the event, and otherwise raises `Undelivered`."""

    def __init__(
        self,
        output: Output,
        send: Callable[[Event], Awaitable[None]],
        wanted: Callable[[Event], bool] = lambda event: True,
    ) -> None:
        self._output = output
        self._store = output.agent.store
        self._send = send
        self._wanted = wanted
        # The id of an event that went ahead of its turn, as proof that the receiver is well.
        self._ahead = 0

    def _due(self, event: Event) -> bool:
        # News of its own outage could only arrive once that is over, and would page for nothing.
        return event.data.get("problem") != self._output.problem_kind and self._wanted(event)

    async def run(self) -> None:
        while True:
            events = await self._store.journal.after(self._output.place)
            for event in events:
                if self._due(event) and event.id != self._ahead:
                    await self._deliver(event)
                    self._output.succeed("events")
                    self._output.move_to(event.id)
            self._output.move_to(events[-1].id)

    async def _deliver(self, event: Event) -> None:
        pause_s, refusals = 0.0, 0
        while (failure := await self._offer(event)) is not None:
            if isinstance(failure, Refused):
                refusals += 1
                if event.id < self._ahead:
                    return self._give_up(event, failure)
                if refusals >= failure.tries and await self._takes_another(event):
                    if (failure := await self._offer(event)) is None:
                        break
                    if isinstance(failure, Refused):
                        return self._give_up(event, failure)
            self._output.fail("events", f"{failure}; events wait")
            pause_s = next_pause(pause_s)
            await asyncio.sleep(max(pause_s, failure.pause_s))
        self._ahead = 0  # it is sent again in its turn, so that the last word is the latest
        return None

    async def _offer(self, event: Event) -> Undelivered | None:
        try:
            await self._send(event)
        except Undelivered as failure:
            return failure
        except Exception as error:  # not its text, which may hold an address that is a secret
            return Refused(f"it could not be sent ({type(error).__name__})")
        return None

    async def _takes_another(self, refused: Event) -> bool:
        async for other in self._proofs(refused):
            if (failure := await self._offer(other)) is None:
                self._ahead = other.id
                return True
            if not isinstance(failure, Refused):
                break
        return False

    async def _proofs(self, refused: Event) -> AsyncIterator[Event]:
        """The event in short, then the first waiting event of each kind."""
        yield abridged(refused)
        journal, place, kinds = self._store.journal, refused.id, set[str]()
        while place < journal.last_id:
            for event in await journal.after(place, 1000):
                place = event.id
                if self._due(event) and event.kind not in kinds:
                    kinds.add(event.kind)
                    yield event

    def _give_up(self, event: Event, failure: Refused) -> None:
        fate = "it took a short form" if event.id == self._ahead else "it was passed over"
        message = f"{self._output.name} refused event {event.id}, {event.kind} ({failure}); {fate}"
        self._output.notice("refused", f"{message}; see offnorm journal", _GIVEN_UP_STANDS_S)
        if event.kind != GIVEN_UP:  # or a receiver that refuses these would never hear the last
            self._store.put(Event(GIVEN_UP, message, event.unit, data={"event": event.id}))
