"""`train`, `score` and `evaluate`, with real models."""

import csv
import io
import json
import os
import subprocess
from datetime import timedelta

import numpy as np
import pytest
from typer.testing import CliRunner

from offnorm.agent.cli.main import app
from offnorm.agent.errors import InputError
from offnorm.agent.model_file import read_model
from offnorm.agent.tables.writer import Scored, ScoreWriter
from offnorm.models.errors import ModelError
from offnorm.models.rows import Rows
from tests.support.files import MINUTE, TAGS, history, micros, moments, save, text_of, values
from tests.support.simulator import OFFNORM


def offnorm(*words):
    result = CliRunner().invoke(app, [str(word) for word in words], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def score(*words):
    return list(csv.DictReader(io.StringIO(offnorm("score", *words))))


def indexes(rows):
    return [float(row["index"] or "nan") for row in rows]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    offnorm("train", save(folder, history(600)), "--out", folder / "plant.model")
    return folder / "plant.model"


def faulty():
    head, *body = history(120, seed=1)
    return [head, *body[:60], *([*row[:2], float(row[2]) + 10, *row[3:]] for row in body[60:])]


def test_an_untidy_file_gives_the_very_same_model(tmp_path, model):
    head, *body = history(600, form="%d.%m.%Y %H:%M")
    body = [[at, time, *(x.replace(".", ",") for x in row)] for at, (time, *row) in enumerate(body)]
    rows = [["Line 2"], ["No", *head], ["", "", "m3/h", "%", "kPa", "rpm"], *body[::-1]]
    path = save(tmp_path, "\ufeff" + text_of(rows, ";"))
    summary = offnorm("train", path, "--out", tmp_path / "again.model")
    assert (tmp_path / "again.model").read_bytes() == model.read_bytes()
    assert "of 600, every 3m" in summary
    assert "held-out" in summary


def test_options_reach_the_model(tmp_path):
    options = "--monitor pca --context Speed --false-rate 0.02 --on-delay 2 --off-delay 7"
    out = tmp_path / "m"
    offnorm("train", save(tmp_path, history(600)), "--out", out, "--period", "6m", *options.split())
    settings = read_model(out).settings
    assert (settings.monitors, settings.context) == (("pca",), ("speed",))
    assert (settings.false_rate, settings.on_delay, settings.off_delay) == (0.02, 2, 7)
    assert read_model(out).period == 6 * MINUTE


def test_training_for_a_unit_uses_its_names_and_settings(tmp_path):
    tags = "\n".join(
        f'T{at} = {{node = "i={at + 1}", column = "{c}"}}' for at, c in enumerate(TAGS)
    )
    config = save(
        tmp_path,
        '[sources.plc]\nurl = "opc.tcp://127.0.0.1:4840"\nsecurity = "none"\n'
        f'[units.fan]\nsource = "plc"\nperiod = "3m"\non_delay = 9\n[units.fan.tags]\n{tags}',
        "plant.toml",
    )
    out = tmp_path / "m"
    offnorm("train", save(tmp_path, history(600)), "--out", out, "--config", config)
    assert read_model(out).tags == ("T0", "T1", "T2", "T3")
    assert read_model(out).settings.on_delay == 9
    assert score(out, save(tmp_path, faulty()), "--config", config)[-1]["top_tag"] == "T1"


def test_failed_training_harms_nothing(tmp_path):
    out, data = save(tmp_path, "earlier", "plant.model"), save(tmp_path, history(20))
    with pytest.raises(ModelError):
        offnorm("train", data, "--out", out)
    with pytest.raises(InputError, match="would be overwritten"):
        offnorm("train", data, "--out", data)
    assert out.read_text() == "earlier"
    assert sorted(tmp_path.iterdir()) == [data, out]


def test_each_file_starts_afresh_and_tags_are_matched_by_name(tmp_path, model):
    first = save(tmp_path, faulty())
    second = save(tmp_path, [["extra", *row[::-1]] for row in faulty()], "=reversed.csv")
    rows = score(model, first, second)
    assert [row["time"] for row in rows] == 2 * [row[0] for row in faulty()[1:]]
    assert indexes(rows[:120]) == indexes(rows[120:])
    assert [row["alarm"] for row in (rows[30], rows[119], rows[120])] == ["0", "1", "0"]
    assert (rows[119]["top_tag"], rows[119]["file"]) == ("level", str(first))


def test_gaps_and_repeated_times_still_give_one_row_per_input_row(tmp_path, model):
    head, *body = history(100)
    body = [*body[:20], body[19], *body[21:60], *body[80:]]
    assert [r["time"] for r in score(model, save(tmp_path, [head, *body]))] == [r[0] for r in body]


def test_another_period_is_refused_unless_resampled(tmp_path, model):
    fast = save(tmp_path, history(58, step=timedelta(minutes=1)))
    with pytest.raises(InputError, match="1m apart, not 3m; pass --resample"):
        score(model, fast)
    assert len(score(model, fast, "--resample")) == 20


def test_a_missing_column_and_a_foreign_model_are_named(tmp_path, model):
    path = save(tmp_path, [row[:-1] for row in history()])
    with pytest.raises(InputError, match="no column 'speed'"):
        score(model, path)
    with pytest.raises(InputError, match="not an offnorm model"):
        score(path, path)


def test_an_exported_batch_unit_trains_and_scores_to_the_same_index(tmp_path):
    count = 12 * 44
    place = np.arange(count) % 44
    batches = np.array([f"=B{at // 44}" if at % 44 < 40 else "" for at in range(count)], object)
    batches[0] = "?"
    controls = {
        "batch": batches,
        "step": np.where(place < 15, "fill", "heat").astype(object),
        "running": np.where(place < 42, "1", "0").astype(object),
        "mode": np.full(count, "A", object),
    }
    times = np.array(micros(moments(count)))
    rows = Rows(tuple(TAGS), values(count) + place[:, None] / 7, times, controls)
    path, none, blank = tmp_path / "export.csv", np.full(count, -1), np.ones((count, 1))
    with path.open("wb") as out:
        writer = ScoreWriter(out, ["pca.t2"], tags=TAGS, controls=controls)
        never = none > 0
        writer.write(rows, Scored(none, blank[:, 0], never, none, TAGS, blank, blank, never, never))
    offnorm("train", path, "--out", tmp_path / "m")
    trained = read_model(tmp_path / "m")
    assert (trained.batch, trained.tags) == (True, tuple(TAGS))
    direct = trained.score(rows, trained.start())[0].index
    assert np.isnan(direct[:15]).all()
    assert np.isfinite(direct[44:84]).all()
    np.testing.assert_array_equal(indexes(score(tmp_path / "m", path)), direct)


def test_evaluate(tmp_path, model):
    words = ("evaluate", model, save(tmp_path, faulty()), "--fault-row", 61)
    found = json.loads(offnorm(*words, "--normal", save(tmp_path, history(seed=2), "n"), "--json"))
    assert found["detection_rate"] > 0.95
    assert (found["normal_rows"], found["faults_alarmed"]) == (120, 1)
    assert found["files"][0]["top_tag"] == "level"
    assert "1 of 1" in offnorm(*words)


def test_a_refusal_part_way_through_a_file_ends_with_one_line(tmp_path, model):
    path = save(tmp_path, [row[:-1] for row in history(50_000)], encoding="utf-16")
    command = [*OFFNORM, "score", model, path, "--encoding", "utf-16"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=200, check=False)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)


def test_a_closed_pipe_is_no_error(tmp_path, model):
    reading, writing = os.pipe()
    os.close(reading)
    command = [*OFFNORM, "score", model, save(tmp_path, history(2000))]
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, timeout=200, check=False)
    os.close(writing)
    assert done.returncode == 0
    assert b"Error" not in done.stderr


def test_a_found_mode_is_shown_with_the_span_that_leaves_it_out(tmp_path):
    head, *body = history(900)
    for row in body[300:600]:
        row[1:3] = float(row[1]) + 30, float(row[2]) - 50
    words = ("train", save(tmp_path, [head, *body]), "--out", tmp_path / "plant.model")
    span, summary = f"{body[300][0]}/{body[600][0]}", offnorm(*words)
    assert f"Mode 2      {span}" in summary
    assert "train again with --exclude START/END" in summary
    assert "Check" not in offnorm(*words, "--exclude", span)


def odd_history(count, seed):
    """With a totaliser, a pump's status in words, and a code in every 50th row."""
    head, *body = history(count, seed)
    total = np.cumsum([float(row[1]) for row in body]).round(3)
    for at, row in enumerate(body):
        row += [total[at], ("Running", "Stopped", "ON", "off")[at // 7 % 4]]
        row[2] = row[2] if at % 50 else -9999
    return [[*head, "FQ 1", "pump"], *body]


def test_the_summary_names_kinds_and_codes_and_what_to_expect(tmp_path):
    path, out = save(tmp_path, odd_history(1000, 0)), tmp_path / "m"
    summary = offnorm("train", path, "--out", out)
    assert "Counters, watched as rates: FQ 1." in summary
    assert "States, with two values: pump." in summary
    assert "Codes that count as missing (-9999), in 20 cells: level." in summary
    # The last 400 rows take 20 hours, so that one alarm in them would be 8.4 a week.
    assert "under 8.40 false alarms a week, and 0.0% of the time in alarm" in summary
    told = CliRunner().invoke(app, ["score", str(out), str(path)]).stderr
    assert "count as missing: 20 (in 'level')" in told


def test_options_correct_a_kind_and_name_codes(tmp_path):
    words = ("train", save(tmp_path, odd_history(600, 0)), "--out", out := tmp_path / "m")
    offnorm(*words, "--kind", "fq_1=Set-point", "--missing", "Level=-9999,0", "--missing", "flow=")
    model = read_model(out)
    assert model.kinds.kinds[4] == "set point"
    assert model.settings.codes == (("level", (-9999, 0)), ("flow", ()))


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--kind flow=tank", "no kind 'tank'; there are 'measurement'"),
        ("--kind counter", "names no column"),
        ("--kind flaw=counter", "--kind: no column 'flaw'; is it 'flow'"),
        ("--missing flow=none", "'none' is no list of numbers"),
        ("--missing flow=nan", "'nan' is no list of numbers"),
    ],
)
def test_a_wrong_correction_is_refused(tmp_path, option, message):
    with pytest.raises(InputError, match=message):
        offnorm("train", save(tmp_path, history(300)), "--out", tmp_path / "m", *option.split())


def test_a_unit_corrects_its_tags_in_the_configuration(tmp_path):
    config = save(
        tmp_path,
        '[sources.plc]\nurl = "opc.tcp://127.0.0.1:4840"\nsecurity = "none"\n'
        '[units.fan]\nsource = "plc"\nperiod = "3m"\n[units.fan.tags]\n'
        'flow = {node = "i=1", kind = "angle"}\nlevel = {node = "i=2", missing = [50]}',
        "plant.toml",
    )
    offnorm("train", save(tmp_path, history(600)), "--out", tmp_path / "m", "--config", config)
    kinds = read_model(tmp_path / "m").kinds
    assert kinds.kinds == ("angle", "measurement")
    assert kinds.is_code(np.array([[50.0, 50.0]])).tolist() == [[False, True]]


def test_many_stops_are_summed_up_and_hide_no_upset(tmp_path):
    head, *body = history(3000)
    for at, row in enumerate(body):
        row[1:3] = [x if at % 300 < 240 else 0 for x in row[1:3]]
        row[4] = float(row[4]) + 2000 * (1000 <= at < 1010)
    summary = offnorm("train", save(tmp_path, [head, *body]), "--out", tmp_path / "m")
    assert f"Normal      A stop, which is idle: 10 times, from {body[240][0]}," in summary
    assert "Set aside   10 stretches (600 rows): a stop" in summary
    assert "rows): an upset" in summary


def test_score_names_a_tag_that_never_moved_in_training_and_does_now(tmp_path):
    head, *body = history(300)
    shut = save(tmp_path, [[*head, "bypass"], *([*row, 0] for row in body)])
    offnorm("train", shut, "--out", (model := tmp_path / "plant.model"))
    opened = save(tmp_path, [["bypass", *head], *([1, *row] for row in body)], "opened.csv")
    notes = [CliRunner().invoke(app, ["score", str(model), str(f)]).stderr for f in (shut, opened)]
    assert ["has moved: bypass" in text for text in notes] == [False, True]


def test_training_follows_the_marks_in_an_export(tmp_path):
    head, *body = history(900)
    marks = [""] * 300 + ["fault"] * 40 + [""] * 260 + ["normal"] * 40 + [""] * 260
    rows = [[*head, "batch", "mode", "index", "alarm", "top_tag", "marked_as"]]
    for row, mark in zip(body, marks, strict=True):
        rows.append([*row[:2], float(row[2]) + 30 * bool(mark), *row[3:], *[""] * 5, mark])
    words = ("train", save(tmp_path, rows), "--out", tmp_path / "m")
    assert "860 of 860" in offnorm(*words)
    assert offnorm(*words, "--ignore", "marked_as").count("an upset") == 2


def test_evaluate_lists_each_known_fault(tmp_path, model):
    times = [row[0] for row in faulty()[1:]]
    events = [["start", "end", "name"], [*times[10:21:10], "none"], [*times[60::59], "leak"]]
    words = ("evaluate", model, save(tmp_path, faulty()), "--events", save(tmp_path, events, "e"))
    missed, caught = json.loads(offnorm(*words, "--json"))["events"]
    assert (missed["outcome"], caught["outcome"], caught["tags"][0]) == (
        "missed",
        "caught",
        "level",
    )
    assert caught["delay_seconds"] == 3 * 180
