"""Runs one job in a process of its own, which gives its memory back and can be killed."""

import asyncio
import signal
import sys
from asyncio.subprocess import PIPE
from contextlib import suppress
from pathlib import Path

from pydantic import TypeAdapter

from offnorm.agent.errors import OperationError
from offnorm.agent.learning.job import Job, Outcome
from offnorm.agent.times import SECOND, format_duration

# -P: whatever lies in the working directory is not imported.
COMMAND = (sys.executable, "-P", "-m", "offnorm.agent.training.worker")


async def run_job(job: Job, data_dir: Path, time_limit: int) -> tuple[Outcome, bytes]:
    """The outcome and the candidate's file. Raises OperationError if the process fails."""
    try:
        # In a group of its own, out of the way of Ctrl-C. Not in a session of its own: Linux shares
        # the CPU equally between sessions, whatever their nice values (sched(7), "autogroup").
        process = await asyncio.create_subprocess_exec(
            *COMMAND, data_dir, stdin=PIPE, stdout=PIPE, stderr=PIPE, process_group=0
        )
    except OSError as error:
        raise OperationError(f"its process did not start ({error.strerror})") from None
    assert process.stdin and process.stdout and process.stderr
    # Its input stays open: the process ends itself when that closes, as it does if we die.
    process.stdin.write(job.model_dump_json().encode() + b"\n")
    try:
        async with asyncio.timeout(time_limit / SECOND):
            answer, complaints = await asyncio.gather(process.stdout.read(), process.stderr.read())
            status = await process.wait()
    except TimeoutError:
        raise OperationError(
            f"it took over {format_duration(time_limit)}; raise training_time_limit"
        ) from None
    finally:
        process.stdin.close()
        with suppress(ProcessLookupError):
            process.kill()
        await process.communicate()
    if status < 0:
        hint = "; is the machine short of memory?" if status == -signal.SIGKILL else ""
        raise OperationError(f"its process was ended by signal {-status}{hint}")
    if status:
        last_words = complaints.decode(errors="replace").strip().rpartition("\n")[2]
        raise OperationError(last_words[:500] or f"its process ended with status {status}")
    head, _, content = answer.partition(b"\n")
    return TypeAdapter(Outcome).validate_json(head), content
