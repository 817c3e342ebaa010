"""What scoring carries from one block to the next."""

from typing import Any, NamedTuple

from offnorm.models.rows import Floats
from offnorm.models.scoring.changes import Changes
from offnorm.models.scoring.condition import Condition
from offnorm.models.scoring.identify import Belief
from offnorm.models.scoring.tracking import Track
from offnorm.models.scoring.transition import Transition


class Memory(NamedTuple):
    """What is forgotten at a fresh start, such as after a gap or in another mode.

    context: each tag's lagged response to the context tags.
    recent:  the latest standardised rows.
    blame:   each tag's contribution so far, while the index stays above 1.
    since:   the slot of the fresh start.
    """

    monitors: tuple[Any, ...] | None = None
    context: Floats | None = None
    recent: tuple[Floats, ...] = ()
    blame: Floats | None = None
    since: int = 0


class State(NamedTuple):
    """It belongs to the model that made it; `following` carries it over to another.

    slot:    the latest row's time in periods, or its number if rows have no times.
    tags:    what counters and analysers last read.
    stopped: the latest row was one of a stop.
    lost:    the rows that have been lost since the monitors last saw one.
    mode:    the id of the mode that the alarm and the changes were last measured in.
    warming: rows only warm the monitors, and are not judged.
    """

    slot: int = -1
    tags: Floats | None = None
    track: Track = Track()
    stopped: bool = False
    belief: Belief = Belief()
    transition: Transition = Transition()
    memory: Memory = Memory()
    lost: int = 0
    condition: Condition = Condition()
    changes: Changes = Changes()
    mode: int = -1
    warming: bool = False

    @property
    def alarm_open(self) -> bool:
        return self.condition.open

    @property
    def alarm_pending(self) -> bool:
        return not self.condition.open and self.condition.streak > 0
