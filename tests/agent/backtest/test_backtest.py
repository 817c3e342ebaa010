"""`offnorm backtest`, on a unit whose rows are a minute apart from 1 January on."""

import json

import numpy as np
import pytest

from offnorm.agent.backtest.memory import MemoryStore
from offnorm.agent.backtest.run import STEP_ROWS
from offnorm.agent.errors import InputError
from offnorm.agent.pipeline.records import Block, Mark
from offnorm.agent.store.retention import Limits
from offnorm.agent.times import DAY, format_time
from offnorm.models.file import dumps
from tests.support.agent import csv_rows, unit_table, write_config
from tests.support.manual import offnorm
from tests.support.mixer import (
    PERIOD,
    START,
    TAGS,
    as_samples,
    batch_labels,
    layout,
    mixer_model,
    mixer_rows,
    write_csv,
)
from tests.support.training import plant, short_model, training_bench


def at(row):
    return format_time(START + row * PERIOD)


def events(folder, *faults):
    lines = [f"{at(start)},{at(stop)},{name}" for name, start, stop in faults]
    (path := folder / "events.csv").write_text("\n".join(["start,end,name", *lines]))
    return path


def saved(folder, model):
    (path := folder / "first.model").write_bytes(dumps(model))
    return path


def backtest(folder, rows, *options):
    """The findings and the scores."""
    data, scores = write_csv(folder / "plant.csv", rows), folder / "scores.csv"
    found = json.loads(offnorm("backtest", data, "--json", "--scores", scores, *options))
    return found, csv_rows(scores.read_text())


def column(scores, name):
    return np.array([float(row[name] or "nan") for row in scores])


def test_it_says_what_a_manager_asks(tmp_path):
    rows = mixer_rows(3000, level=(1600, 1700, 8.0), speed=(2500, 2530, 8.0))
    rows.values[2000:2100] = np.nan
    known = events(tmp_path, ("unseen", 2020, 2050), ("leak", 1600, 1700), ("faint", 2300, 2320))
    options = "--learn-until", at(1400), "--events", known, "--false-rate", 0.001
    found, scores = backtest(tmp_path, rows[np.arange(3000) // 60 != 45], *options)
    leak, unseen, faint = found["faults"]
    assert (leak["outcome"], leak["delay_seconds"], leak["tags"][0]) == ("caught", 180, "level")
    assert (unseen["outcome"], faint["outcome"]) == ("missed: not watched", "missed")
    assert [row["time"] for row in scores if row["announced"] == "1"] == [at(1603), at(2503)]
    assert found["not_watched_seconds"] == {
        "too few tags have a good value": 6000,
        "the files have no rows": 3600,
    }
    normal = np.isfinite(column(scores, "index"))
    normal[200:300] = normal[900:920] = False
    assert (found["false_alarms"], found["normal_seconds"]) == (1, 60 * normal.sum())
    assert found["false_alarms_per_week"] == pytest.approx(7 * 1440 / normal.sum())
    assert found["share_in_alarm"] == pytest.approx(column(scores, "alarm")[normal].mean())
    assert "tags_bad" in [each["kind"] for each in found["health"]]


def test_evaluate_gives_the_same_table(tmp_path):
    rows = mixer_rows(600, level=(100, 400, 8.0))
    known = events(tmp_path, ("leak", 100, 200), ("the same leak", 300, 400))
    model = saved(tmp_path, mixer_model())
    found, _ = backtest(tmp_path, rows, "--model", model, "--events", known)
    assert [each["outcome"] for each in found["faults"]] == [
        "caught",
        "missed: an alarm stood already",
    ]
    words = tmp_path / "plant.csv", "--events", known
    assert json.loads(offnorm("evaluate", model, *words, "--json"))["events"] == found["faults"]
    tables = offnorm("evaluate", model, *words), offnorm("backtest", "--model", model, *words)
    assert len({table.partition("\n\n")[0] for table in tables}) == 1


def test_it_repeats_exactly_and_knows_of_no_fault_before_its_end(tmp_path):
    data = write_csv(tmp_path / "plant.csv", mixer_rows(2200))
    known = "--events", events(tmp_path, ("faint", 1205, 1333))

    def run(*options):
        files = tmp_path / "scores.csv", tmp_path / "report.html"
        words = "--learn-until", at(400), "--retrain", "6h", "--scores", files[0]
        said = offnorm("backtest", data, *words, "--report", files[1], *options)
        return said, *(file.read_text() for file in files)

    first, blind = run(*known), run()[1].splitlines()
    assert run(*known) == first
    assert first[1].splitlines()[: 1 + 1333 - 400] == blind[: 1 + 1333 - 400]
    assert first[1].splitlines() != blind


async def test_it_retrains_as_the_agent_does_from_its_database(tmp_path):
    rows = mixer_rows(1920, level=(700, 760, 8.0))
    model = saved(tmp_path, short_model())
    found, scores = backtest(tmp_path, rows, "--model", model, "--retrain", "384m")
    async with training_bench(plant(tmp_path, model=model)) as bench:
        for start in range(0, len(rows), STEP_ROWS):
            if start and not start % 384:
                await bench.run_schedule()
            await bench.feed(rows[start : start + STEP_ROWS])
        versions, index = await bench.versions(), await bench.column("index")
    assert len(set(column(scores, "model"))) > 2
    assert [each["rows"] for each in found["models"]] == [v.details["rows"] for v in versions]
    np.testing.assert_allclose(column(scores, "index"), index, rtol=1e-6)


def test_a_unit_teaches_itself_with_the_settings_of_its_configuration(tmp_path):
    table = unit_table("mixer", TAGS[:5], "1m", learn_for="5h", on_delay=9, retrain="0 */6 * * *")
    config = write_config(tmp_path, "opc.tcp://127.0.0.1:1", table)
    rows = mixer_rows(1300, level=(1200, 1300, 9.0))
    found, scores = backtest(tmp_path, rows, "--config", config, "--timezone", "Asia/Kolkata")
    assert found["not_watched_seconds"] == {"no model yet": 350 * 60}
    assert [each["origin"] for each in found["models"][:2]] == ["learned", "retrained"]
    assert found["models"][1]["time"] == "2026-01-01T12:30:00Z"
    assert (scores[0]["model"], scores[1208]["announced"]) == ("", "1")


def test_a_batch_unit_swaps_between_batches(tmp_path):
    labels = batch_labels(range(1, 41))
    rows = mixer_rows(len(labels), controls={"batch": labels}, level=(35 * 33 + 15, 36 * 33, 12.0))
    known = events(tmp_path, ("leak", 35 * 33 + 15, 36 * 33))
    options = "--batch-column", "batch", "--learn-until", at(12 * 33), "--retrain", "4h"
    found, scores = backtest(tmp_path, rows, *options, "--events", known)
    assert (found["faults"][0]["caught"], found["idle_seconds"]) == (True, 28 * 3 * 60)
    assert len({row["model"] for row in scores}) > 1
    in_batches = {(row["batch"], row["model"]) for row in scores if row["batch"]}
    assert (len(in_batches), found["not_watched_seconds"]) == (28, {})


def test_an_engineer_calls_normal_what_has_stood_outside_the_known_faults(tmp_path):
    rows = mixer_rows(1500, first=2000, speed=(100, 500, 8.0), level=(800, 1500, 6.0))
    known = events(tmp_path, ("slip", 2100, 2500))
    options = "--model", saved(tmp_path, mixer_model()), "--events", known
    found, scores = backtest(tmp_path, rows, *options, "--review-after", "3h")
    assert (found["decisions"], found["models"][-1]["origin"]) == (1, "taught")
    assert column(scores, "alarm")[110:500].all() and not column(scores, "alarm")[1100:].any()
    assert backtest(tmp_path, rows, *options)[0]["decisions"] is None


def test_files_join_in_the_order_of_their_times(tmp_path):
    rows, model = mixer_rows(500, first=2000), saved(tmp_path, mixer_model())
    _, whole = backtest(tmp_path, rows, "--model", model)
    later = write_csv(tmp_path / "later.csv", rows[200:])
    _, joined = backtest(tmp_path, rows[:300], "--model", model, later)
    np.testing.assert_allclose(column(joined, "index"), column(whole, "index"))


@pytest.mark.parametrize(
    ("lines", "options", "cause"),
    [
        (["2025-01-01,2025-01-02,old"], [], "line 2: 'old', from 2025-01-01.* outside the data"),
        (["2026-01-01 03:00,2026-01-01 02:00,x"], [], "line 2: the end, .* is not later than"),
        (["2026-01-01 03:00,soon,x"], [], "line 2: the end is 'soon', which is no time"),
        (["01/02/2026 03:00,01/03/2026 04:00,x"], [], "read two ways"),
        ([], ["--learn-until", at(50)], "too few rows to learn from: 50"),
        ([], ["--learn-until", at(999)], "leaves nothing to watch"),
        ([], ["--learn-until", at(0)], "leaves nothing to learn from"),
        ([], ["--learn-until", at(200), "--since", at(999)], "no row lies in the chosen time"),
        ([], [], "too little to learn from: 300 of 1,440 samples"),
        ([], ["--learn-until", at(200), "--retrain", "weekly"], "not a crontab line"),
        ([], ["--learn-until", at(200), "--context", "flo"], "is it 'flow'"),
        ([], ["--scores", "plant.csv"], "would be overwritten"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(tmp_path, monkeypatch, lines, options, cause):
    monkeypatch.chdir(tmp_path)
    write_csv(tmp_path / "plant.csv", mixer_rows(300))
    (tmp_path / "events.csv").write_text("\n".join(["start,end,name", *lines]))
    known = ["--events", "events.csv"] if lines else []
    with pytest.raises(InputError, match=f"^[^\n]*{cause}[^\n]*$"):
        offnorm("backtest", "plant.csv", "--scores", "out.csv", *known, *options)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["events.csv", "plant.csv"]


def test_events_as_a_spreadsheet_saves_them_give_the_same_result(tmp_path):
    rows, model = mixer_rows(400, level=(100, 200, 8.0)), saved(tmp_path, mixer_model())
    clean, _ = backtest(
        tmp_path, rows, "--model", model, "--events", events(tmp_path, ("Ä", 100, 200))
    )
    text = (
        "\ufeffName;Start;End;Remark\r\n;;;\r\nÄ ;01.01.2026 02:40;01.01.2026 04:20;seen\r\n;;;\r\n"
    )
    (tmp_path / "events.csv").write_text(text)
    options = "--events", tmp_path / "events.csv", "--timezone", "Europe/Berlin"
    assert backtest(tmp_path, rows, "--model", model, *options)[0] == clean


def test_the_samples_held_are_bounded_but_a_confirmed_fault_stays():
    def held(limits):
        store = MemoryStore(layout(), limits)
        store.put(Mark(1, "mixer", START, START + 10 * PERIOD, "fault", "engineer", "leak"))
        for first in range(0, 40_000, 2000):
            samples = as_samples(mixer_rows(2000, first=first))
            store.put(Block(layout(), samples.rows, samples.quality))
        (segment,) = store.segments()
        return segment.start, store.count(segment), store.over_limit

    assert held(Limits(DAY, DAY, 2**30, fewest_samples=5000)) == (START, 8000, False)
    assert held(Limits(99 * DAY, 99 * DAY, 8 * len(TAGS) * 5000)) == (START, 6000, True)


def test_a_tags_codes_can_be_named_as_for_train(tmp_path):
    rows, first = mixer_rows(1700), ("--learn-until", at(1400))
    rows.values[1500:1560, TAGS.index("level")] = 30.0
    assert backtest(tmp_path, rows, *first)[0]["false_alarms"]
    assert not backtest(tmp_path, rows, *first, "--missing", "Level=30")[0]["false_alarms"]
    with pytest.raises(InputError, match="--kind: no column 'lever'"):
        backtest(tmp_path, rows, "--kind", "lever=counter")
