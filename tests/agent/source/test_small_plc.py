"""node-opcua as a small PLC: one session, and control tags that are not text."""

import asyncio
import re
import shutil
import stat
import tomllib

import pytest

from offnorm.agent.config.load import load_config
from offnorm.agent.errors import InputError
from offnorm.agent.security.certificates import Pki
from tests.support.collecting import collecting, unit
from tests.support.manual import offnorm
from tests.support.mock_server import mock_server
from tests.support.node_peer import node, node_peer

HEAD = "lot:UInt32,phase:Phase,grade:Grade,running:Boolean,flow"
CYCLE = ["0,0,10,0,1.5", "4000000001,1,10,1,2.5", "4000000001,2,20,1,3.5"]
TICK = unit({"tick": node("tick")}, "100ms")


@pytest.fixture(scope="module")
def peer(tmp_path_factory):
    folder = tmp_path_factory.mktemp("peer")
    (folder / "rows.csv").write_text("\n".join([HEAD, *CYCLE * 3000]))
    options = ["--csv", folder / "rows.csv", "--history", 0, "--limits", '{"maxSessions": 1}']
    with node_peer(folder, *options, "--user", "offnorm:s3cr3t", "--guests") as peer:
        yield peer


def test_numbers_enumerations_and_booleans_as_control_tags(peer, tmp_path):
    server, config = [peer.url, "--security", "none", "--data-dir", tmp_path], tmp_path / "p.toml"
    tree = offnorm("browse", *server)
    assert re.search(r"(0 \(Idle|1 \(Fill|2 \(Heat)\).*\n.*(10 \(Low|20 \(High)\)", tree)
    controls = ["--batch-tag", "lot", "--step-tag", "phase", "--running-tag", "running"]
    offnorm(
        "init", *server, "--folder", "Plant/Line", "--period", "100ms", *controls, "--out", config
    )
    text = config.read_text()
    assert "0 is Idle, 1 is Fill, 2 is Heat" in text
    assert list(tomllib.loads(text)["units"]["line"]["tags"]) == ["flow"]

    config.write_text(text.replace("period =", 'steps = ["1", "Heat"]\nperiod ='))
    with pytest.raises(InputError, match="`steps` needs the number of 'Heat';"):
        offnorm("check", config, "--connect")

    def labels(got):
        return {
            row
            for block in got.blocks["line"]
            for row in zip(*map(block.rows.controls.get, ("batch", "step", "running")), strict=True)
        }

    async def collect():
        sent = {("0", "0", "0"), ("4000000001", "1", "1"), ("4000000001", "2", "1")}
        async with collecting(peer.url, load_config(config).units, tmp_path) as got:
            await got.until(lambda: labels(got) >= sent)

    asyncio.run(collect())


async def killed(got, monkeypatch):
    """The collector will now end without a word to the server."""
    await got.more(1)
    session = got.collector._link.session

    async def vanish():
        session.drop()

    monkeypatch.setattr(session, "close", vanish)


@pytest.mark.parametrize("security", ["encrypt", "none"])
async def test_a_killed_agents_session_makes_room_for_the_next(
    peer, tmp_path, monkeypatch, security
):
    monkeypatch.setattr("offnorm.agent.source.connection.SESSION_TIMEOUT", 600)
    Pki(tmp_path).identity()
    (trusted := tmp_path / "pki/trusted/servers").mkdir(parents=True)
    shutil.copy(peer.pki / "server/own/certs/certificate.pem", trusted)
    (tmp_path / "password").write_text("s3cr3t")
    login = {"username": "offnorm", "password_file": str(tmp_path / "password")}
    keys = {"security": security} | (login if security == "encrypt" else {})
    async with collecting(peer.url, TICK, tmp_path, **keys) as got:
        await killed(got, monkeypatch)
    assert stat.S_IMODE((tmp_path / "sessions/plc.json").stat().st_mode) == 0o600
    async with collecting(peer.url, TICK, tmp_path, **keys) as got:
        await got.more(1)


@pytest.mark.parametrize("ticket", [None, "", '{"URL": ["05", ""]}'])
async def test_a_session_that_may_be_anothers_is_left_alone(watch, tmp_path, monkeypatch, ticket):
    async with mock_server(most_sessions=1) as server:  # its tokens count up
        async with watch(server) as got:
            await killed(got, monkeypatch)
        if ticket is not None:  # damaged
            (tmp_path / "sessions").mkdir()
            (tmp_path / "sessions/plc.json").write_text(ticket.replace("URL", server.url))
        async with collecting(server.url, TICK, tmp_path) as got:
            assert "no session to spare" in (await got.problem("link_down")).message
        assert server.requests.count("ActivateSession") == 1
