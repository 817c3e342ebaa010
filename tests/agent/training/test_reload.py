"""A reload takes effect wholly or not at all, whichever of its reads fails."""

import asyncio
from contextlib import asynccontextmanager
from copy import deepcopy
from itertools import count
from unittest.mock import patch

import pytest

from offnorm.agent.actions import RollBack
from offnorm.agent.config.load import load_config
from offnorm.agent.errors import InputError, OperationError
from offnorm.agent.service.agent import Agent
from offnorm.agent.store.queries import list_alarms, list_versions
from offnorm.agent.store.store import Store
from offnorm.models.file import dumps
from tests.support.agent import unit_table, write_config
from tests.support.mixer import TAGS, as_samples, mixer_model, mixer_rows
from tests.support.training import short_model


def configure(folder, **units):
    tables = [unit_table(name, TAGS, "1m", **keys) for name, keys in units.items()]
    return write_config(folder, "opc.tcp://127.0.0.1:1", *tables)


@asynccontextmanager
async def running(path):
    """In this process, with a source that dials nothing."""
    config = load_config(path)
    agent = Agent(path, config, store := Store(config.data_dir))
    with patch("offnorm.agent.source.collector.Collector.run", lambda _: asyncio.Event().wait()):
        try:
            await agent.start()
            yield agent
        finally:
            await agent.stop()
            await store.close()


async def standings(agent, *units):
    await agent.store.flush()
    found = await agent.store.read(lambda c: [v for name in units for v in list_versions(c, name)])
    return [(each.unit, each.origin, each.standing) for each in found]


async def test_a_reload_whose_reads_fail_from_any_point_on_changes_nothing(tmp_path):
    for name in ("first", "second"):
        (tmp_path / name).write_bytes(dumps(short_model()))
    first, second = {"model": "first"}, {"model": "second"}
    path = configure(tmp_path, same=second, changed=first, removed=first)
    async with running(path) as agent:
        agent.units["removed"].feed(as_samples(mixer_rows(40, first=2000, level=(0, 40, 9.0))))
        units, read, reloading = dict(agent.units), agent.store.read, asyncio.current_task()
        names = [*units, "added"]

        async def snapshot():
            memos = {key: value for key, value in agent.store.memos.items() if "unit/" in key}
            models = [unit.scorer.version.id for unit in agent.units.values()]
            return await standings(agent, *names), deepcopy(memos), models

        before = await snapshot()
        (tmp_path / "second").write_bytes(dumps(mixer_model()))
        configure(tmp_path, same=second, changed=first | {"on_delay": 9}, added=first)
        for good_reads in count():
            reads = count()

            async def failing(query, reads=reads, good_reads=good_reads):
                if asyncio.current_task() is reloading and next(reads) >= good_reads:
                    raise OperationError("disk I/O error")
                return await read(query)

            try:
                with patch.object(agent.store, "read", failing):
                    await agent.reload()
                break
            except InputError as error:
                assert "earlier settings still run: disk I/O error" in str(error)
            assert (agent.units, await snapshot()) == (units, before)
            assert all(agent.trainer._units[name].unit is unit for name, unit in units.items())
            assert "plc" in agent._sources and units["removed"].annunciator.standing
        assert good_reads >= 5
        assert agent.units["same"].scorer.model.settings == mixer_model().settings
        assert agent.units["changed"].scorer.model.settings.on_delay == 9
        assert agent.units["added"].scorer is not None
        await agent.store.flush()
        assert [alarm.cleared is not None for alarm in await read(list_alarms)] == [True]


async def test_a_unit_is_not_rebuilt_from_a_store_that_lacks_its_latest_version(tmp_path):
    (tmp_path / "first").write_bytes(dumps(short_model()))
    async with running(configure(tmp_path, mixer={"model": "first"})) as agent:
        (tmp_path / "first").write_bytes(dumps(mixer_model()))
        await agent.reload()
        await agent.store.flush()
        with patch.object(agent.store.writer, "commit", side_effect=OSError("disk full")):
            assert "not yet stored" in await agent.perform(RollBack(unit="mixer"), "engineer")
            await agent.reload()
            configure(tmp_path, mixer={"model": "first", "max_creep": 1})
            with pytest.raises(InputError, match="cannot change while the database cannot be"):
                await agent.reload()
        await agent.reload()
        assert agent.units["mixer"].scorer.version.id == 1
        assert [each[2] for each in await standings(agent, "mixer")] == ["active", "retired"]
