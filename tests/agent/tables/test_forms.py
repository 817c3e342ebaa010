"""A file as people really save it reads the same as a clean one, or says what is wrong."""

import csv
import gzip

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest

from offnorm.agent.errors import InputError
from offnorm.agent.tables import limits
from offnorm.agent.tables.formats import cells
from tests.support.files import (
    TAGS,
    assert_is_the_history,
    history,
    moments,
    read,
    save,
    text_of,
    values,
)

HEAD, *BODY = history()
CLEAN = text_of([HEAD, *BODY])


def with_numbers(change, delimiter=","):
    return text_of([HEAD, *([row[0], *map(change, row[1:])] for row in BODY)], delimiter)


def grouped(cell, group, mark):
    return f"{float(cell):,}".translate(str.maketrans({",": group, ".": mark}))


FORMS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "everything quoted": text_of([HEAD, *BODY], quoting=csv.QUOTE_ALL),
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": text_of([HEAD, *([*row, ""] for row in BODY)]),
    "decimal commas": with_numbers(lambda x: x.replace(".", ","), ";"),
    "quoted decimal commas": with_numbers(lambda x: x.replace(".", ",")),
    "thousands commas": with_numbers(lambda x: grouped(x, ",", ".")),
    "thousands points": with_numbers(lambda x: grouped(x, ".", ","), ";"),
    "thousands spaces": with_numbers(lambda x: grouped(x, "\u00a0", ","), ";"),
    "exponents": with_numbers(lambda x: f"{float(x):.10E}"),
    "typographic minus": with_numbers(lambda x: x.replace("-", "\u2212")),
    "negatives in brackets": with_numbers(lambda x: f"({x[1:]})" if x[0] == "-" else x),
    "trailing minus": with_numbers(lambda x: f"{x[1:]}-" if x[0] == "-" else x),
    "units in cells": with_numbers(lambda x: f"{x} m3/h"),
    "per cent in cells": with_numbers(lambda x: x.replace(".", ",") + "%", ";"),
    "title": "Line 2 trends\n\n" + CLEAN,
    "export details": "Site,North,,,\nFrom,2026-03-12,,,\nRows,60,,,\nStep,3,,,\n,,,,\n" + CLEAN,
    "units row": text_of([HEAD, ["UTC", "m3/h", "%", "kPa", "rpm"], *BODY]),
    "groups above the names": text_of([["", "Tank", "", "Fan", ""], HEAD, *BODY]),
    "ranges below the names": text_of([HEAD, ["High", 20, 100, 5, 3000], *BODY]),
    "empty rows": text_of([HEAD, BODY[0], [], [""] * 5, ["  "], *BODY[1:], [""] * 5, []]),
    "totals and a footer": text_of([HEAD, *BODY, ["Total", 1, 2, 3, 4], ["Printed by line 2"]]),
    "two exports pasted together": text_of([HEAD, *BODY[:35], HEAD, *BODY[30:]]),
    "newest first": text_of([HEAD, *BODY[::-1]]),
    "shuffled": text_of([HEAD, *(BODY[at] for at in np.random.default_rng(0).permutation(60))]),
    "unnamed time": CLEAN.removeprefix("time"),
    "time last": text_of(row[::-1] for row in [HEAD, *BODY]),
    "unnamed row numbers": text_of([["", *HEAD], *([at, *row] for at, row in enumerate(BODY))]),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_form_reads_as_the_clean_file(tmp_path, form):
    found = read(save(tmp_path, FORMS[form]))
    assert_is_the_history(found)
    assert sorted(found.columns) == sorted(TAGS)


def test_status_words_are_missing_and_truth_values_are_numbers(tmp_path):
    cells = ["1.5", "Bad Input", "", "#N/A", "inf", "TRUE", "false", "I/O Timeout", "2.5", "3.5"]
    rows = [["time", "x"], *([row[0], cell] for row, cell in zip(BODY, cells, strict=False))]
    nan = np.nan
    expected = [1.5, nan, nan, nan, nan, 1, 0, nan, 2.5, 3.5]
    np.testing.assert_array_equal(read(save(tmp_path, rows)).columns["x"], expected)


def test_text_columns_stay_text(tmp_path):
    columns = read(save(tmp_path, "lot,phase,x\n007,heat,1.5\n008,,2.5\n009,cool,3.5\n")).columns
    assert columns["lot"].tolist() == ["007", "008", "009"]
    assert columns["phase"].tolist() == ["heat", "", "cool"]


def test_a_file_without_times_loses_its_total_and_its_second_header(tmp_path):
    found = read(
        save(tmp_path, "batch,x\n1,1.5\n1,2.5\n1,3\n,\nbatch,x\n2,3.5\nTotal,10.5\nStd Dev,1\n")
    )
    assert found.times is None
    assert found.columns["x"].tolist() == [1.5, 2.5, 3, 3.5]


@pytest.mark.parametrize("first", [0, 1])
def test_a_pasted_export_with_its_columns_in_another_order_is_named(tmp_path, first):
    swapped = [[time, b, a, *rest] for time, a, b, *rest in [HEAD, *BODY[30:]]]
    with pytest.raises(InputError, match="line 32 starts another table"):
        read(save(tmp_path, [row[first:] for row in [HEAD, *BODY[:30], *swapped]]))


def test_a_column_of_many_different_words_is_text(tmp_path):
    words = [a + b for a in "abcdefghij" for b in "klmnop"]
    found = read(save(tmp_path, [[*HEAD, "lot"], *map(list.__add__, BODY, ([x] for x in words))]))
    assert found.columns["lot"].tolist() == words


def test_a_workbook_that_has_swapped_day_and_month_is_refused(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "plant.xlsx"
    book.active.append(HEAD)
    for time, row in zip(moments(60), values(60).tolist(), strict=True):
        swapped = time.replace(month=12, day=3, tzinfo=None)
        book.active.append([swapped if time.day == 12 else f"{time:%d/%m/%Y %H:%M}", *row])
    book.save(path)
    with pytest.raises(InputError, match=r"'13/03/2026 00:00'.*swapped day and month"):
        read(path)


def test_a_mark_that_reads_two_ways_needs_the_option(tmp_path):
    path = save(tmp_path, "a;b\n1.234;5\n2.345;6\n")
    with pytest.raises(InputError, match=r"'1\.234'.*--decimal"):
        read(path)
    assert read(path, decimal="point").columns["a"].tolist() == [1.234, 2.345]
    assert read(path, decimal="comma").columns["a"].tolist() == [1234, 2345]


def test_a_cell_with_the_other_mark_is_named_by_its_line(tmp_path):
    rows = [["Title"], HEAD, *BODY[:5], ["a remark"], [], [BODY[5][0], "12,5", *BODY[5][2:]]]
    with pytest.raises(InputError, match="line 10, column 'flow': '12,5' has a decimal comma"):
        read(save(tmp_path, rows))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_needs_its_name(tmp_path, encoding):
    path = save(tmp_path, "Température °C\n" + CLEAN, encoding=encoding)
    with pytest.raises(InputError, match=f"--encoding {encoding}"):
        read(path)
    assert_is_the_history(read(path, encoding=encoding))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        (text_of([HEAD]), "no row of column names with rows of data"),
        (text_of(BODY), "no row of column names with rows of data"),
        (CLEAN[:-20], "line 61 has 3 fields, not 5"),
        (CLEAN.replace(".", ","), "the header has 5 fields but the rows below it have 9"),
        (CLEAN.replace("level", "flow"), "2 columns are named 'flow'"),
    ],
)
def test_damage_is_named(tmp_path, content, cause):
    with pytest.raises(InputError, match=rf"plant\.csv: .*{cause}"):
        read(save(tmp_path, content))


@pytest.mark.parametrize("name", ["plant.xlsx", "plant.parquet", "plant.csv.gz", "plant.xls"])
def test_a_file_that_is_not_what_its_name_says_is_refused(tmp_path, name):
    with pytest.raises(InputError, match=name):
        read(save(tmp_path, CLEAN, name))


def test_gzip(tmp_path):
    path = tmp_path / "plant.csv.gz"
    path.write_bytes(gzip.compress(CLEAN.encode()))
    assert_is_the_history(read(path))


def test_a_workbook_and_the_choice_of_its_sheet(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "plant.XLSX"
    book.active.append(["Read me first"])
    sheet = book.create_sheet("March")
    for row in (["Line 2"], [], HEAD):
        sheet.append(row)
    for time, row in zip(moments(60), values(60).tolist(), strict=True):
        sheet.append([time.replace(tzinfo=None), *row])
    book.save(path)
    assert_is_the_history(read(path))
    book.copy_worksheet(sheet)
    book.save(path)
    with pytest.raises(InputError, match="--sheet"):
        read(path)
    assert_is_the_history(read(path, sheet="March"))


@pytest.mark.parametrize("zone", [None, "UTC", "Asia/Kolkata"])
def test_parquet(tmp_path, zone):
    times = pa.array(moments(60), pa.timestamp("ns", zone))
    table = pa.table({**dict(zip(TAGS, values(60).T, strict=True)), "__index_level_0__": times})
    pyarrow.parquet.write_table(table, tmp_path / "plant.parquet")
    assert_is_the_history(read(tmp_path / "plant.parquet"))


@pytest.mark.parametrize(
    ("module", "limit", "value"),
    [
        (cells, "MAX_BYTES", 100),
        (cells, "MAX_COLUMNS", 4),
        (limits, "MAX_ROWS", 59),
        (limits, "MAX_HELD_VALUES", 239),
    ],
)
def test_a_file_past_a_limit_is_refused(tmp_path, monkeypatch, module, limit, value):
    monkeypatch.setattr(module, limit, value)
    with pytest.raises(InputError, match="limit"):
        read(save(tmp_path, CLEAN))


def test_a_newest_first_file_of_many_blocks_keeps_each_value_with_its_time(tmp_path):
    head, *body = history(50_000)
    path = save(tmp_path, [head, *body[::-1]])
    assert path.stat().st_size > 2.5 * 2**20
    assert_is_the_history(read(path), 50_000)


def test_cells_with_line_breaks_survive_the_edges_of_blocks(tmp_path):
    head, *body = history(12_000)
    remark = "pump 2 checked,\n" * 30
    found = read(save(tmp_path, [[*head, "remark"], *([*row, remark] for row in body)]))
    assert_is_the_history(found, 12_000)


def test_damage_far_down_is_named_by_its_line(tmp_path):
    rows = [["Title"], *history(50_000)]
    rows[9], rows[49_999] = ["a remark"], rows[49_999][:3]
    with pytest.raises(InputError, match="line 50000 has 3 fields"):
        read(save(tmp_path, rows))
