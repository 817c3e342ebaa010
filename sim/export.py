"""A plant's benchmark run as a CSV file that `offnorm train` and `score` read as it is."""

import csv
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TextIO

from offnorm.sim.errors import SimError
from offnorm.sim.plant import Plant, Row, Tripped, require

DEFAULT_BATCHES = 36


def benchmark_rows(
    plant: Plant, fault: int | None, batches: int | None = None, rows: int | None = None
) -> tuple[Iterator[Row], int]:
    """One run, or several batches, and about how many rows that is.

    The fault begins where the published benchmark has it.
    """
    if fault is not None:
        require("fault", fault, plant.faults)
    if "batch" not in plant.controls:
        if batches is not None:
            raise SimError("this plant is continuous, so it has no batches; use --rows")
        rows = rows or plant.run_rows
        if fault is not None and rows <= plant.normal_rows:
            raise SimError(f"the fault begins at row {plant.normal_rows + 1}; ask for more --rows")
        return _run(plant, fault, rows), rows
    if rows is not None:
        raise SimError("this plant runs in batches; use --batches in place of --rows")
    batches = batches or DEFAULT_BATCHES
    return plant.benchmark(batches, fault), batches * plant.run_rows


def write_csv(
    path: Path, plant: Plant, rows: Iterable[Row | None], start: int, labels: bool
) -> tuple[int, str | None]:
    """Return how many rows were written, and why the plant tripped if it did.

    Idle time is left out. So are the step and the mode unless `labels` is set, because `train`
    would take them for tags. None is a period that was not recorded.
    """
    controls = [name for name in plant.controls if labels or name == "batch"]
    time = datetime.fromtimestamp(0, UTC) + timedelta(microseconds=start - start % plant.period)
    count, width = 0, len(plant.tags)
    with _replacing(path) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["time", *controls, *(tag.name for tag in plant.tags)])
        try:
            for row in rows:
                if row is not None and row.labels.get("batch") != "":
                    texts = (row.labels[name] for name in controls)
                    numbers = (f"{value:.7g}" for value in row.values[:width].tolist())
                    writer.writerow([time.isoformat().replace("+00:00", "Z"), *texts, *numbers])
                    count += 1
                time += timedelta(microseconds=plant.period)
        except Tripped as trip:
            return count, str(trip)
    return count, None


@contextmanager
def _replacing(path: Path) -> Iterator[TextIO]:
    """An interrupted export leaves no half file, and an older one as it was."""
    stream = path.exists() and not path.is_file()  # such as /dev/stdout
    draft = path if stream else path.resolve().with_name(f".{path.name}.{os.getpid()}")
    try:
        with draft.open("w", newline="", encoding="utf-8") as file:
            yield file
        if not stream:
            draft.replace(path.resolve())
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, PermissionError) as error:
        raise SimError(f"cannot write {path}: {error.strerror}; choose another --out") from None
    finally:
        if not stream and draft.exists():
            draft.unlink()


def _run(plant: Plant, fault: int | None, rows: int) -> Iterator[Row]:
    for row in range(rows):
        if row == plant.normal_rows and fault is not None:
            plant.start_fault(fault)
        yield plant.step()
