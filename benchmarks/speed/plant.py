"""A real agent, watching the node-opcua server on loopback."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx

from benchmarks.speed import made_up
from offnorm.agent.model_file import write_model
from offnorm.agent.times import SECOND, format_duration
from tests.support.agent import RunningAgent, running_agent, unit_table, write_config
from tests.support.node_peer import node, node_peer


@dataclass(frozen=True)
class Plant:
    """Units u0, u1 and on, with `tags` tags each and the default monitors."""

    units: int
    tags: int
    period: int

    @property
    def values_a_second(self) -> float:
        return self.units * self.tags * SECOND / self.period

    @contextmanager
    def server(self, folder: Path, file: Path | None = None) -> Iterator[str]:
        """Gives its URL. Without a file, every tag changes in every period for ever."""
        what = ("--csv", file) if file else ("--load", self.units * self.tags)
        with node_peer(folder, *what, "--interval", self.period // 1000) as peer:
            yield peer.url

    def config(self, folder: Path, url: str, *more: str) -> Path:
        tables = [self.table(folder, f"u{i}", i * self.tags) for i in range(self.units)]
        return Path(write_config(folder, url, *tables, *more))

    def table(self, folder: Path, name: str, first: int) -> str:
        """One unit on the server's tags from number `first`, with its model."""
        trained = made_up.at_level(made_up.model(self.tags, self.period), first)
        write_model(folder / f"{name}.model", trained)
        nodes = {tag: node(f"T{first + i}") for i, tag in enumerate(trained.tags)}
        period = format_duration(self.period)
        return str(unit_table(name, nodes, period, node=nodes.get, model=f"{name}.model"))


@contextmanager
def watching(config: Path) -> Iterator[RunningAgent]:
    """Every unit has an index when the block starts."""
    with running_agent(config) as agent:
        agent.until(lambda: all(unit["index"] is not None for unit in agent.status()["units"]))
        yield agent


class Web:
    """The [web] table for a free port, and clients of it."""

    def __init__(self) -> None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._address = f"127.0.0.1:{probe.getsockname()[1]}"
        self.table = f'[web]\nlisten = "{self._address}"\n'

    def client(self) -> httpx.Client:
        return httpx.Client(base_url=f"http://{self._address}", timeout=60, trust_env=False)
