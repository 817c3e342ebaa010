import json

import pytest

from offnorm.models.file import dumps
from tests.support.agent import offnorm, unit_table, write_config
from tests.support.mixer import TAGS, mixer_model, mixer_rows, write_csv

SCENARIO = """
file = "day.csv"
events = [
  { at = "1h", kind = "bias", tag = "level", size = 8, duration = "20m", blame = ["level"] },
  { at = "3h", kind = "bad", tag = "speed", duration = "20m" },
  { at = "4h", kind = "restart", duration = "10m" },
  { at = 2026-01-01T05:00:00Z, kind = "recorded", duration = "30m", within = "10m" },
]
"""


@pytest.fixture
def config(tmp_path):
    (tmp_path / "mixer.model").write_bytes(dumps(mixer_model()))
    write_csv(tmp_path / "day.csv", mixer_rows(400, pressure=(300, 330, 8)))
    unit = unit_table("mixer", TAGS, "1m", node=lambda tag: f"ns=7;s=X.{tag}", model="mixer.model")
    return write_config(tmp_path, "opc.tcp://127.0.0.1:1", unit)


def test_each_event_in_a_users_file_is_caught_by_the_real_agent(config, tmp_path):
    (scenario := tmp_path / "scenario.toml").write_text(SCENARIO)
    report = json.loads(offnorm("sim", "test", config, scenario, "--json"))

    assert report["passed"]
    bias, bad, _, recorded = report["events"]
    assert [event["outcome"] for event in report["events"]] == ["caught"] * 4
    assert bias["delay"] == (mixer_model().settings.on_delay - 1) * 60
    assert (bad["tags"], recorded["tags"][0]) == (["speed"], "pressure")
    assert report["scored"] == {"mixer": 390}  # all but the ten minutes of the restart
    assert not (tmp_path / "data").exists()


def test_a_missed_event_and_a_false_alarm_fail_the_run(config, tmp_path):
    event = '{ at = "1h", kind = "bias", tag = "level", size = 0.01, duration = "20m" }'
    (scenario := tmp_path / "scenario.toml").write_text(f'file = "day.csv"\nevents = [{event}]')
    error = offnorm("sim", "test", config, scenario, "--keep", tmp_path / "kept", status=1)

    assert "bias of 0.01 on level: missed; 1 false alarm" in error
    (alarm,) = json.loads(offnorm("alarms", tmp_path / "kept" / "plant.toml", "--json"))
    assert alarm["top_tags"][0] == "pressure"
