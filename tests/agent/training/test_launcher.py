"""The training process itself."""

import asyncio
import json
import os
import subprocess
import sys

import pytest

from offnorm.agent.errors import OperationError
from offnorm.agent.learning.job import Job, Order, Purpose
from offnorm.agent.times import DAY, SECOND
from offnorm.agent.training import launcher
from tests.support.mixer import layout


def job():
    facts = {"settings": {}, "max_creep": 1, "to_collect": 100, "now": 0, "tried": None}
    order = Order(purpose=Purpose.LEARN)
    return Job(order=order, alarm_keys=[], layout=layout(), current=None, **facts)


async def test_a_process_that_fails_gives_its_last_words(tmp_path):
    with pytest.raises(OperationError, match=r"^[^\n]*cannot read [^\n]*offnorm.db[^\n]*$"):
        await launcher.run_job(job(), tmp_path, DAY)


@pytest.mark.parametrize(
    ("code", "limit", "words"),
    [
        ("import time; time.sleep(600)", SECOND // 5, "took over 200ms"),
        ("import os; os.kill(os.getpid(), 9)", DAY, "signal 9"),
    ],
)
async def test_a_process_that_hangs_or_is_killed_is_reported(
    tmp_path, monkeypatch, code, limit, words
):
    monkeypatch.setattr(launcher, "COMMAND", (sys.executable, "-c", code))
    with pytest.raises(OperationError, match=words):
        await launcher.run_job(job(), tmp_path, limit)


async def test_the_process_stays_in_our_session_so_that_its_nice_value_counts(
    tmp_path, monkeypatch
):
    code = "import os; exit(f'{os.getsid(0)} {os.getpgrp() == os.getpid()}')"
    monkeypatch.setattr(launcher, "COMMAND", (sys.executable, "-c", code))
    with pytest.raises(OperationError, match=f"^{os.getsid(0)} True$"):
        await launcher.run_job(job(), tmp_path, DAY)


async def test_what_a_library_prints_does_not_spoil_the_answer(tmp_path, monkeypatch):
    code = """
import os, runpy, sys, types
from offnorm.agent.learning.job import NoCandidate
def work(job, records):
    os.write(1, b"** On entry to DLASCL parameter number 4 had an illegal value")
    return NoCandidate(cause="nothing to do", why="nothing"), b"file"
sys.modules["offnorm.agent.learning.candidates.making"] = types.SimpleNamespace(work=work)
runpy.run_module("offnorm.agent.training.worker", run_name="__main__")
"""
    monkeypatch.setattr(launcher, "COMMAND", (sys.executable, "-c", code))
    outcome, content = await launcher.run_job(job(), tmp_path, DAY)
    assert (outcome.why, content) == ("nothing", b"file")


async def test_the_process_ends_when_the_agent_does(tmp_path):
    """The agent's death closes the pipe. Had the job run on, it would have complained."""
    pipe = subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *launcher.COMMAND, tmp_path, stdin=pipe, stderr=pipe
    )
    _, complaints = await process.communicate(job().model_dump_json().encode() + b"\n")
    assert (process.returncode, complaints) == (1, b"")


def test_the_service_imports_neither_scipy_nor_the_scheduler():
    code = "import json, sys, offnorm.agent.service.run; print(json.dumps(list(sys.modules)))"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True)
    assert not {"scipy", "apscheduler", "offnorm.agent.learning.candidates"} & set(
        json.loads(done.stdout)
    )
