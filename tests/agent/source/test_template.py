import tomllib

from offnorm.agent.source.browsing import Variable
from offnorm.agent.source.labels import TagInfo
from offnorm.agent.source.template import write_unit


def test_a_servers_text_stays_text_in_the_file():
    odd = 'a"\\\n[web]\x7f🙂'
    variables = [
        Variable((folder, name), f"s={folder}{name}", "Double", "number", "1", TagInfo(odd, odd))
        for folder, name in [("P1", "PV"), ("P2", "PV"), ("P2", odd)]
    ]
    document = tomllib.loads("\n".join(write_unit("u", "1s", variables, {})))
    assert list(document) == ["units"]
    assert document["units"]["u"]["tags"] == {
        "P1.PV": "s=P1PV",
        "P2.PV": "s=P2PV",
        odd: f"s=P2{odd}",
    }


def test_a_control_tag_that_changed_while_browsing_is_still_no_tag():
    flow, batch, later = (
        Variable((name,), f"s={name}", "Int32", "number", value, TagInfo("", ""))
        for name, value in [("flow", "5"), ("batch", "1"), ("batch", "2")]
    )
    lines = write_unit("u", "1s", [flow, batch], {"batch_tag": later})
    unit = tomllib.loads("\n".join(lines))["units"]["u"]
    assert (list(unit["tags"]), unit["idle_batch"]) == (["flow"], 0)
