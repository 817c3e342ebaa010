"""Events as the outputs read them: in order, from the database, or from memory when it fails."""

import asyncio
from collections import deque
from collections.abc import Iterable

from offnorm.agent.pipeline.records import Event
from offnorm.agent.store.database import Database
from offnorm.agent.store.queries import events_after

_REMEMBERED = 5000


class Journal:
    def __init__(self, database: Database, last_id: int) -> None:
        self.opened_at = self.last_id = last_id
        self._database = database
        self._recent: deque[Event] = deque()
        self._complete_after = last_id
        self._news = asyncio.Event()

    def announce(self, events: Iterable[Event]) -> None:
        for event in events:
            if event.id > self.last_id:
                self._recent.append(event)
                self.last_id = event.id
                self._news.set()
        while len(self._recent) > _REMEMBERED:
            self._complete_after = self._recent.popleft().id

    async def after(self, event_id: int, most: int = 100) -> list[Event]:
        """The next events after this one. Waits until there is at least one."""
        while event_id >= self.last_id:
            self._news.clear()
            await self._news.wait()
        if event_id < self._complete_after:
            stored = await asyncio.to_thread(self._stored_after, event_id, most)
            if stored:
                return stored
        recent = [event for event in self._recent if event.id > event_id]
        return recent[:most] or await self.after(self.last_id, most)

    def _stored_after(self, event_id: int, most: int) -> list[Event]:
        with self._database.read() as connection:
            return events_after(connection, event_id, most)
