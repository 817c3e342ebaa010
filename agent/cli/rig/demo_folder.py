"""The demo's folder: history, models and a plant.toml, just as a user would make them."""

import socket
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from offnorm.agent.cli.rig.process import child
from offnorm.agent.control import NotRunning, ask
from offnorm.agent.errors import InputError
from offnorm.agent.store.blocks import list_segments
from offnorm.agent.store.database import Database
from offnorm.agent.times import DAY, format_duration, wall_clock
from offnorm.models.errors import ModelError
from offnorm.models.file import loads
from offnorm.sim.demo_stories import Story
from offnorm.sim.export import write_csv
from offnorm.sim.server.nodes import node_id
from offnorm.sim.server.server import LOOPBACK

_HEADING = "# Written by `offnorm demo`, anew at each start. Copy it to begin your own.\n"
_DASHBOARD_PORT = 8080
_SETTINGS = {
    "reactor": ['retrain = "50s"  # to show it; once a week suits a real plant'],
    "fermenter": ['retrain = "15m"  # it takes some 25 new batches to better the first model'],
}


class DemoFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "plant.toml"
        self.database = Database(path / "data")

    def claim(self) -> None:
        """Refuse a folder that holds a real configuration, or a demo that is running."""
        ours = self.config.is_file() and self.config.read_bytes().startswith(_HEADING.encode())
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is not a folder; choose another --data-dir")
        names = ("plant.toml", "data", "history", "agent.log")
        if not ours and (taken := [name for name in names if (self.path / name).exists()]):
            raise InputError(
                f"{self.path / taken[0]} is not the demo's, so it stays; choose another --data-dir"
            )
        with suppress(NotRunning):
            ask(self.database.path.parent, {"ask": "status"})
            raise InputError(f"a demo is running in {self.path}; choose another --data-dir")
        self.path.mkdir(parents=True, exist_ok=True)
        if not ours:
            self.config.write_text(_HEADING, encoding="utf-8")
        (self.path / "history").mkdir(exist_ok=True)

    def earlier_runs(self, unit: str) -> tuple[int, int]:
        """How many periods they covered, and a start that is well after them."""
        segments = []
        if self.database.is_ready():
            with self.database.read() as connection:
                segments = list_segments(connection, unit)
        if not segments:
            return 0, wall_clock()
        first, last = min(each.start for each in segments), max(each.end for each in segments)
        return (last - first) // segments[0].layout.period + 1, max(wall_clock(), last + 30 * DAY)

    def has_model(self, story: Story) -> bool:
        with suppress(OSError, ModelError):
            loads(self._model(story).read_bytes())
            return True
        return False

    async def train(self, story: Story) -> int:
        """Returns how many rows it learned from."""
        history = self._model(story).with_suffix(".csv")
        rows, _ = write_csv(history, story.plant, story.history(), wall_clock() - 700 * DAY, True)
        columns = [part for role in story.plant.controls for part in (f"--{role}-column", role)]
        arguments = ["train", str(history.absolute()), "--out", str(self._model(story).absolute())]
        async with child(history.with_suffix(".log"), *arguments, *columns) as training:
            await training.finish()
        return rows

    def configure(self, stories: Sequence[Story], urls: Mapping[str, str]) -> str:
        """Write plant.toml, and return the dashboard's address."""
        listen = f"{LOOPBACK}:{_free_port()}"
        parts = [_HEADING, 'data_dir = "data"\n']
        parts += [self._unit(story, urls[story.unit]) for story in stories]
        parts.append('[store]\nkeep_samples = "3650d"  # these plants live a year in minutes\n')
        parts.append(f'[web]\nlisten = "{listen}"\n')
        self.config.write_text("\n".join(parts), encoding="utf-8")
        return f"http://{listen}"

    def _unit(self, story: Story, url: str) -> str:
        name, plant = story.unit, story.plant
        lines = [
            f"[sources.{name}-plc]",
            f'url = "{url}"',
            'security = "none"  # a simulator on this machine; real servers are encrypted',
            "",
            f"[units.{name}]",
            f'source = "{name}-plc"',
            f'period = "{format_duration(plant.period)}"',
            f'model = "{self._model(story).relative_to(self.path)}"',
            *_SETTINGS[name],
            *(f'{role}_tag = "{node_id(role)}"' for role in plant.controls),
            "",
            f"[units.{name}.tags]",
            *(f'{tag.name} = "{node_id(tag.name)}"' for tag in plant.tags),
        ]
        return "\n".join(lines) + "\n"

    def _model(self, story: Story) -> Path:
        return self.path / "history" / f"{story.unit}.model"


def _free_port() -> int:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((LOOPBACK, _DASHBOARD_PORT))
        except OSError:
            probe.bind((LOOPBACK, 0))
        port: int = probe.getsockname()[1]
        return port
