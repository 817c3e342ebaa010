import signal
import socket

import numpy as np
import pytest
from typer.testing import CliRunner

from offnorm.agent.cli.main import app
from offnorm.agent.errors import InputError
from offnorm.sim.errors import SimError
from offnorm.sim.plant import Plant, Row, Tag
from offnorm.sim.table import PLANTS
from tests.support.agent import csv_rows, offnorm
from tests.support.listener import listening
from tests.support.simulator import simulator

START, MINUTE = 1_767_225_600_000_000, 60_000_000


def sim(*arguments):
    return CliRunner().invoke(app, ["sim", *map(str, arguments)], catch_exceptions=False).stdout


def export(folder, *arguments):
    sim("export", *arguments, "--out", folder / "out.csv")
    return csv_rows((folder / "out.csv").read_text())


def test_an_export_holds_the_time_the_batch_and_the_monitored_tags_only(tmp_path):
    normal = export(tmp_path, "penicillin", "--batches", 2)
    assert ",".join(normal[0]) == (
        "time,batch,aeration_rate,agitator_power,feed_temperature,dissolved_oxygen,"
        "culture_volume,co2_conc,ph,temperature,generated_heat,cooling_water_flow"
    )
    assert [row["batch"] for row in normal] == ["1"] * 400 + ["2"] * 400
    assert [normal[row]["time"] for row in (0, 399, 400)] == [
        "2026-01-01T00:00:00Z",
        "2026-01-17T15:00:00Z",
        "2026-01-18T16:00:00Z",
    ]
    faulty = export(tmp_path, "penicillin", "--batches", 2, "--fault", 1, "--labels")
    assert {row.pop("step") for row in faulty} == {"growth", "production"}
    same = [a == b for a, b in zip(normal, faulty, strict=True)]
    assert same == ([True] * 150 + [False] * 250) * 2


class Tank(Plant):
    tags, period, faults = (Tag("level"),), 500_000, {1: "Leak"}
    run_rows, normal_rows = 3, 2

    def step(self):
        return Row(np.array([50.0 - len(self.standing)]))


def test_a_new_plant_takes_one_class_and_one_line(tmp_path, monkeypatch):
    monkeypatch.setitem(PLANTS, "tank", f"{__name__}:Tank")
    assert "tank: 1 tags, a row every 500ms" in sim("list")
    assert [tuple(row.values()) for row in export(tmp_path, "tank", "--fault", 1)] == [
        ("2026-01-01T00:00:00Z", "50"),
        ("2026-01-01T00:00:00.500000Z", "50"),
        ("2026-01-01T00:00:01Z", "49"),
    ]


def test_a_mode_is_no_column_unless_it_is_asked_for(tmp_path):
    plain, labelled = (
        export(tmp_path, "te", "--mode", 3, "--rows", 2, *more) for more in ([], ["--labels"])
    )
    assert (len(plain), len(plain[0])) == (2, 34)
    assert labelled[1] == plain[1] | {"mode": "3"}


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("export brewery", "no plant 'brewery'"),
        ("export penicillin --fault 7", "no fault 7"),
        ("export penicillin --mode 1", "no mode setting"),
        ("export penicillin --rows 5", "use --batches"),
        ("export te --batches 5", "use --rows"),
        ("export te --rows 100 --fault 1", "begins at row 161"),
    ],
)
def test_a_refused_export_leaves_the_old_file(tmp_path, arguments, complaint):
    (out := tmp_path / "out.csv").write_text("old")
    with pytest.raises(SimError, match=complaint):
        sim(*arguments.split(), "--out", out)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("serve nothing.csv", "neither a file nor a plant"),
        ("serve te --speed 0", "plant seconds per second"),
        ("serve te --speed nan", "plant seconds per second"),
        ("serve te --period 1s", "for files"),
        ("instrument ph", "either a kind"),
    ],
)
def test_mistakes_are_named(arguments, complaint):
    with pytest.raises(InputError, match=complaint):
        sim(*arguments.split())


def test_a_port_in_use_is_one_line_and_status_2():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        error = offnorm("sim", "serve", "numerical", "--port", port, status=2)
    assert error.count("\n") == 1
    assert f"port {port}: Address already in use" in error


def test_a_command_with_no_simulator_to_hear_it_says_so():
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        error = offnorm("sim", "fault", 1, "--port", silent.getsockname()[1], status=2)
    assert error.startswith("offnorm: no simulator answers")


async def test_a_users_file_is_served_and_can_be_broken_from_the_command_line(tmp_path):
    cells = ["7;fill;1,5;3,5", "7;fill;Bad Input;3,5", "8;heat;;4,5", "8;heat;2,5;4,5"]
    rows = [f"2026-01-01 00:0{minute}:00;{row}" for minute, row in enumerate(cells)]
    (path := tmp_path / "day.csv").write_text("\n".join([";lot;phase;flow rate;level", *rows]))
    with simulator(path, "--batch-column", "lot") as server:
        offnorm("sim", "instrument", "level", "bias", "--size", -1, "--port", server.port)
        names = ["lot", "phase", "flow rate", "level"]
        async with listening(server.url, names) as client:
            await client.passes(START + 5 * MINUTE)
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(60) == 0

    assert [[client.at(name, START + row * MINUTE) for name in names] for row in range(5)] == [
        ["7", "fill", 1.5, 2.5],
        ["7", "fill", "Bad", 2.5],
        ["8", "heat", "Bad", 3.5],
        ["8", "heat", 2.5, 3.5],
        ["", *["BadOutOfService"] * 3],
    ]
    assert "Traceback" not in "".join(server.log)
