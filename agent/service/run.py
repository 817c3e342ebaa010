"""The life of the process: start, signals, and a stop that loses nothing."""

import asyncio
import gc
import logging
import signal
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from offnorm.agent.config.load import load_config
from offnorm.agent.errors import InputError
from offnorm.agent.service import systemd
from offnorm.agent.service.agent import Agent
from offnorm.agent.service.control import listening
from offnorm.agent.store.store import Store

log = logging.getLogger(__name__)


async def run(path: Path) -> None:
    signals: asyncio.Queue[int] = asyncio.Queue()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, number)
    # The default is six threads on two cores, and name look-ups that hang could take them all.
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(64))
    # Scoring and the writer let go of the interpreter in most NumPy and SQLite calls, and each
    # time a busy dashboard thread would keep it for the default 5 ms.
    sys.setswitchinterval(0.0002)
    config = load_config(path)
    store = Store(config.data_dir)
    agent = Agent(path, config, store)
    try:
        await agent.start()
        async with listening(agent):
            # All that was imported lives for good, so the collector need not walk it again.
            gc.freeze()
            log.info("ready: %s; data in %s", ", ".join(agent.units), config.data_dir)
            systemd.notify("READY=1")
            watchdog = asyncio.create_task(
                systemd.feed_watchdog(agent.turning, lambda: _headline(agent))
            )
            while await signals.get() == signal.SIGHUP:
                systemd.notify_reloading()
                with suppress(InputError):  # it stands as a health problem
                    await agent.reload()
                systemd.notify("READY=1")
            systemd.notify("STOPPING=1")
            watchdog.cancel()
    finally:
        await agent.stop()
        await store.close()
    log.info("stopped")


def _headline(agent: Agent) -> str:
    states = Counter(unit.state for unit in agent.status().units)
    return ", ".join(f"{count} {state.replace('_', ' ')}" for state, count in states.items())
