"""How the rig's commands run: their children, and a clean stop on Ctrl-C or SIGTERM."""

import asyncio
import logging
import os
import signal
import sys
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from offnorm.agent.errors import InputError, OperationError

T = TypeVar("T")
_STOP_SECONDS = 30


def run_until_stopped(work: Coroutine[Any, Any, T], narrate: bool = False) -> T | None:
    """The work's result, or None if a signal stopped it. `narrate` shows the simulator's log."""
    # Whatever asyncua would log with a traceback reaches the user as one line of ours.
    logging.getLogger("asyncua").setLevel(logging.CRITICAL)
    if narrate:
        logging.getLogger("offnorm.sim").addHandler(logging.StreamHandler())
        logging.getLogger("offnorm.sim").setLevel(logging.INFO)
    return asyncio.run(_guard(work))


async def _guard(work: Coroutine[Any, Any, T]) -> T | None:
    task = asyncio.create_task(work)

    def stop() -> None:
        # A second Ctrl-C must not cut the cleaning up short.
        if not task.cancelling():
            task.cancel()

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN or number != signal.SIGHUP:  # nohup
            asyncio.get_running_loop().add_signal_handler(number, stop)
    await asyncio.wait([task])
    return None if task.cancelled() else task.result()


class Child:
    """An `offnorm` command that runs in a process of its own and writes to a log file."""

    def __init__(self, name: str, process: asyncio.subprocess.Process, log: Path) -> None:
        self._name = name
        self._process = process
        self._log = log

    def check_running(self) -> None:
        if self._process.returncode is not None:
            raise self._failure()

    async def finish(self) -> None:
        if await self._process.wait():
            raise self._failure()

    def _failure(self) -> Exception:
        status = self._process.returncode
        lines = self._log.read_text(errors="replace").splitlines() or [""]
        if status in (1, 2) and lines[-1].startswith("offnorm: "):
            return (InputError if status == 2 else OperationError)(lines[-1].split(": ", 1)[1])
        return OperationError(f"`offnorm {self._name}` ended with status {status}: {lines[-1]}")


@asynccontextmanager
async def child(log: Path, *arguments: str | Path) -> AsyncIterator[Child]:
    """Run `offnorm ARGUMENTS`, and stop it cleanly when the block ends."""
    # -P: a folder called "models" or "sim" where the user stands must not shadow ours.
    command = [sys.executable, "-P", "-m", "offnorm.agent.cli.rig.child", *arguments]
    # Under systemd, the child must not speak for the service.
    environment = {key: value for key, value in os.environ.items() if key != "NOTIFY_SOCKET"}
    with log.open("wb") as file:
        process = await asyncio.create_subprocess_exec(
            *command,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=file,
            stderr=file,
            env=environment,
            start_new_session=True,  # Ctrl-C is ours, so that things stop in order
        )
    try:
        yield Child(str(arguments[0]), process, log)
    finally:
        with suppress(ProcessLookupError):
            process.terminate()
            try:
                await asyncio.wait_for(process.wait(), _STOP_SECONDS)
            except TimeoutError:
                process.kill()
                await process.wait()
