"""What `score` and `export` write reads back as it was."""

import csv
import io

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from offnorm.agent.tables.escaping import from_cell, to_cell
from offnorm.agent.tables.feed import Reading
from offnorm.agent.tables.history import Choice, read_history
from offnorm.agent.tables.writer import Scored, ScoreWriter
from offnorm.agent.times import SECOND
from offnorm.models.rows import Rows

AWKWARD = ["=SUM(A1)", "+x", "-2+3", "@a", "'=b", 'say "a,b"', "two\nlines", "T °C", "-1"]


def written(rows):
    count, out = len(rows), io.BytesIO()
    index = np.where(np.arange(count) % 2, np.nan, 0.5)
    mode, top = np.where(np.isnan(index), -1, 1), np.where(np.isnan(index), -1, 0)
    statistic, odd = index[:, None], np.isnan(index)
    scored = Scored(mode, index, ~odd, top, rows.tags, statistic, 2 * statistic, ~odd, odd)
    ScoreWriter(out, ["pca.t2"], tags=rows.tags, controls=rows.controls).write(rows, scored)
    return out.getvalue()


def read_back(tmp_path, rows):
    (path := tmp_path / "export.csv").write_bytes(written(rows))
    return read_history([path], Reading(), Choice()).parts[0]


def seconds(count):
    return (1_767_225_600 + np.arange(count)) * SECOND


def test_the_columns_and_their_cells():
    controls = {"mode": np.array(["A", "?"], object), "running": np.array(["1", "0"], object)}
    rows = Rows(("x",), np.array([[0.1], [np.nan]]), seconds(2) + np.array([0, 250_000]), controls)
    assert written(rows).decode().splitlines() == [
        "time,x,batch,running,mode_tag,mode,index,alarm,top_tag,pca.t2,pca.t2_limit,"
        "announced,changed",
        "2026-01-01T00:00:00Z,0.1,,1,A,1,0.5,1,x,0.5,1,1,0",
        "2026-01-01T00:00:01.250000Z,,,0,?,,,0,,,,0,1",
    ]


def test_floats_come_back_bit_for_bit(tmp_path):
    bits = np.random.default_rng(0).integers(0, 2**64, (3000, 3), dtype=np.uint64)
    values = bits.view(np.float64)
    values[~np.isfinite(values)] = np.nan
    found = read_back(tmp_path, Rows(("a", "b", "c"), values, seconds(3000)))
    np.testing.assert_array_equal(found.values, values)
    assert not found.controls


def test_names_and_labels_come_back_and_are_never_formulas(tmp_path):
    tags = (*AWKWARD, "time", "batch", "step", "mode", "index", "alarm", "tag", "value")
    labels = np.repeat(np.array([*AWKWARD, "", "?"], object), 3)
    values = np.random.default_rng(0).normal(size=(len(labels), len(tags)))
    rows = Rows(tags, values, seconds(len(labels)), {"batch": labels, "step": labels})
    found = read_back(tmp_path, rows)
    assert found.tags == tags
    assert found.controls["batch"].tolist() == found.controls["step"].tolist() == labels.tolist()
    for line in csv.reader(io.StringIO(written(rows).decode())):
        for cell in line:
            if cell.startswith(("=", "+", "-", "@")):
                assert float(cell) < 0


def test_an_export_keeps_its_order_where_the_plant_clock_was_set_back(tmp_path):
    times = np.concatenate([seconds(30), seconds(30) + 10 * SECOND + 1])
    values = np.random.default_rng(0).normal(size=(60, 1))
    assert np.array_equal(read_back(tmp_path, Rows(("x",), values, times)).values, values)


@settings(derandomize=True, deadline=None, database=None)
@given(st.text("'=+-@ \t\",;a1\n", min_size=1).map(str.strip).filter(bool))
def test_any_text_survives_its_cell(text):
    (cell,) = next(csv.reader(io.StringIO(to_cell(text))))
    assert from_cell(cell) == text
