import pytest

from offnorm.agent.config.load import load_config
from offnorm.agent.errors import InputError
from tests.support.agent import unit_table, write_config

HOOK, MQTT, OPCUA = "[outputs.webhook.a]\n", "[outputs.mqtt]\n", "[outputs.opcua]\n"
LOGIN = '\nusername = "a"\npassword_file = "b"'


def load(folder, outputs):
    tables = unit_table("mixer", ["flow"], "1s"), outputs
    return load_config(write_config(folder, "opc.tcp://127.0.0.1:1", *tables)).outputs


@pytest.mark.parametrize(
    ("outputs", "complaint"),
    [
        ('[outputs.mqqt]\nurl = ""', "outputs.mqqt: unknown key; did you mean 'mqtt'?"),
        ('[outputs.webhook]\nurl = "https://a.example/s3cr3t"', "such as [outputs.webhook.chat]"),
        ('[outputs.webhook."a b"]\nurl = "https://a.example"', "letters, digits"),
        (HOOK, "give either url or url_file"),
        (HOOK + 'url = "a.example/s3cr3t"', "not an address such as https://HOST"),
        (HOOK + 'url = "https://a.example:s3cr3t"', "not an address"),
        (HOOK + 'url = ["https://a.example/s3cr3t"]', "outputs.webhook.a.url"),
        (HOOK + 'url_file = "https://a.example/s3cr3t"', "takes a file's name"),
        (HOOK + 'url = "http://me:s3cr3t@a.example"', "clear text"),
        (HOOK + 'url = "http://a.example"\ntoken_file = "t"', "clear text"),
        (HOOK + 'url_file = "u"\ntoken = "s3cr3t"', "did you mean 'token_file'?"),
        (HOOK + 'url_file = "u"\nheartbeat = 60', "a.heartbeat: '60' is not a duration"),
        (HOOK + 'url_file = "u"\nheartbeat = "1ms"', '"100ms" or more'),
        (HOOK + 'url_file = "u"\nevents = ["alarms"]', "not 'alarms'"),
        (HOOK + 'url_file = "u"\nformat = "pagerduty"', "needs a token_file"),
        (HOOK + 'url_file = "u"\nformat = "ping"\nheartbeat = "never"', "only a heartbeat"),
        (MQTT + 'url = "broker:1883"', "such as mqtt://HOST or mqtts://HOST"),
        (MQTT + 'url = "mqtts://me:s3cr3t@broker"', "username and password_file"),
        (MQTT + 'url = "mqtt://broker"' + LOGIN, "clear text"),
        (MQTT + 'url = "mqtt://broker"\nca_file = "a"', "only with an mqtts://"),
        (MQTT + 'url = "mqtt://broker"\ntopic = "a/#"', "without # or +"),
        (OPCUA + 'listen = "4841"', "such as"),
    ],
)
def test_a_mistake_is_named_and_no_secret_is_quoted(tmp_path, outputs, complaint):
    with pytest.raises(InputError) as raised:
        load(tmp_path, outputs)
    assert complaint in str(raised.value)
    assert "s3cr3t" not in str(raised.value)


@pytest.mark.parametrize(
    "url", ['"mqtts://broker"', '"mqtt://localhost"', '"mqtt://broker"\nlogin_in_clear = true']
)
def test_a_password_goes_by_tls_on_loopback_or_by_consent(tmp_path, url):
    assert load(tmp_path, f"{MQTT}url = {url}{LOGIN}").mqtt.username == "a"


def test_the_server_is_encrypted_and_on_loopback_unless_told_otherwise(tmp_path):
    opcua = load(tmp_path, OPCUA).opcua
    assert (opcua.address.host, opcua.security) == ("127.0.0.1", "encrypt")
