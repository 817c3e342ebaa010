"""A stop must hold, even if it comes just as a link fails."""

import asyncio
from contextlib import suppress

import pytest

from offnorm.agent.service import supervisor
from offnorm.agent.tasks import together


async def test_a_job_that_fails_as_it_is_stopped_does_not_hide_the_stop():
    started = asyncio.Event()

    async def job():
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            raise ConnectionError

    task = asyncio.create_task(together(job()))
    await started.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


async def test_a_part_that_misses_its_stop_is_told_again(monkeypatch):
    monkeypatch.setattr(supervisor, "_STOP_AGAIN_S", 0.01)
    started, parts = asyncio.Event(), supervisor.Supervisor()

    async def deaf_once():
        started.set()
        with suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        await asyncio.Event().wait()

    parts.start("deaf", supervisor.Part(deaf_once))
    await started.wait()
    await asyncio.wait_for(parts.stop_all_but({}), 10)
