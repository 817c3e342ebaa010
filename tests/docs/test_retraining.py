"""The pages on retraining and on the back-test."""

import json
from pathlib import Path

from offnorm.agent.times import format_time, parse_time
from offnorm.models.file import dumps, loads
from offnorm.models.rows import Rows
from tests.support.agent import unit_table, write_config
from tests.support.manual import follow, offnorm
from tests.support.mixer import (
    PERIOD,
    START,
    TAGS,
    batch_labels,
    mixer_model,
    mixer_rows,
    write_csv,
)
from tests.support.simulator import node, simulator


def rows_from(time, batches, **shifts):
    labels, first = batch_labels(batches), (parse_time(time) - START) // PERIOD
    return mixer_rows(len(labels), 3, first, {"batch": labels}, **shifts)


def in_force():
    versions = json.loads(offnorm("models", "list", "plant.toml", "reactor", "--json"))
    return next(each for each in versions if each["standing"] == "active")


def test_backtest(folder):
    first = (parse_time("2025-03-31T12:00Z") - START) // PERIOD
    write_csv(folder / "year.csv", mixer_rows(1200, first=first, level=(900, 960, 8)))
    write_csv(folder / "batches.csv", rows_from("2025-03-31T16:00Z", range(1, 20)))
    Path("faults.csv").write_text("start,end,name\n2025-04-01 03:00,2025-04-01 04:00,steam trap")
    Path("reactor.model").write_bytes(dumps(mixer_model()))
    write_config(folder, "opc.tcp://127.0.0.1:1", unit_table("reactor", TAGS, "1m", learn_for="5h"))
    with follow("backtest.md") as page:
        assert "Faults caught 1 of 1" in page.run("--report")
        assert "steam trap" in Path("year.html").read_text()
        assert "1 supplied" in page.run("--model")
        assert "1 learned" in page.run("--config")
        assert "Idle" in page.run("--batch-column")
        assert "0 by an engineer" in page.run("--review-after")


def test_retraining(folder):
    """The reactor ran at another level for a while, and later had a fault."""
    march = rows_from("2026-03-02T00:00Z", range(1735, 1745), level=(0, 330, 6))
    april = rows_from("2026-04-01T00:00Z", range(1745, 1753), speed=(200, 220, 8))
    tables = [
        unit_table("reactor", TAGS, "1m", model="first.model", learn_for="2h"),
        unit_table("fermenter", TAGS, "1m", model="batch.model", batch_tag=node("batch")),
    ]
    Path("first.model").write_bytes(dumps(mixer_model()))
    Path("batch.model").write_bytes(dumps(mixer_model(batch=True)))
    file = write_csv(folder / "plant.csv", Rows.join([march, april]))
    with simulator(file) as server, follow("retraining.md", {"reactor 7": "reactor 1"}) as page:
        agent = page.start_agent(write_config(folder, server.url, *tables))
        agent.until(lambda: (agent.unit("reactor")["time"] or "") >= format_time(april.times[-1]))
        server.process.kill()  # so that no sample brings in a model unasked

        def outcome(words):
            """The model in force once the work in the background is done."""
            page.run(words)
            agent.until(lambda: "to do" not in offnorm("models", "list", "plant.toml", "reactor"))
            return in_force()

        assert "supplied" in page.run("models list")
        page.run("--fault")
        assert agent.alarms("reactor")[-1].fault == "fouled cooler"
        _, taught = outcome("--normal --since")["details"]["modes"]
        assert "batch 1742 marked bad" in page.run("--batch")
        page.swaps["reactor 3"] = f"reactor {taught['id']}"
        assert len(outcome("retire-mode")["details"]["modes"]) == 1
        relearned = outcome("relearn")
        assert relearned["details"]["start"] >= april.times[0]
        page.run("rebaseline")
        assert "level" in offnorm("models", "list", "plant.toml").partition("to do")[2]
        assert "re-baselining level is cancelled" in page.run("cancel")

        latest = outcome("offnorm retrain")
        assert "smallest bias caught: flow" in page.run("models compare")
        page.run("models promote")
        assert in_force()["id"] == 1
        page.run("models rollback")
        assert in_force()["id"] == latest["id"]
        page.run("models import")
        assert in_force()["origin"] == "imported"
    assert loads(Path("reactor.model").read_bytes()).summary.rows == latest["details"]["rows"]
