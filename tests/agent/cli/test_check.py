import re

import pytest

from offnorm.agent.errors import InputError
from tests.support.manual import offnorm

COPIED = """
[sources.plc]
url = "opc.tcp://127.0.0.1:4840"
[units.tank]
source = "plc"
period = "1m"
tags = { level = "ns=2;i=1", flow = "ns=2;i=1" }
"""


def test_a_copied_node_id_and_alarms_that_reach_nobody_are_pointed_out(tmp_path):
    (config := tmp_path / "plant.toml").write_text(COPIED)
    said = offnorm("check", config)
    assert "warning: tank: level and flow have the same node id" in said
    assert "warning: with no [web] and no [outputs]" in said
    config.write_text(COPIED.replace('i=1" }', 'i=2" }') + "[web]")
    assert "warning" not in offnorm("check", config)


def test_check_names_each_secret_that_cannot_be_read_but_no_credential(tmp_path):
    (config := tmp_path / "plant.toml").write_text("""
        sources.plc = { url = "opc.tcp://127.0.0.1:1", username = "offnorm", password_file = "plc" }
        units.u = { source = "plc", period = "1s", tags = { a = "i=1" } }
        outputs.mqtt = { url = "mqtts://127.0.0.1:1", ca_file = "ca.pem" }
        outputs.webhook.chat = { url_file = "chat", token_file = "credential:chat" }
    """)
    (tmp_path / "chat").touch()
    with pytest.raises(InputError) as refusal:
        offnorm("check", config)
    assert re.findall(r"([\w.]+): ", str(refusal.value)) == [
        "sources.plc.password_file",
        "outputs.mqtt.ca_file",
        "outputs.webhook.chat.url_file",
    ]
    for name in ("plc", "ca.pem", "chat"):
        (tmp_path / name).write_text("x")
    assert "is valid" in offnorm("check", config)
