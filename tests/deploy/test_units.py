import re
import shutil
import subprocess
from pathlib import Path

import pytest

from offnorm.agent.config.load import load_config

DEPLOY = Path(__file__).parents[2] / "deploy"
UNITS = ["offnorm.service", "offnorm-sim@.service"]


def analyze(*arguments):
    if not shutil.which("systemd-analyze"):
        pytest.skip("needs systemd-analyze")
    return subprocess.run(["systemd-analyze", *arguments], capture_output=True, text=True)


@pytest.mark.parametrize("unit", UNITS)
def test_exposure_is_at_most_one_and_a_half(unit):
    done = analyze("security", "--offline=true", DEPLOY / unit)
    assert float(re.search(r"Overall exposure level for \S+ ([\d.]+)", done.stdout)[1]) <= 1.5


@pytest.mark.parametrize("unit", UNITS)
def test_systemd_understands_every_line(unit, tmp_path):
    text = (DEPLOY / unit).read_text().replace("/opt/offnorm/current/bin/offnorm", "/bin/true")
    (tmp_path / unit).write_text(text)
    done = analyze("verify", "--man=no", tmp_path / unit)
    assert done.returncode == 0 and "offnorm" not in done.stdout + done.stderr


def test_the_example_loads_as_it_is_and_with_every_option_taken_up(tmp_path):
    assert not list(load_config(DEPLOY / "plant.toml").outputs.configured())
    text = re.sub(r"(?m)^#(?=[\w\[])", "", (DEPLOY / "plant.toml").read_text())
    (tmp_path / "plant.toml").write_text(text)
    config = load_config(tmp_path / "plant.toml")
    assert {keys[0] for keys, _ in config.outputs.configured()} == {"opcua", "mqtt", "webhook"}
    assert config.sources["plc"].security == "encrypt" and len(config.units) == 2
