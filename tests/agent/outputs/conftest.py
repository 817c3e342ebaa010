import pytest

from tests.support.receivers import Mosquitto, Receiver


@pytest.fixture(autouse=True)
def hurry(monkeypatch):
    monkeypatch.setattr("offnorm.agent.outputs.delivery.FIRST_PAUSE_S", 0.005)
    monkeypatch.setattr("offnorm.agent.outputs.delivery.LONGEST_PAUSE_S", 0.02)
    monkeypatch.setattr("offnorm.agent.outputs.output.GRACE_S", 0.0)
    monkeypatch.setattr("offnorm.agent.outputs.mqtt.STEADY_AFTER_S", 0.0)
    monkeypatch.setattr("offnorm.agent.service.supervisor._RETRY_S", 0.05)
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture
def receiver():
    with Receiver() as server:
        yield server


@pytest.fixture
def broker(tmp_path):
    mosquitto = Mosquitto(tmp_path)
    yield mosquitto
    mosquitto.stop()
