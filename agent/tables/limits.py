"""How large a file may be, and how much of it is held."""

from offnorm.agent.errors import InputError

MAX_BYTES = 4 * 2**30
MAX_WORKBOOK_BYTES = 256 * 2**20  # unpacked; a workbook is read whole
MAX_ROWS = 10_000_000
MAX_COLUMNS = 5_000
MAX_HELD_VALUES = 30_000_000  # where a file cannot be streamed: training, sorting, pivoting
BLOCK_VALUES = 250_000  # at a time, where it can


def check_length(rows: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"more rows than the limit of {MAX_ROWS:,}; split it")


def check_held(values: int, why: str) -> None:
    if values > MAX_HELD_VALUES:
        raise InputError(f"over the limit of {MAX_HELD_VALUES:,} values for {why}")
