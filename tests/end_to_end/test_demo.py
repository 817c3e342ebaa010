import asyncio
import signal
import subprocess
from dataclasses import replace
from urllib.request import ProxyHandler, build_opener

import pytest

from offnorm.agent.cli.rig import demo_folder
from offnorm.agent.cli.rig.demo import run_demo
from offnorm.agent.cli.rig.demo_folder import DemoFolder
from offnorm.agent.errors import InputError
from offnorm.agent.store.blocks import list_segments
from offnorm.agent.store.queries import list_alarms
from offnorm.sim import demo_stories
from offnorm.sim.plant import HOUR, MINUTE
from offnorm.sim.tennessee.recordings import DEMO_FAULT_ROWS
from tests.support.simulator import OFFNORM


def hurried(tell):
    def story(*arguments):
        told = tell(*arguments)
        *chapters, last = told.chapters
        return replace(told, chapters=[*(replace(c, rows_per_second=2000) for c in chapters), last])

    return story


async def test_each_fault_alarms_and_nothing_else_and_the_folder_serves_again(
    tmp_path, monkeypatch, capsys
):
    for plant, (unit, tell) in demo_stories.STORIES.items():
        monkeypatch.setitem(demo_stories.STORIES, plant, (unit, hurried(tell)))
    monkeypatch.setattr(demo_folder, "_DASHBOARD_PORT", 0)
    folder, said = DemoFolder(tmp_path / "a demo"), ""
    demo = asyncio.create_task(run_demo(["te", "penicillin"], folder, None))
    while "That was the story" not in said or said.count("alarm over") < 2:
        await asyncio.wait([demo], timeout=0.1)
        said += capsys.readouterr().out
        assert not demo.done(), (demo.result(), said)
    dashboard = said.partition("Dashboard: ")[2].split()[0]
    with build_opener(ProxyHandler({})).open(f"{dashboard}/healthz") as reply:
        assert reply.status == 200
    with pytest.raises(InputError, match="a demo is running"):
        folder.claim()
    demo.cancel()
    await demo

    with folder.database.read() as connection:
        for unit, tag, onset, period in [
            ("reactor", "reactor_coolant_valve", DEMO_FAULT_ROWS[0], 3 * MINUTE),
            ("fermenter", "agitator_power", 2 * 424 + 150, HOUR),
        ]:
            (alarm,) = list_alarms(connection, unit)
            start = list_segments(connection, unit)[0].start
            assert 0 <= (alarm.raised - start) / period - onset < 10
            assert tag in alarm.top_tags

    command = [*OFFNORM, "demo", "penicillin", "--data-dir", folder.path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as again:
        try:
            lines = []
            for line in again.stdout:
                lines.append(line.decode())
                if b"good ones" in line:
                    again.send_signal(signal.SIGINT)
            assert again.wait() == 0, lines
        finally:
            again.kill()
    said = "".join(lines)
    assert "Stopped" in said
    assert not any(words in said for words in ("Learning", "batch 37", "Traceback"))


def test_it_does_not_overwrite_a_real_configuration(tmp_path):
    (tmp_path / "plant.toml").write_text("mine")
    with pytest.raises(InputError, match="is not the demo's"):
        DemoFolder(tmp_path).claim()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
