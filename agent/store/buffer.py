"""Records that wait for a commit, in bounded memory."""

from collections import deque

from offnorm.agent.pipeline.records import Alarm, Block, Event, Memo, ModelFile, Record

MOST_SAMPLE_BYTES = 32 << 20
MOST_EVENTS = 20_000
# What the arrays and objects of one block cost, however few rows it has.
_BLOCK_OVERHEAD = 2000


def _size(block: Block) -> int:
    return block.rows.values.nbytes * 3 // 2 + _BLOCK_OVERHEAD


class Buffer:
    """When it is full the oldest samples go first. A record that is put again replaces itself."""

    def __init__(self) -> None:
        self.sample_bytes = 0
        self.dropped = 0
        self._blocks: deque[Block] = deque()
        self._events: deque[Event] = deque(maxlen=MOST_EVENTS)
        self._others: dict[tuple[type, object], Record] = {}

    def add(self, record: Record) -> None:
        match record:
            case Block():
                self._blocks.append(record)
                self.sample_bytes += _size(record)
                while self.sample_bytes > MOST_SAMPLE_BYTES and len(self._blocks) > 1:
                    oldest = self._blocks.popleft()
                    self.sample_bytes -= _size(oldest)
                    self.dropped += len(oldest.rows)
            case Event():
                self._events.append(record)
            case Memo(key):
                self._others[Memo, key] = record
            case ModelFile(model_id):
                self._others[ModelFile, model_id] = record
            case _:
                self._others[type(record), record.id] = record
                if len(self._others) > MOST_EVENTS:
                    self._forget_oldest_alarm()

    def _forget_oldest_alarm(self) -> None:
        oldest = next((key for key in self._others if key[0] is Alarm), None)
        if oldest is not None:
            del self._others[oldest]

    def take(self) -> list[Record]:
        records: list[Record] = [*self._others.values(), *self._events, *self._blocks]
        self._others.clear()
        self._events.clear()
        self._blocks.clear()
        self.sample_bytes = 0
        return records

    def put_back(self, records: list[Record]) -> None:
        """Before whatever was added since they were taken."""
        for record in records + self.take():
            self.add(record)
