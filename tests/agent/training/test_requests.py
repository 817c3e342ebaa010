"""What becomes of a request that has to wait."""

from unittest.mock import patch

import pytest

from offnorm.agent.actions import Relearn
from offnorm.agent.errors import InputError, OperationError
from offnorm.agent.store.queries import list_marks
from tests.support.mixer import PERIOD, mixer_model, mixer_rows
from tests.support.training import NAME, plant, short_model, training_bench

END = 10_000


async def test_a_waiting_request_can_be_cancelled_for_good(tmp_path):
    config, rows = plant(tmp_path, model=short_model(), learn_for="300m"), mixer_rows(450)
    async with training_bench(config) as bench:
        await bench.feed(rows[:50])
        await bench.act("relearn")
        for tag in ("flow", "level"):
            await bench.act("rebaseline", tag=tag)
        with pytest.raises(InputError, match="did you mean 'level'"):
            await bench.act("cancel", tag="levl")
        assert await bench.act("cancel", tag="flow") == "re-baselining flow is cancelled"
        assert bench.trainer.outlook(NAME)["owed"] == ["learning afresh", "re-baselining level"]
        await bench.act("cancel")
        assert [event.who for event in await bench.events("model.cancelled")] == ["engineer"] * 3
    async with training_bench(config) as bench:
        with pytest.raises(InputError, match="no request that is waiting"):
            await bench.act("cancel")
        await bench.feed(rows[50:])
        await bench.run_schedule()
        assert [each.origin for each in await bench.versions()] == ["supplied", "retrained"]


async def test_cancelling_stops_the_job_and_ends_the_report_of_its_failure(tmp_path):
    async with training_bench(plant(tmp_path, model=short_model())) as bench:
        await bench.feed(mixer_rows(100))
        with patch(
            "offnorm.agent.training.trainer.run_job", side_effect=OperationError("it crashed")
        ):
            await bench.act("rebaseline", tag="level", since=bench.at(0))
        assert "training_failed" in bench.problems
        await bench.ask("rebaseline", tag="level", since=bench.at(1))
        bench.trainer._start_work()
        await bench.act("cancel")
        assert (len(await bench.versions()), bench.problems) == (1, {})


async def test_what_follows_from_a_mark_is_not_cancelled(tmp_path):
    async with training_bench(plant(tmp_path, model=mixer_model())) as bench:
        await bench.feed(mixer_rows(60, first=2000, level=(40, END, 6.0)))
        await bench.act("verdict", verdict="normal")
        with pytest.raises(InputError, match="mark that period again"):
            await bench.act("cancel")


async def test_a_request_that_an_import_overtakes_is_cancelled_in_the_journal(tmp_path):
    async with training_bench(plant(tmp_path, model=short_model())) as bench:
        await bench.feed(mixer_rows(10))
        await bench.act("relearn")
        await bench.load(plant(tmp_path, model=mixer_model()))
        (event,) = await bench.events("model.cancelled")
        assert event.message == "learning afresh is cancelled: version 2 was supplied"


async def test_marks_outlive_a_damaged_database(tmp_path):
    async with training_bench(plant(tmp_path, model=short_model())) as bench:
        await bench.feed(mixer_rows(500))
        await bench.act("mark", kind="bad", since=bench.at(100), until=bench.at(120))
        await bench.run_schedule()
        await bench.store.flush()
        bench.store.on_replaced, bench.store.database.damaged = bench.trainer.save_again, True
        with patch("offnorm.agent.store.writer.salvage"):
            await bench.store.flush()
        assert len(await bench.read(list_marks, NAME)) == 1
        await bench.feed(mixer_rows(10, first=500))
        assert (bench.active.id, (await bench.stored_model()).tags) == (2, bench.model.tags)


async def test_a_request_outlives_a_slip_in_the_configuration(tmp_path):
    rows = mixer_rows(300, first=2000, level=(100, END, 5.0))
    async with training_bench(plant(tmp_path, model=mixer_model())) as bench:
        await bench.feed(rows[:110])
        await bench.act("rebaseline", tag="level")
        await bench.load(plant(tmp_path, period=2 * PERIOD))
        await bench.load(plant(tmp_path))
        await bench.feed(rows[110:])
        assert bench.active.origin == "rebaselined"


@pytest.mark.parametrize("since", ["0001-01-01T00:00+23:00", "9999-12-31T23:00-23:00"])
def test_a_time_at_the_end_of_the_calendar_is_refused(since):
    with pytest.raises(ValueError, match="outside 1900 to 9000"):
        Relearn(unit=NAME, since=since)
