"""One configured output: what it may see of the agent, and how it says that it cannot deliver.

The key `x` of `[outputs]` is served by `async def run(output, settings)` in `agent/outputs/x.py`,
which is imported only if that key is set.
"""

import asyncio
from importlib import import_module
from time import monotonic
from typing import Any, Protocol

from offnorm.agent.config.fields import Table
from offnorm.agent.config.plant import Config
from offnorm.agent.pipeline.health import Problem
from offnorm.agent.pipeline.records import Event, Memo, Record
from offnorm.agent.pipeline.status import AgentStatus, UnitState, UnitStatus

# A failure that the next attempts cure is not worth anybody's attention.
GRACE_S = 5.0
_PREFIX = "output"


class Journal(Protocol):
    last_id: int

    async def after(self, event_id: int, most: int = ...) -> list[Event]: ...


class Store(Protocol):
    memos: dict[str, Any]

    @property
    def journal(self) -> Journal: ...

    def put(self, record: Record) -> None: ...


class Agent(Protocol):
    config: Config

    @property
    def store(self) -> Store: ...

    def status(self) -> AgentStatus: ...

    def turning(self) -> bool: ...


class Output:
    """`name` is "output mqtt" or "output webhook pager"; `box` names this agent to receivers."""

    def __init__(self, agent: Agent, keys: tuple[str, ...], settings: Table) -> None:
        self.agent = agent
        self.name = " ".join((_PREFIX, *keys))
        self.box = agent.config.outputs.name
        self.settings = self.box, settings  # a reload restarts the output if these differ
        self._table = settings
        self.memo_key = self.name.replace(" ", "/")
        self.problem_kind = problem_kind(*keys)
        self._module = f"offnorm.agent.outputs.{keys[0]}"
        self._failures: dict[str, tuple[float, str]] = {}
        self._notices: dict[str, tuple[float, str]] = {}

    @property
    def place(self) -> int:
        """The id of the last event that this output is done with. A new one starts from now."""
        store = self.agent.store
        stored = store.memos.get(self.memo_key)
        # A damaged database may have lost the events that the place was counted in.
        return store.journal.last_id if stored is None else min(stored, store.journal.last_id)

    def move_to(self, place: int) -> None:
        self.agent.store.put(Memo(self.memo_key, place))

    async def run(self) -> None:
        self.move_to(self.place)  # first, so that events wait even for an output that cannot start
        module = await asyncio.to_thread(import_module, self._module)
        try:
            await module.run(self, self._table)
        finally:
            self._failures.clear()  # the supervisor reports an output that has ended

    def status(self) -> AgentStatus:
        """How things stand. What a stuck pipeline last said is not passed on as news."""
        status = self.agent.status()
        return status if self.agent.turning() else unwatched(status, "the agent is stuck")

    def fail(self, what: str, reason: str) -> None:
        """Stands as a health problem until `succeed(what)`. The reason must hold no secret."""
        since, _ = self._failures.pop(what, (monotonic(), ""))
        self._failures[what] = since, reason

    def succeed(self, what: str) -> None:
        self._failures.pop(what, None)

    def notice(self, what: str, message: str, for_s: float) -> None:
        """A health problem for a time, about something that is over but needs a look."""
        self._notices[what] = monotonic() + for_s, message

    def withdraw(self, what: str) -> None:
        self._notices.pop(what, None)

    def problems(self) -> list[Problem]:
        now, found = monotonic(), []
        if any(now - since >= GRACE_S for since, _ in self._failures.values()):
            _, latest = next(reversed(self._failures.values()))
            found.append(Problem(self.problem_kind, f"{self.name} cannot deliver: {latest}"))
        return found + [
            Problem(f"{self.name} {what}".replace(" ", "_"), message)
            for what, (until, message) in self._notices.items()
            if now < until
        ]


def outputs_of(agent: Agent) -> list[Output]:
    """An output that has left the configuration loses its place in the journal here."""
    outputs = [Output(agent, keys, table) for keys, table in agent.config.outputs.configured()]
    kept = {output.memo_key for output in outputs}
    for key in list(agent.store.memos):
        if key.startswith(f"{_PREFIX}/") and key not in kept:
            agent.store.put(Memo(key, None))
    return outputs


def problem_kind(*keys: str) -> str:
    """Of the output at these keys when it cannot deliver. The supervisor forms the same name."""
    return "_".join((_PREFIX, *keys, "failed"))


def is_failed_output(problem: Problem) -> bool:
    return problem.kind.startswith(f"{_PREFIX}_") and problem.kind.endswith("_failed")


def unwatched(status: AgentStatus, why: str) -> AgentStatus:
    """The same units, with nothing known of them."""
    units = [
        UnitStatus(
            name=unit.name, source=unit.source, kind=unit.kind, state=UnitState.NO_DATA, detail=why
        )
        for unit in status.units
    ]
    down = Problem("agent_down", f"{why}, so nothing is being watched")
    return AgentStatus(running=False, time=status.time, units=units, sources=[], problems=[down])
