"""Results on standard output, and progress on standard error."""

import math
import os
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from offnorm.agent.errors import InputError
from offnorm.agent.text import printable


@contextmanager
def results() -> Iterator[BinaryIO]:
    """A reader that has seen enough, as `head` has, is no failure."""
    try:
        yield sys.stdout.buffer
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def check_output(path: Path, suffixes: Sequence[str], inputs: Sequence[Path]) -> None:
    """Before the work. A mistyped name must not cost anyone their data."""
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{path}: the name must end in {suffixes[0]}")
    if not path.resolve().parent.is_dir() or (path.exists() and not path.is_file()):
        raise InputError(f"{path}: not a file in a folder that exists")
    if path.resolve() in [each.resolve() for each in inputs]:
        raise InputError(f"{path}: it is read, and would be overwritten; choose another name")


class Progress:
    """Silent on short work. One changing line on a terminal, and a line now and then in a log."""

    def __init__(self) -> None:
        self._terminal = sys.stderr.isatty()
        self._due = time.monotonic() + (1 if self._terminal else 3)
        self._showing = False
        self._said: set[str] = set()

    def show(self, what: str, share: float) -> None:
        if (now := time.monotonic()) < self._due:
            return
        self._due = now + (0.2 if self._terminal else 10)
        line = printable(what if math.isnan(share) else f"{what} ({share:.0%})")
        self.clear()
        print(line[-79:] if self._terminal else line + "\n", end="", file=sys.stderr, flush=True)
        self._showing = self._terminal

    def note(self, remark: str) -> None:
        """Each is said once, though a file may be read twice."""
        if remark not in self._said:
            self._said.add(remark)
            self.clear()
            print(printable(remark), file=sys.stderr)

    def clear(self) -> None:
        if self._showing:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
        self._showing = False
