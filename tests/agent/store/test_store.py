import asyncio
import shutil
import sqlite3
from contextlib import closing
from functools import partial

import numpy as np
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from offnorm.agent.errors import InputError
from offnorm.agent.pipeline.records import Alarm, Block, Event, LazyMemo, Mark, Memo
from offnorm.agent.store import buffer, queries, schema
from offnorm.agent.store.blocks import last_segment, list_segments, read_blocks, read_warm_up
from offnorm.agent.store.database import migrate, revision_of, writing_engine
from offnorm.agent.store.folder import copy_database, restore_database
from offnorm.agent.store.housekeeping import Housekeeping
from offnorm.agent.store.retention import Limits, used_bytes
from offnorm.agent.store.store import Store
from offnorm.agent.times import DAY
from offnorm.models.rows import Rows
from tests.support.mixer import (
    PERIOD,
    START,
    TAGS,
    Bench,
    as_samples,
    batch_labels,
    layout,
    mixer_rows,
)


@pytest.fixture
async def store(tmp_path):
    store = Store(tmp_path / "data")
    yield store
    await store.close()


def block(count, first=0, **layout_changes):
    rows = mixer_rows(count, first=first)
    return Block(layout(**layout_changes), rows, as_samples(rows).quality)


async def stored(store, unit="mixer"):
    await store.flush()
    segments = await store.read(partial(list_segments, unit=unit))
    return [list(read_blocks(store.database, segment)) for segment in segments]


async def stored_rows(store):
    blocks = [each for segment in await stored(store) for each in segment]
    return ((np.concatenate([each.times for each in blocks]) - START) // PERIOD).tolist()


def test_the_migrations_give_what_a_new_database_has(tmp_path):
    found = []
    for make in (schema.create, migrate):
        engine = writing_engine(path := tmp_path / make.__name__)
        with engine.begin() as connection:
            make(connection)
            assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []
            assert revision_of(connection, path) == schema.REVISION
            everything = "SELECT name, iif(type = 'table', NULL, sql) FROM sqlite_master"
            found.append(set(connection.exec_driver_sql(everything)))
        engine.dispose()
    assert found[0] == found[1]


async def test_a_lazy_memo_waits_for_the_next_commit_and_the_last_word_holds(store):
    await store.flush()
    store.put(LazyMemo("kept", 1))
    assert not store._due.is_set()
    for memo in (LazyMemo("gone", 1), Memo("gone", None), Memo("back", None), LazyMemo("back", 2)):
        store.put(memo)
    await store.flush()
    assert await store.read(queries.read_memos) == {"kept": 1, "back": 2}


async def test_samples_and_the_index_come_back_to_the_bit(store):
    bench, labels = Bench(["batch"]), batch_labels(["=A", "B'; --"])
    bench.feed(mixer_rows(66, controls={"batch": labels}, level=(10, 20, np.nan), flow=(50, 66, 9)))
    for record in bench.records:
        store.put(record)
    (put,), [[got]] = bench.of(Block), await stored(store)
    assert got.layout == put.layout
    np.testing.assert_equal(vars(got.rows), vars(put.rows))
    single = {key: np.float32(vars(put.judgement)[key]) for key in ("statistics", "limits")}
    np.testing.assert_equal(vars(got.judgement), vars(put.judgement) | single | {"changed": None})
    np.testing.assert_equal(got.quality, put.quality)
    assert await store.read(queries.list_alarms) == bench.of(Alarm)[-1:] != []


async def test_a_clock_that_steps_back_or_a_new_layout_overwrites_nothing(store):
    for each in (block(10), block(10, 10), block(10, 5), block(3, 15, period=2 * PERIOD)):
        store.put(each)
    assert [sum(len(b.rows) for b in segment) for segment in await stored(store)] == [20, 10, 3]


async def test_a_second_agent_is_refused(store, tmp_path):
    with pytest.raises(InputError, match="already running"):
        Store(tmp_path / "data")


async def test_the_journal_cannot_be_rewritten(store):
    store.put(Event("alarm.comment", "as said"))
    await store.flush()
    with closing(sqlite3.connect(store.database.path)) as other, pytest.raises(sqlite3.Error):
        other.execute("UPDATE events SET message = 'unsaid'")


@pytest.mark.parametrize("trouble", ["locked", "full"])
async def test_events_go_out_while_commits_fail_and_all_is_stored_afterwards(store, trouble):
    async def cap(pages):
        pragma = f"PRAGMA max_page_count = {pages}"
        await store.write(store.writer.transact, lambda c: c.exec_driver_sql(pragma).all())

    with closing(sqlite3.connect(store.database.path, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE") if trouble == "locked" else await cap(1)
        store.put(block(1000))
        store.put(Event("alarm.raised", "heard"))
        assert not await store.flush()
        assert [event.message for event in await store.journal.after(0)] == ["heard"]
        assert trouble in store.problems()[0].message
        store.put(block(10, 1000))
    await cap(10**9)
    assert await stored_rows(store) == list(range(1010))
    assert store.problems() == []
    assert len(await store.read(queries.list_events)) == len(await store.journal.after(0)) == 1


async def test_a_full_buffer_gives_up_the_oldest_samples_and_says_so(store, monkeypatch):
    monkeypatch.setattr(buffer, "MOST_SAMPLE_BYTES", 30_000)
    with closing(sqlite3.connect(store.database.path, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        store.put(Event("alarm.raised", "kept"))
        for first in range(0, 1000, 100):
            store.put(block(100, first))
        await store.flush()
        assert "being lost" in store.problems()[0].message
    assert await stored_rows(store) == list(range(700, 1000))
    assert [event.message for event in await store.read(queries.list_events)] == ["kept"]


@pytest.mark.parametrize(
    "unstorable", [Event("alarm.comment", "\udcff"), Memo("key", {1j}), Event("alarm.comment", [])]
)
async def test_a_record_that_cannot_be_stored_takes_no_other_with_it(store, unstorable):
    for record in (block(5), unstorable, Event("alarm.raised", "kept")):
        store.put(record)
    assert await stored_rows(store) == list(range(5))
    assert [event.message for event in await store.read(queries.list_events)] == ["kept"]


async def test_events_wait_in_order_through_a_restart(tmp_path):
    for number in range(2):
        store = Store(tmp_path)
        for each in "abc":
            store.put(Event("alarm.raised", f"{number}{each}"))
        await store.flush()
        events = await store.journal.after(0)
        await store.close()
    assert [event.message for event in events] == ["0a", "0b", "0c", "1a", "1b", "1c"]
    assert [event.id for event in events] == sorted({event.id for event in events})


async def test_a_file_that_is_no_database_is_set_aside(tmp_path):
    (tmp_path / "offnorm.db").write_bytes(b"rubbish " * 1000)
    store = Store(tmp_path)
    store.put(block(3))
    assert await stored_rows(store) == [0, 1, 2]
    assert "offnorm.damaged-1.db" in store.problems()[0].message
    assert (tmp_path / "offnorm.damaged-1.db").read_bytes() == b"rubbish " * 1000
    await store.close()


async def test_damage_found_while_running_costs_only_the_old_samples(tmp_path):
    store = Store(tmp_path)
    for record in (Memo("key", 1), Event("alarm.raised", "old"), block(5000)):
        store.put(record)
    await store.close()
    with (tmp_path / "offnorm.db").open("r+b") as file:
        file.seek(-60 * 4096, 2)
        file.write(b"\xff" * 60 * 4096)
    store = Store(tmp_path)
    store.put(block(10, 5000))
    await store.flush()
    assert await stored_rows(store) == list(range(5000, 5010))
    assert await store.read(queries.read_memos) == {"key": 1}
    assert [event.message for event in await store.read(queries.list_events)] == ["old"]
    assert (tmp_path / "offnorm.damaged-1.db").exists()
    await store.close()


@pytest.mark.parametrize(
    ("script", "complaint"),
    [
        ("CREATE TABLE orders (id)", "another program"),
        (
            "CREATE TABLE segments (id); CREATE TABLE alembic_version AS SELECT '9999' version_num",
            "newer offnorm",
        ),
    ],
)
def test_a_foreign_or_newer_database_is_refused_untouched(tmp_path, script, complaint):
    path = tmp_path / "offnorm.db"
    with closing(sqlite3.connect(path)) as other:
        other.executescript(script)
    before = path.read_bytes()
    with pytest.raises(InputError, match=complaint):
        Store(tmp_path)
    assert path.read_bytes() == before


async def test_a_warm_up_reaches_the_batchs_start_across_a_change_of_tags(store):
    rows = mixer_rows(66, controls={"batch": batch_labels("AB")})
    for part, tags in ((rows[:50], TAGS), (rows[50:], TAGS[::-1])):
        store.put(Block(layout(["batch"], tags=tags), part, as_samples(part).quality))
    await store.flush()
    blocks = await store.read(lambda db: read_warm_up(db, last_segment(db, "mixer"), 5))
    assert [each.rows.controls["batch"].tolist() for each in blocks] == [
        ["", *"B" * 14],
        [*"B" * 16],
    ]


async def test_old_samples_go_but_not_marked_faults_or_alarms(store):
    bench = Bench()
    bench.feed(mixer_rows(6000, level=(100, 150, 9)))
    for record in bench.records:
        store.put(record)
    store.put(
        Mark(1, "mixer", START + 100 * PERIOD, START + 150 * PERIOD, "fault", "shift B", "leak")
    )
    await store.flush()
    await Housekeeping(store, Limits(DAY, 30 * DAY, 10**9, fewest_samples=0)).prune_by_age()
    rows = await stored_rows(store)
    assert set(rows) >= {*range(100, 151), *range(6000 - 1440, 6000)}
    assert len(rows) < 1440 + 5 * 64
    assert await store.read(queries.list_alarms)


async def test_age_spares_the_samples_that_training_needs(store):
    store.put(block(3000))
    await store.flush()
    await Housekeeping(store, Limits(PERIOD, DAY, 10**9, fewest_samples=2000)).prune_by_age()
    assert 2000 <= len(await stored_rows(store)) < 2000 + 3 * 64


async def test_age_spares_whole_batches_and_marks_the_one_that_it_cuts(store):
    labels = batch_labels("ABCDEF", length=300)
    rows = mixer_rows(len(labels), controls={"batch": labels})
    store.put(Block(layout(["batch"]), rows, as_samples(rows).quality))
    await store.flush()
    limits = Limits(PERIOD, DAY, 10**9, fewest_samples=0, fewest_batches=3)
    await Housekeeping(store, limits).prune_by_age()
    [[left]] = await stored(store)
    kept = left.rows.controls["batch"].tolist()
    assert kept[:2] == ["?", "C"]
    assert kept[-909:] == batch_labels("DEF", length=300)


async def test_a_clock_that_leaps_years_ahead_deletes_nothing(store):
    for each in (block(1000), block(300, 10_000_000)):
        store.put(each)
    await store.flush()
    await Housekeeping(store, Limits(DAY, DAY, 10**9, fewest_samples=0)).prune_by_age()
    assert len(await stored_rows(store)) == 1300


async def test_the_database_stays_within_its_cap(store):
    housekeeping, rows = Housekeeping(store, Limits(999 * DAY, 999 * DAY, 2_000_000)), block(2000)
    for first in range(0, 80_000, 2000):
        later = Rows(rows.rows.tags, rows.rows.values, rows.times + first * PERIOD)
        store.put(Block(rows.layout, later, rows.quality))
        await store.flush()
        await housekeeping.prune_by_size()
        assert store.database.path.stat().st_size <= 2_000_000
    kept = await stored_rows(store)
    assert kept == list(range(kept[0], 80_000))
    assert len(kept) > 10_000


async def test_room_is_taken_from_a_unit_that_is_gone_and_then_from_the_largest(store):
    limits = Limits(999 * DAY, 999 * DAY, 2_000_000)
    for each in (block(1000, unit="slow"), block(1000, unit="gone"), block(30_000, unit="fast")):
        store.put(each)
    await store.flush()
    await Housekeeping(store, limits, {"slow", "fast"}).prune_by_size()
    slow, gone, fast = [
        sum(len(each.rows) for segment in await stored(store, unit) for each in segment)
        for unit in ("slow", "gone", "fast")
    ]
    assert slow == 1000
    assert gone < 64
    assert 10_000 < fast < 30_000


async def test_marked_periods_that_leave_no_room_for_samples_are_reported(store):
    store.put(Mark(1, "mixer", START, START + 30_000 * PERIOD, "fault", "shift B", "leak"))
    store.put(block(30_000))
    await store.flush()
    just_under_the_cap = int(await store.read(used_bytes) * 1.05)
    housekeeping = Housekeeping(store, Limits(999 * DAY, 999 * DAY, just_under_the_cap))
    await housekeeping.prune_by_size()
    assert "store_over_cap" in [problem.kind for problem in housekeeping.problems()]
    assert len(await stored_rows(store)) == 30_000


async def test_the_log_of_a_deleted_database_is_not_played_over_a_restored_one(store, tmp_path):
    store.put(block(100))
    await store.flush()
    copy_database(store.database.path, tmp_path / "copy.db")
    store.put(block(3000, 100))
    await store.flush()
    (killed := tmp_path / "killed").mkdir()
    shutil.copy(f"{store.database.path}-wal", killed)
    assert restore_database(tmp_path / "copy.db", killed) is None
    restored = Store(killed)
    assert await stored_rows(restored) == list(range(100))
    await restored.close()


async def test_a_backup_made_while_writing_restores(store, tmp_path):
    store.put(block(500))
    await store.flush()
    store.put(block(500, 500))
    copying = asyncio.to_thread(copy_database, store.database.path, tmp_path / "copy.db")
    await asyncio.gather(copying, store.flush())
    with pytest.raises(InputError, match="already running"):
        restore_database(tmp_path / "copy.db", tmp_path / "data")
    await Store(tmp_path / "other").close()
    assert restore_database(tmp_path / "copy.db", tmp_path / "other").exists()
    restored = Store(tmp_path / "other")
    assert await stored_rows(restored) in (list(range(500)), list(range(1000)))
    await restored.close()
