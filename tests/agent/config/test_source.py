import pytest
from pydantic import TypeAdapter, ValidationError

from offnorm.agent.config.source import NodeId, SourceConfig

node_id = TypeAdapter(NodeId).validate_python
GUID = "09087e75-8e5e-499b-954f-f2a9603db28a"


@pytest.mark.parametrize(
    ("typed", "held"),
    [
        (" ns=02;i=1002 ", "ns=2;i=1002"),
        ("ns=0;i=2259", "i=2259"),
        ('ns=3;s="DB 1"."a;b=c"', 'ns=3;s="DB 1"."a;b=c"'),
        ("nsu=urn:a%3bb;s=PT101", "nsu=urn:a%3Bb;s=PT101"),
        (f"ns=1;g={GUID.upper()}", f"ns=1;g={GUID}"),
        ("ns=1;b=AQI=", "ns=1;b=AQI="),
    ],
)
def test_a_node_id_has_one_spelling(typed, held):
    assert node_id(typed) == held


@pytest.mark.parametrize(
    "typed", ["", "PT101", "ns=2", "ns=2;s=", "ns=70000;i=1", "i=-1", "i=4294967296", "g=1", "b=!"]
)
def test_a_wrong_node_id_is_shown_a_right_one(typed):
    with pytest.raises(ValidationError, match="is not a node id such as"):
        node_id(typed)


def test_the_defaults_are_secure_and_the_usual_port():
    source = SourceConfig(url="opc.tcp://plc/UA")
    assert (source.url, source.security) == ("opc.tcp://plc:4840/UA", "encrypt")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"url": "plc:4840"}, "is not an address"),
        ({"url": "opc.tcp://plc:99999"}, "is not an address"),
        ({"url": "opc.tcp://ann:secret@plc"}, "a login does not belong in the url"),
        ({"username": "monitor"}, "go together"),
        ({"user_key_file": "key.pem"}, "go together"),
        ({"security": "none", "policy": "Basic256Sha256"}, "no use"),
    ],
)
def test_mistakes(keys, message):
    with pytest.raises(ValidationError, match=message):
        SourceConfig(**{"url": "opc.tcp://plc", **keys})
