import tomllib

import pytest

from offnorm.agent.cli.rig.rewire import rewire
from offnorm.agent.cli.rig.scenario_file import load_scenario, scenario_player
from offnorm.agent.errors import InputError
from offnorm.sim.plant import MINUTE
from tests.support.mixer import mixer_rows, write_csv

PLANT = 'plant = "numerical"\nduration = "10h"\n'
CONFIG = """
[sources.plc]
url = "opc.tcp://192.0.2.1:4840"
[units.mixer]
source = "plc"
period = "1m"
model = "mixer.model"
on_delay = 9
running_tag = "ns=2;i=9"
[units.mixer.tags]
flow = "ns=2;i=1"
LT1 = { node = "ns=2;i=2", column = "level", range = [0, 100] }
PT1 = "nsu=urn:plant;s=pressure"
[units.boiler]
source = "plc"
period = "1m"
tags = { steam = "ns=2;i=3" }
"""


def play(folder, text):
    path = folder / "scenario.toml"
    path.write_text(text)
    scenario = load_scenario(path)
    return scenario_player(path, scenario, scenario.open_feed(), {})


def event(**keys):
    return "[[events]]\n" + "".join(f"{key} = {value!r}\n" for key, value in keys.items())


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "either a plant or a file"),
        ('plant = "numerical"', "give a duration"),
        (PLANT + "sead = 1", "did you mean 'seed'"),
        (PLANT + 'period = "1m"', "period does not apply to a plant"),
        (PLANT + event(at="1h", kind="bias", tag="l1"), "needs a size"),
        (PLANT + event(at="1h", kind="outage"), "needs a duration"),
        (PLANT + event(at="1h", kind="fault", number=1, tag="l1"), "takes no tag"),
        (PLANT + event(at="soon", kind="fault", number=1), "not a duration"),
        (PLANT + event(at="11h", kind="fault", number=1), "fault 1 is outside the scenario"),
        (PLANT + event(at="1h", kind="fault", number=7), "no fault 7"),
        (PLANT + event(at="1h", kind="freeze", tag="l3"), "no measured tag 'l3'"),
        (PLANT + event(at="1h", kind="bad", tag="l1", blame=["l1"]), "blame needs"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(tmp_path, text, complaint):
    with pytest.raises(InputError, match=f"scenario.toml: .*{complaint}"):
        play(tmp_path, text)


def test_an_event_in_a_file_can_be_placed_by_its_time(tmp_path):
    write_csv(tmp_path / "day.csv", mixer_rows(100))
    text = 'file = "day.csv"\n[[events]]\nat = 2026-01-01T01:30:00+01:00\nkind = "recorded"\n'
    _, events = play(tmp_path, text + event(at="0h", kind="freeze", tag="flow"))
    assert [each.at for each in events] == [30 * MINUTE, 0]


def test_a_configuration_is_rewired_to_the_simulator_alone(tmp_path):
    write_csv(tmp_path / "day.csv", mixer_rows(10))
    feed = play(tmp_path, 'file = "day.csv"')[0].feed
    config = tmp_path / "plant.toml"
    config.write_text(CONFIG)

    rewired = rewire(config, [], feed, tmp_path)
    document = rewired.document("opc.tcp://127.0.0.1:1")
    assert "192.0.2.1" not in repr(document)
    assert rewired.columns == {"flow": "flow", "LT1": "level", "PT1": "pressure"}
    ((name, unit),) = document["units"].items()
    assert (name, unit["on_delay"], unit["model"]) == ("mixer", 9, str(tmp_path / "mixer.model"))
    given = tomllib.loads(CONFIG)["units"]["mixer"]["tags"]["LT1"]
    assert unit["tags"]["LT1"] == given | {"node": "nsu=urn:offnorm:sim;s=level"}
    assert [note.split(",")[0] for note in rewired.notes] == [
        "mixer: runs without its running_tag",
        "boiler: left out",
    ]

    with pytest.raises(InputError, match="has no 'steam' for unit boiler"):
        rewire(config, ["boiler"], feed, tmp_path)
    config.write_text(CONFIG.replace("flow =", "flwo ="))
    with pytest.raises(InputError, match="did you mean 'flow'"):
        rewire(config, [], feed, tmp_path)
    config.write_text(CONFIG.replace('model = "mixer.model"', ""))
    with pytest.raises(InputError, match="no model to test"):
        rewire(config, [], feed, tmp_path)
