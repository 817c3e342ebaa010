"""The agent's status in the text form that Prometheus reads."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache

from prometheus_client import ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from offnorm.agent.pipeline.alarm_states import AlarmState
from offnorm.agent.pipeline.status import AgentStatus, UnitState, UnitStatus
from offnorm.agent.source.counters import Counters
from offnorm.agent.store.store import Store
from offnorm.agent.web.context import Watched

_WAITING = (AlarmState.UNACKNOWLEDGED, AlarmState.RETURNED_UNACKNOWLEDGED)
_UNJUDGED = (UnitState.NO_DATA, UnitState.NOT_SCORED, UnitState.LEARNING)
_COUNTERS = {
    "messages": "Messages received, keep-alives included.",
    "values": "Values received.",
    "samples": "Samples made of them.",
    "filled": "Samples filled in from the server's history.",
    "late": "Values that came after their sample had closed.",
    "overflows": "Times that the server said that it had dropped values.",
    "republished": "Messages that were lost and fetched again.",
    "reconnects": "Times that the link was made again.",
    "clock_jumps": "Jumps of the server's clock.",
}
Series = Iterable[tuple[list[str], float | None]]


def _gauge(name: str, help_: str, labels: list[str], series: Series) -> Metric:
    """What is not known has no series, so that it is never taken for a zero."""
    family = GaugeMetricFamily(f"offnorm_{name}", help_, labels=labels)
    for values, number in series:
        if number is not None:
            family.add_metric(values, number)
    return family


def _in_alarm(unit: UnitStatus) -> bool | None:
    return None if unit.state in _UNJUDGED else unit.state is UnitState.ALARM


def _of_units(units: list[UnitStatus]) -> Iterator[Metric]:
    for name, help_, value in (
        ("index", "The latest index; above 1 is outside normal.", lambda unit: unit.index),
        ("alarm", "1 while an announced alarm stands.", _in_alarm),
        (
            "alarm_unacknowledged",
            "1 while an alarm waits to be acknowledged.",
            lambda unit: unit.alarm_state in _WAITING,
        ),
        (
            "changes",
            "How many tags run differently from what was approved.",
            lambda unit: len(unit.changes),
        ),
        ("mode", "The id of the latest sample's mode.", lambda unit: unit.mode),
        ("model", "The version of the model in force.", lambda unit: unit.model),
        (
            "last_sample_timestamp_seconds",
            "The plant time of the latest sample.",
            lambda unit: unit.time and unit.time.timestamp(),
        ),
    ):
        series = [([unit.name], value(unit)) for unit in units]
        yield _gauge(name, help_, ["unit"], series)
    states = [([unit.name, state], unit.state is state) for unit in units for state in UnitState]
    yield _gauge("unit_state", "1 for the state that the unit is in.", ["unit", "state"], states)
    pairs = [([unit.name, name], each) for unit in units for name, each in unit.statistics.items()]
    labels = ["unit", "statistic"]
    yield _gauge("statistic", "Its latest value.", labels, [(k, s.value) for k, s in pairs])
    yield _gauge("statistic_limit", "Its latest limit.", labels, [(k, s.limit) for k, s in pairs])


@cache
def _process() -> ProcessCollector:
    return ProcessCollector(namespace="offnorm", registry=None)


@dataclass(frozen=True)
class Reading:
    """Taken on the event loop, so that the slower writing of it can be done elsewhere."""

    status: AgentStatus
    turning: bool
    counters: dict[str, Counters]
    store: Store

    @classmethod
    def of(cls, agent: Watched) -> "Reading":
        counters = {name: replace(each.counters) for name, each in agent.collectors.items()}
        return cls(agent.status(), agent.turning(), counters, agent.store)

    def collect(self) -> Iterator[Metric]:
        status, store = self.status, self.store
        yield _gauge("up", "1 while the pipeline turns.", [], [([], self.turning)])
        yield from _of_units(status.units)
        links = [([source.name], source.delivering) for source in status.sources]
        yield _gauge("source_up", "1 while the source delivers.", ["source"], links)
        for name, help_ in _COUNTERS.items():
            family = CounterMetricFamily(f"offnorm_source_{name}", help_, labels=["source"])
            for source, counters in self.counters.items():
                family.add_metric([source], getattr(counters, name))
            yield family
        problems = {(each.kind, "", "") for each in status.problems}
        problems |= {(each.kind, unit.name, "") for unit in status.units for each in unit.problems}
        problems |= {(each.kind, "", s.name) for s in status.sources for each in s.problems}
        standing = [(list(labels), 1.0) for labels in sorted(problems)]
        yield _gauge("problem", "A standing health problem.", ["kind", "unit", "source"], standing)
        path = store.database.path
        size = path.stat().st_size if path.exists() else None
        yield _gauge("store_bytes", "The size of the database file.", [], [([], size)])
        yield _gauge("disk_free_bytes", "Room on its disk.", [], [([], store.free_bytes())])
        yield CounterMetricFamily(
            "offnorm_store_commits", "Commits to the database.", store.commits
        )
        yield from _process().collect()

    def as_text(self) -> bytes:
        return generate_latest(self)
