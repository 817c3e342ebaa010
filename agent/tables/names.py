"""Finding a column by its name, and quoting names in a message."""

import difflib
import re
import unicodedata
from collections.abc import Sequence

from offnorm.agent.errors import InputError


def fold(name: str) -> str:
    """A name without the letter case and word separators that people vary."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name)).casefold()


def shorten(cell: str) -> str:
    return repr(cell if len(cell) <= 60 else cell[:57] + "...")


def listed(names: Sequence[str], most: int = 8) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(shorten, names[:most])) + more


class Names:
    """A file's columns, found by their exact name, or else by the only one that folds alike."""

    def __init__(self, names: Sequence[str]) -> None:
        self.all = tuple(names)
        self._alike: dict[str, list[str]] = {}
        for name in names:
            self._alike.setdefault(fold(name), []).append(name)

    def find(self, wanted: str) -> str | None:
        alike = self._alike.get(fold(wanted), [])
        found = [name for name in alike if name == wanted] or alike
        if len(found) > 1:
            raise InputError(f"{len(found)} columns are named {shorten(wanted)}; rename them")
        return found[0] if found else None

    def need(self, wanted: Sequence[str]) -> list[str]:
        found = [self.find(name) for name in wanted]
        if absent := [name for name, column in zip(wanted, found, strict=True) if column is None]:
            spare = sorted(set(self.all) - set(found))
            near = difflib.get_close_matches(absent[0], spare, n=1)
            hint = f"is it {shorten(near[0])}?" if near else f"it has {listed(self.all)}"
            raise InputError(f"no column {listed(absent)}; {hint}")
        return [column for column in found if column is not None]
