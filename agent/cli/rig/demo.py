"""The demo: real servers, the real agent in a process of its own, and a running commentary."""

import asyncio
import math
import shlex
import shutil
import textwrap
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from functools import partial
from time import monotonic

from offnorm.agent.cli.rig.demo_folder import DemoFolder
from offnorm.agent.cli.rig.process import Child, child
from offnorm.agent.control import ask
from offnorm.agent.errors import OperationError
from offnorm.agent.store.queries import events_after, last_ids
from offnorm.agent.tasks import together
from offnorm.agent.text import printable
from offnorm.sim.demo_stories import STORIES, Chapter, Story
from offnorm.sim.feeds import PlantFeed
from offnorm.sim.player import Player

_LOOK_SECONDS = 0.25
_VERDICTS_ON_MODELS = ("model.waiting", "model.rejected")
_ON_RETRAINING = (
    "retrained on schedule, from what it has seen outside alarms; "
    "a gate lets a new model in only if it is no worse than the old"
)


async def run_demo(plants: Sequence[str], folder: DemoFolder, seconds: float | None) -> None:
    folder.claim()
    stories, starts = [], {}
    for name in plants:
        unit, tell = STORIES[name]
        rows_seen, starts[unit] = folder.earlier_runs(unit)
        stories.append(tell(unit, rows_seen))
    _say("offnorm learns what normal looks like, and says when a unit has left it. This demo has")
    for story in stories:
        _say(f"  {story.unit:10} {story.title}, {len(story.plant.tags)} tags")
    _say("")
    await _train(folder, [story for story in stories if not folder.has_model(story)])

    narrator = Narrator(folder, len(stories))
    async with AsyncExitStack() as stack:
        urls = {}
        for story in stories:
            player = narrator.stage(story, starts[story.unit])
            urls[story.unit] = await stack.enter_async_context(player.serving(0))
            _say(f"Simulating the {story.unit} on an OPC UA server at {urls[story.unit]}")
        dashboard = folder.configure(stories, urls)
        _say(f"Starting the agent: offnorm run {shlex.quote(str(folder.config))}")
        log = folder.path / "agent.log"
        agent = await stack.enter_async_context(child(log, "run", folder.config.absolute()))
        await _until_ready(agent, folder)
        _say(f"\n    Dashboard: {dashboard}\n")
        _say("Days of plant time pass in seconds. The agent is told nothing of what is to come.")
        _say("Ctrl-C stops.\n")
        with suppress(asyncio.CancelledError):  # Ctrl-C is how a demo normally ends
            await narrator.follow(agent, seconds or math.inf)
    narrator.sum_up()


async def _train(folder: DemoFolder, stories: Sequence[Story]) -> None:
    async def train(story: Story) -> None:
        _say(f"Learning the {story.unit} from its normal history (offnorm train) ...")
        began = monotonic()
        rows = await folder.train(story)
        _say(f"  learned the {story.unit} from {rows:,} rows in {monotonic() - began:.0f} s")

    await together(*map(train, stories))


async def _until_ready(agent: Child, folder: DemoFolder) -> None:
    while True:
        agent.check_running()
        try:
            await asyncio.to_thread(ask, folder.database.path.parent, {"ask": "status"})
            return
        except OperationError:
            await asyncio.sleep(_LOOK_SECONDS)


class Narrator:
    """Says what is done to the plants, and repeats what the agent writes in its journal."""

    def __init__(self, folder: DemoFolder, stories: int) -> None:
        self._folder = folder
        self._untold = stories
        self._players: dict[str, Player] = {}
        self._alarms: list[str] = []
        self._began = monotonic()
        self._retrained = False
        self._last: tuple[str | None, str] = (None, "")
        self._heard = 0
        if folder.database.is_ready():
            with folder.database.read() as connection:
                self._heard = last_ids(connection)["events"]

    def stage(self, story: Story, start: int) -> Player:
        period = story.plant.period
        cues = [(each.row * period, partial(self._open, story, each)) for each in story.chapters]
        feed = PlantFeed(story.unit, story.plant, start)
        self._players[story.unit] = Player(feed, 1, hold=True, events=story.events, cues=cues)
        return self._players[story.unit]

    async def follow(self, agent: Child, seconds: float) -> None:
        self._began = monotonic()
        while monotonic() - self._began < seconds:
            await asyncio.sleep(_LOOK_SECONDS)
            agent.check_running()
            self._listen()

    def sum_up(self) -> None:
        self._listen()
        config = shlex.quote(str(self._folder.config))
        raised = ", ".join(f"{unit} {self._alarms.count(unit)}" for unit in self._players)
        _say(f"\nStopped. Alarms raised: {raised}. All is kept in {self._folder.path}; try")
        _say(f"  offnorm alarms {config}\n  offnorm export {config} {next(iter(self._players))}")

    def _open(self, story: Story, chapter: Chapter) -> None:
        self._players[story.unit].set_speed(chapter.rows_per_second * story.plant.period / 1e6)
        if chapter.words:
            self._line(story.unit, "plant", chapter.words)
        if chapter is story.chapters[-1]:
            self._untold -= 1
            if not self._untold:
                self._invite()

    def _invite(self) -> None:
        _say("\nThat was the story, and the plants run on. Break one from another terminal:")
        for unit, player in self._players.items():
            port = player.server.url.rpartition(":")[2]
            _say(f"  offnorm sim fault 1 --port {port}    # {unit}; add --clear to mend it")
        _say("")

    def _listen(self) -> None:
        with self._folder.database.read() as connection:
            events = events_after(connection, self._heard, 100)
        for event in events:
            self._heard = event.id
            if event.kind == "alarm.raised":
                self._alarms.append(event.unit or "")
            if event.kind in _VERDICTS_ON_MODELS and not self._retrained:
                self._retrained = True
                self._line(event.unit or "", "offnorm", _ON_RETRAINING)
            words = f"ALARM: {event.message}" if event.kind == "alarm.raised" else event.message
            if (event.unit, words) != self._last:  # a failure is also a health event
                self._line(event.unit or "", "offnorm", words)
            self._last = (event.unit, words)

    def _line(self, unit: str, speaker: str, words: str) -> None:
        head = f"{monotonic() - self._began:4.0f} s  {unit:10} {speaker + ':':9}"
        width = max(shutil.get_terminal_size((1000, 0)).columns - len(head), 40)
        lines = textwrap.wrap(printable(words), width, break_on_hyphens=False)
        _say(head + ("\n" + " " * len(head)).join(lines))


def _say(words: str) -> None:
    print(words, flush=True)
