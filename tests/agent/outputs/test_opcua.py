import asyncio
import json
import shutil
import socket
from contextlib import closing
from pathlib import Path

import pytest
from asyncua import Client, ua

from offnorm.agent.outputs.opcua_variables import STATE_CODES, variables
from offnorm.agent.pipeline.status import AgentStatus, UnitState
from offnorm.agent.security.certificates import Pki, fingerprint
from tests.support.outputs import SAMPLED, eventually, free_port, running, unit

PEERS = Path(__file__).parents[2] / "peers"


def server(port, *keys):
    return "\n".join(
        ["[outputs.opcua]", f'listen = "127.0.0.1:{port}"', 'interval = "100ms"', *keys]
    )


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Scada:
    def __init__(self, process):
        self._process = process

    async def ask(self, ask, **fields):
        self._process.stdin.write(json.dumps({"ask": ask, **fields}).encode() + b"\n")
        while not (line := await self._process.stdout.readline()).startswith(b"ANSWER "):
            assert line, "node-opcua has ended"
        answer = json.loads(line[7:])
        if "error" in answer:
            raise ConnectionError(answer["error"])
        return answer["result"]

    async def read(self, *names):
        values = await self.ask("read", names=[f"units/mixer/{name}" for name in names])
        return [each["value"] if each["status"] == "Good" else each["status"] for each in values]

    async def heard(self, count):
        while len(changes := await self.ask("changes")) < count:
            await asyncio.sleep(0.02)
        return changes[count - 1]["value"], changes[count - 1]["status"]


@pytest.fixture
async def scada(tmp_path):
    if not (shutil.which("node") and (PEERS / "node_modules" / "node-opcua").exists()):
        pytest.skip("needs Node.js, and `npm install` in tests/peers")
    pipe = asyncio.subprocess.PIPE
    arguments = PEERS / "scada.js", tmp_path / "scada"
    process = await asyncio.create_subprocess_exec("node", *arguments, stdin=pipe, stdout=pipe)
    yield Scada(process)
    process.kill()
    await process.wait()


async def test_a_trusted_client_reads_and_subscribes_and_no_other(tmp_path, scada):
    url = f"opc.tcp://127.0.0.1:{(port := free_port())}"
    secure = {"url": url, "mode": "SignAndEncrypt", "policy": "Basic256Sha256"}
    async with running(tmp_path, server(port)) as plant:
        await eventually(lambda: listens(port), plant.parts.problems)

        async with asyncio.timeout(60):
            endpoints = await Client(url).connect_and_get_server_endpoints()
        assert {e.SecurityMode for e in endpoints} == {ua.MessageSecurityMode.SignAndEncrypt}
        with pytest.raises(ua.UaStatusCodeError, match="BadSecurityModeRejected"):
            await open_unsecured_session(url)
        with pytest.raises(ConnectionError, match="BadSecurityChecksFailed"):
            await scada.ask("connect", **secure)

        advice = await plant.problem("output_opcua_untrusted", "offnorm trust CONFIG ")
        pki = Pki(plant.config.data_dir)
        (certificate,) = pki.certificates("refused", "clients").values()
        assert fingerprint(certificate) in advice
        pki.trust(certificate, "clients")
        await scada.ask("connect", **secure | {"policy": "Aes256_Sha256_RsaPss"})
        await plant.well()

        assert "offnorm" in await scada.ask("browse")
        assert "pca.spe" in await scada.ask("browse", name="units/mixer/limits")
        names = "state", "alarm", "index", "mode", "statistics/pca.spe", "limits/pca.spe"
        assert await scada.read(*names) == ["normal", False, 0.5, 1, 4.0, 8.0]
        (index,) = await scada.ask("read", names=["units/mixer/index"])
        assert index["time"] == "2026-03-01T06:30:00.000Z"
        with pytest.raises(ConnectionError, match="BadUserAccessDenied"):
            await scada.ask("write", name="units/mixer/index")

        await scada.ask("watch", name="units/mixer/index")
        assert await scada.heard(1) == (0.5, "Good")
        plant.units = [unit("no_data")]
        assert await scada.heard(2) == (None, "BadNoCommunication")
        assert await scada.read(*names) == ["no_data", *["BadNoCommunication"] * 5]
        plant.units = [unit("idle")]
        assert await scada.heard(3) == (None, "BadOutOfService")
        plant.units = [unit("alarm", index=2.5, top_tags=["flow", "level"])]
        assert await scada.heard(4) == (2.5, "Good")
        assert await scada.read("alarm", "state_code", "top_tags") == [True, 2, ["flow", "level"]]
        plant.stuck = True
        assert await scada.heard(5) == (None, "BadNoCommunication")
        plant.stuck, plant.units = False, [unit(name="renamed")]
        assert await scada.heard(6) == (None, "BadNoData")
        assert await scada.ask("browse", name="units") == ["mixer", "renamed"]


async def open_unsecured_session(url):
    """As a client does that was set to no security, and does not look at the endpoints."""
    client = Client(url, timeout=60)
    await client.connect_sessionless()
    try:
        await client.uaclient.create_session(ua.CreateSessionParameters())
        anonymous = ua.AnonymousIdentityToken(PolicyId="anonymous")
        await client.uaclient.activate_session(
            ua.ActivateSessionParameters(UserIdentityToken=anonymous)
        )
    finally:
        client.disconnect_socket()


async def upload_to_the_wrong_port(port):
    _, writer = await asyncio.open_connection("127.0.0.1", port)
    with closing(writer):
        for _ in range(400):
            writer.write(b"POST /upload HTTP/1.1\r\n" + bytes(100_000))
            await writer.drain()


async def test_a_busy_port_is_a_problem_until_free_and_no_security_is_still_read_only(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        async with running(tmp_path, server(port, 'security = "none"')) as plant:
            await plant.problem("output_opcua_failed", f":{port} (address already in use)")
            other.close()
            await eventually(lambda: listens(port))
            with pytest.raises(ConnectionError):
                await upload_to_the_wrong_port(port)
            async with Client(f"opc.tcp://127.0.0.1:{port}", 60, 60) as client:
                index = client.get_node("ns=2;s=units/mixer/index")
                assert await index.read_value() == 0.5
                assert await index.read_data_type_as_variant_type() is ua.VariantType.Double
                assert await index.get_user_access_level() == {ua.AccessLevel.CurrentRead}
                for change in (index.write_value(9.0), client.delete_nodes([index])):
                    with pytest.raises(ua.UaStatusCodeError, match="BadUserAccessDenied"):
                        await change
                assert len(client.uaclient.protocol.authentication_token.Identifier) == 32
    assert not listens(port)


def shown(state, **fields):
    status = AgentStatus(running=True, time=SAMPLED, units=[unit(state, **fields)], sources=[])
    return {variable.path[2:]: variable.value for variable in variables(status, 0)}


@pytest.mark.parametrize("state", ["no_data", "not_scored", "learning", "idle"])
def test_a_unit_that_is_not_scored_shows_no_score_and_no_all_clear(state):
    good = {path[0] for path, value in shown(state).items() if path and value is not None}
    assert good == {"state", "state_code", "detail", "model"}


def test_an_alarm_that_stands_is_shown_while_the_unit_is_blind():
    values = shown("alarm", index=None, alarm_state="unacknowledged", top_tags=["flow"])
    assert (values["alarm",], values["top_tag",], values["index",]) == (True, "flow", None)


def test_every_state_has_a_code_of_its_own():
    assert len({STATE_CODES[state] for state in UnitState}) == len(UnitState)
