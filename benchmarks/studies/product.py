"""The product's own commands, run in this process to spare their start-up."""

import csv
import gzip
import io
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from typer.testing import CliRunner

from offnorm.agent.cli.main import app

Figures = dict[str, Any]


def offnorm(*words: object) -> str:
    result = CliRunner().invoke(app, [str(word) for word in words], catch_exceptions=False)
    if result.exit_code:
        raise RuntimeError(result.output)
    return result.stdout


def evaluate(model: Path, *words: object, normal: Iterable[Path] = ()) -> Figures:
    more = [word for path in normal for word in ("--normal", path)]
    found: Figures = json.loads(offnorm("evaluate", model, *words, *more, "--json"))
    return found


def score(model: Path, *files: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(io.StringIO(offnorm("score", model, *files))))


def read_lines(path: Path) -> list[list[str]]:
    opener = gzip.open if path.suffix == ".gz" else open
    with opener(path, "rt", newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def write_lines(path: Path, lines: Iterable[Sequence[object]]) -> Path:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows(lines)
    return path
