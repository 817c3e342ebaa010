"""Turns the problems that stand now into events: one when each begins, one when it ends."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from offnorm.agent.pipeline.health import Problem
from offnorm.agent.pipeline.records import Emit, Event, Memo
from offnorm.agent.times import SECOND, describe_duration

MEMO_KEY = "health"
# After a restart, a problem that stood before gets this long to show that it still does.
_GRACE = 10 * SECOND


class Scope(NamedTuple):
    """What a problem is about: a unit, a source, or with neither, the agent."""

    unit: str | None = None
    source: str | None = None


class HealthBoard:
    def __init__(self, emit: Emit, memo: list[dict[str, Any]] | None, now: int) -> None:
        self._emit = emit
        self._standing: dict[Scope, dict[str, dict[str, Any]]] = {}
        for entry in memo or ():
            scope = Scope(entry["unit"], entry["source"])
            self._standing.setdefault(scope, {})[entry["kind"]] = entry
        self._inherited = {(scope, kind) for scope, each in self._standing.items() for kind in each}
        self._started = now

    @property
    def scopes(self) -> set[Scope]:
        return set(self._standing)

    def update(self, scope: Scope, problems: Sequence[Problem], time: int | None, now: int) -> None:
        """`problems` is all that is wrong in the scope, at plant `time` and wall-clock `now`."""
        if not problems and scope not in self._standing:
            return
        if not 0 <= now - self._started < _GRACE:
            self._inherited.clear()
        before = self._standing.pop(scope, {})
        after = {kind: each for kind, each in before.items() if (scope, kind) in self._inherited}
        for problem in problems:
            self._inherited.discard((scope, problem.kind))
            entry = before.get(problem.kind)
            if entry is None or not set(problem.tags) <= set(entry["tags"]):
                entry = {
                    **scope._asdict(),
                    "kind": problem.kind,
                    "message": problem.message,
                    "tags": sorted({*problem.tags, *(entry["tags"] if entry else ())}),
                    "since": entry["since"] if entry else now,
                }
                self._announce("health.raised", problem.message, entry, time)
            after[problem.kind] = entry
        for kind, entry in before.items():
            if kind not in after:
                lasted = describe_duration(max(now - entry["since"], 0))
                message = f"over after {lasted}: {entry['message']}"
                self._announce("health.cleared", message, entry, time)
        if after:
            self._standing[scope] = after
        if after != before:
            entries = [entry for each in self._standing.values() for entry in each.values()]
            self._emit(Memo(MEMO_KEY, entries))

    def _announce(self, kind: str, message: str, entry: dict[str, Any], time: int | None) -> None:
        data = {"problem": entry["kind"], "source": entry["source"], "tags": entry["tags"]}
        self._emit(Event(kind, message, entry["unit"], time, data=data))
