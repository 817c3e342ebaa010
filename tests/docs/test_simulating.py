"""The pages on files and simulators. Long runs are cut short."""

import re
from pathlib import Path

import pytest

from offnorm.models.file import dumps
from tests.support.agent import csv_rows, unit_table, write_config
from tests.support.manual import follow, offnorm
from tests.support.mixer import TAGS, mixer_model, mixer_rows, write_csv
from tests.support.simulator import node

NOWHERE = "opc.tcp://127.0.0.1:1"  # these commands take the units from plant.toml, and dial nothing
FAULTY_ROWS = "--fault 4 --rows 12"


@pytest.fixture(autouse=True)
def early_faults(monkeypatch):
    monkeypatch.setattr("offnorm.sim.tennessee.plant.TennesseeEastman.normal_rows", 10)


def assert_fault_4(file):
    """More cooling water is needed once it begins."""
    valve = [float(row["reactor_coolant_valve"]) for row in csv_rows(Path(file).read_text())]
    assert min(valve[10:]) > max(valve[:10])


def test_files(folder):
    write_csv(folder / "history.csv", mixer_rows(1000))
    write_csv(folder / "last-week.csv", mixer_rows(100, seed=1, first=2000))
    write_csv(folder / "trip.csv", mixer_rows(600, seed=2, first=59 * 1440, level=(360, 540, 8)))
    with follow("files.md") as page:
        page.run("offnorm score")
        scores = csv_rows(Path("scores.csv").read_text())
        assert [row["alarm"] for row in scores] == ["0"] * 100
        assert "level" in page.run("offnorm evaluate")

        write_config(folder, NOWHERE, unit_table("reactor", set(TAGS) - {"pressure"}, "1m"))
        column = page.run("column =").units["reactor"].tags["pressure"].column
        Path("old.csv").write_text(Path("last-week.csv").read_text().replace("pressure", column))
        again = csv_rows(offnorm("score", "reactor.model", "old.csv", "--config", "plant.toml"))
        assert [row["index"] for row in again] == [row["index"] for row in scores]


def test_replay(folder):
    (folder / "mixer.model").write_bytes(dumps(mixer_model()))
    rows = mixer_rows(700)
    write_csv(folder / "last-month.csv", rows)
    write_config(folder, NOWHERE, unit_table("mixer", TAGS, "1m", model="mixer.model"))
    with follow("replay.md", {"--fault 4": FAULTY_ROWS, "size = 0.4": "size = 4"}) as page:
        Path("scenario.toml").write_text(page.take("[[events]]"))
        assert page.run("sim fault") == "fault 3 started\n"
        page.run("serve last-month.csv")
        assert node("level") in offnorm("browse", page.simulator.url, "--security", "none")
        page.run("sim export")
        assert_fault_4("fault-4.csv")
        assert re.search(r"bias .* caught .* pressure", page.run("sim test"))


def test_tennessee_eastman():
    swaps = {"--fault 4": FAULTY_ROWS, "te --out": "te --rows 5 --out"}
    with follow("tennessee-eastman.md", swaps | {"(160)": "(1)", "(800)": "(2)"}) as page:
        assert "33 tags" in page.run("normal.csv")
        page.run("f4.csv")
        assert_fault_4("f4.csv")
        assert page.run("sim mode") == "changing to mode 2\n"
        assert page.run("sim fault") == "fault 4 started\n"
        page.simulator.process.terminate()
        assert page.run("Simulation") == "{}\n"
