"""What the demo's two plants go through, at what pace, and what there is to say about it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from offnorm.sim.errors import SimError
from offnorm.sim.events import Event
from offnorm.sim.penicillin.plant import Fermenter
from offnorm.sim.penicillin.recipe import BATCH_HOURS, IDLE_HOURS
from offnorm.sim.plant import HOUR, Plant, Row
from offnorm.sim.recording import Recording
from offnorm.sim.settings import Setup
from offnorm.sim.tennessee import recordings
from offnorm.sim.tennessee.plant import TennesseeEastman

TRAINING_BATCHES = 36
TRAINING_ROWS = 1200
"""Of each mode: few enough that what the agent collects in the demo makes a better model."""


@dataclass(frozen=True)
class Chapter:
    row: int
    rows_per_second: float
    words: str = ""


@dataclass(frozen=True)
class Story:
    """history: normal operation to learn from. The last chapter lasts for ever."""

    unit: str
    title: str
    plant: Plant
    history: Callable[[], Iterator[Row | None]]
    chapters: Sequence[Chapter]
    events: Sequence[Event] = ()


def reactor(unit: str, _rows_seen: int) -> Story:
    plant, (first, second) = _RecordedThenLive(), recordings.DEMO_MODES
    change, (onset, mended) = recordings.DEMO_CHANGE_ROW, recordings.DEMO_FAULT_ROWS
    fault = plant.faults[recordings.DEMO_FAULT]
    chapters = [
        Chapter(0, 60, f"running normally in mode {first}"),
        Chapter(change, 120, f"a planned change to mode {second} begins; it should not alarm"),
        Chapter(recordings.DEMO_SETTLED_ROW, 80, f"settled in mode {second}"),
        Chapter(onset, 10, f"FAULT begins ({fault}); the controllers hide it"),
        Chapter(mended, 40, "the fault is mended"),
        Chapter(recordings.DEMO_ROWS, 4),
    ]

    def history() -> Iterator[Row | None]:
        for mode in recordings.HISTORY_MODES:
            yield from islice(_rows(recordings.load(f"mode-{mode}")), TRAINING_ROWS)
            # Without a gap, the model would learn that a change of mode takes no time.
            yield from [None] * TRAINING_ROWS

    return Story(unit, "the Tennessee Eastman chemical plant", plant, history, chapters)


def fermenter(unit: str, rows_seen: int) -> Story:
    """Batch ids go on from those that `rows_seen` hours of earlier runs have used."""
    cycle, fault = BATCH_HOURS + IDLE_HOURS, 3
    first = TRAINING_BATCHES + 1 + -(-rows_seen // cycle)
    plant = Fermenter(Setup(), first)
    onset, harvest = 2 * cycle + plant.normal_rows, 2 * cycle + BATCH_HOURS
    chapters = [
        Chapter(0, 90, f"batch {first} begins; it and the next are good ones"),
        Chapter(onset, 20, f"FAULT begins in batch {first + 2} ({plant.faults[fault]})"),
        Chapter(harvest, 60, f"batch {first + 2} is harvested; good batches follow"),
        Chapter(5 * cycle, 15),
    ]
    return Story(
        unit,
        "a penicillin fermenter",
        plant,
        lambda: plant.benchmark(TRAINING_BATCHES, None),
        chapters,
        [Event("fault", onset * HOUR, (harvest - onset) * HOUR, number=fault)],
    )


STORIES = {"te": ("reactor", reactor), "penicillin": ("fermenter", fermenter)}
"""For each plant, its unit's name and its story."""


class _RecordedThenLive(TennesseeEastman):
    """The simulator is too slow for the story, so that is recorded. It takes over at the end."""

    extra_tags = ()

    def __init__(self) -> None:
        super().__init__(Setup(seed=99, mode=recordings.DEMO_MODES[1]))
        self._recorded: Iterator[Row] | None = _rows(recordings.load("demo"))

    def step(self) -> Row:
        if self._recorded is not None and (row := next(self._recorded, None)) is not None:
            return row
        self._recorded = None
        row = super().step()
        return Row(row.values[: len(self.tags)], row.labels)

    def start_fault(self, number: int) -> None:
        self._require_live()
        super().start_fault(number)

    def clear_fault(self, number: int) -> None:
        self._require_live()
        super().clear_fault(number)

    def change_mode(self, number: int) -> None:
        self._require_live()
        super().change_mode(number)

    def _require_live(self) -> None:
        if self._recorded is not None:
            raise SimError("the demo is still playing a recorded run; try again when it says so")


def _rows(recording: Recording) -> Iterator[Row]:
    for values, mode in zip(recording.values, recording.labels["mode"], strict=True):
        yield Row(values, {"mode": mode})
