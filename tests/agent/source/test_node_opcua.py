"""Against a server by other hands."""

import asyncio
import json
import shutil
import stat

import numpy as np
import pytest

from offnorm.agent.security.certificates import Pki, fingerprint
from offnorm.agent.source import errors, rates
from offnorm.agent.times import DAY, SECOND, wall_clock
from offnorm.models.rows import Rows
from tests.support.collecting import assert_exact, collecting, unit
from tests.support.node_peer import node, node_peer
from tests.support.proxy import proxy

PERIOD = 100_000
TICK = unit({"tick": node("tick")}, "100ms")
PASSWORD = "correct horse"


@pytest.fixture(scope="module")
def peer(tmp_path_factory):
    limits = {
        "maxMonitoredItemsPerSubscription": 20,
        "operationLimits": {"maxMonitoredItemsPerCall": 7, "maxNodesPerRead": 9},
    }
    options = ["--load", 30, "--history", 200, "--user", f"engineer:{PASSWORD}", "--strict"]
    options += ["--limits", json.dumps(limits), "--hostname", "localhost"]
    with node_peer(tmp_path_factory.mktemp("peer"), *options) as peer:
        yield peer


@pytest.fixture(autouse=True)
def quick_answers(monkeypatch):
    monkeypatch.setattr(rates, "_BUSY_INTERVAL", 150_000)
    for error in (errors.Untrusted, errors.SecurityRefused, errors.LoginRefused):
        monkeypatch.setattr(error, "pause", 0.2)


@pytest.fixture(scope="module")
def data_dir(peer, tmp_path_factory):
    """One that the peer and we have exchanged certificates for."""
    folder = tmp_path_factory.mktemp("data")
    pki = Pki(folder)
    pki.identity()
    peer.trust(pki.certificate_path)
    (folder / "pki/trusted/servers").mkdir(parents=True)
    shutil.copy(peer.pki / "server/own/certs/certificate.pem", folder / "pki/trusted/servers")
    (folder / "password").write_text(f"\ufeff{PASSWORD}\r\n")
    return folder


@pytest.fixture
def login(data_dir):
    return {"username": "engineer", "password_file": str(data_dir / "password"), "wait": "200ms"}


@pytest.mark.parametrize(
    ("security", "policy", "chosen"),
    [
        ("encrypt", None, "Aes256_Sha256_RsaPss"),
        ("encrypt", "Basic256Sha256", "Basic256Sha256"),
        ("sign", "Aes128_Sha256_RsaOaep", "Aes128_Sha256_RsaOaep"),
        ("none", None, "None"),
    ],
)
async def test_each_policy_and_no_password_on_the_wire(
    peer, data_dir, login, security, policy, chosen
):
    options = {"security": security, "policy": policy, **login}
    async with proxy(peer.port) as link, collecting(link.url, TICK, data_dir, **options) as got:
        await got.more(1)
        assert got.collector._link.session.policy == chosen
    assert PASSWORD.encode() not in link.sent
    assert (b"tick" in link.sent) == (security != "encrypt")


async def test_both_sides_refuse_until_they_trust(peer, login, tmp_path):
    pki = Pki(tmp_path)
    async with collecting(peer.url, TICK, tmp_path, security="encrypt", **login) as got:
        problem = await got.problem("certificate_untrusted")
        (certificate,) = pki.certificates("refused", "servers").values()
        assert fingerprint(certificate) in problem.message
        pki.trust(certificate, "servers")
        assert str(pki.certificate_path) in (await got.problem("security_refused")).message
        assert not got.count()
        await asyncio.to_thread(peer.trust, pki.certificate_path)
        await got.more(1)
    assert stat.S_IMODE(pki.key_path.stat().st_mode) == 0o600


async def test_a_password_is_not_given_to_an_untrusted_server_on_an_open_channel(
    peer, login, tmp_path
):
    async with proxy(peer.port) as link, collecting(link.url, TICK, tmp_path, **login) as got:
        await got.problem("certificate_untrusted")
    assert b"engineer" not in link.sent


async def test_a_refused_login_recovers_once_the_credential_is_right(
    peer, data_dir, tmp_path, monkeypatch
):
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    options = {"security": "encrypt", "username": "engineer", "password_file": "credential:plc"}
    async with collecting(peer.url, TICK, data_dir, **options) as got:
        assert str(tmp_path / "plc") in (await got.problem("security_refused")).message
        (tmp_path / "plc").write_text("wrong horse")
        assert "horse" not in (await got.problem("login_refused")).message
        (tmp_path / "plc").write_text(PASSWORD)
        await got.more(1)


async def test_an_expired_certificate_is_a_warning(peer, data_dir, login, monkeypatch):
    monkeypatch.setattr(
        "offnorm.agent.source.collector.wall_clock", lambda: wall_clock() + 36_500 * DAY
    )
    async with collecting(peer.url, TICK, data_dir, security="encrypt", **login) as got:
        await got.problem("certificate_expired")
        assert got.collector.delivering


async def test_login_by_certificate(peer, data_dir, tmp_path):
    user = Pki(tmp_path)
    user.identity()
    peer.trust(user.certificate_path, "user")
    options = {"user_certificate": user.certificate_path, "user_key_file": str(user.key_path)}
    async with collecting(peer.url, TICK, data_dir, security="encrypt", **options) as got:
        await got.more(1)


async def test_an_encrypted_session_is_resumed_and_renewed(peer, data_dir, login, monkeypatch):
    monkeypatch.setattr("offnorm.agent.source.connection._CHANNEL_LIFETIME", 2)
    monkeypatch.setattr("offnorm.agent.source.items.RETRY_INTERVAL", 600)
    options = {**login, "security": "encrypt", "wait": "1s"}
    async with proxy(peer.port) as link, collecting(link.url, TICK, data_dir, **options) as got:
        await got.until(lambda: got.collector.tag_info("unit"))
        link.swallow()
        for _ in range(3):  # one may be a renewal, and one a keep-alive
            await got.until(lambda lost=link.swallowed: link.swallowed > lost)
        link.restore()
        await got.more(25)
    counters = got.collector.counters
    assert counters.republished
    assert not counters.filled
    assert_exact(got.rows(), PERIOD)


async def test_limits_units_and_history(peer, data_dir, login):
    units = {"unit": TICK, "line": unit({f"T{i}": node(f"T{i}") for i in range(30)}, "100ms")}
    stored = (wall_clock() - 5 * SECOND) // PERIOD * PERIOD
    options = {**login, "wait": "1s", "resume_after": dict.fromkeys(units, stored)}
    async with collecting(peer.url, units, data_dir, **options) as got:
        await got.until(lambda: got.collector.counters.samples > got.collector.counters.filled > 0)
        await got.more(1, "line")
        assert len(got.collector._link.items.subscriptions) == 2
        past = [block.rows async for block in got.collector.read_history("unit", 15 * SECOND)]
        await got.until(lambda: got.collector.tag_info("line"))
        info = got.collector.tag_info("line")["T0"]
    assert (info.unit, info.description) == ("°C", "Signal T0")
    assert got.rows().times[0] == stored + PERIOD
    assert_exact(got.rows(), PERIOD)
    assert np.isfinite(got.rows("line").values).all()
    assert len(Rows.join(past)) == 150
    assert_exact(Rows.join(past), PERIOD)


async def test_a_new_certificate_is_refused_until_trusted(tmp_path, peer, data_dir, login):
    port = peer.twin(tmp_path)
    peer.trust(Pki(data_dir).certificate_path, pki=tmp_path)
    secured = {**login, "security": "encrypt"}
    async with proxy(peer.port) as link, collecting(link.url, TICK, data_dir, **secured) as got:
        await got.until(lambda: got.collector.delivering)
        link.target_port = port
        link.cut()
        link.restore()
        await got.problem("certificate_untrusted")
        (certificate,) = Pki(data_dir).certificates("refused", "servers").values()
        Pki(data_dir).trust(certificate, "servers")
        await got.more(1)
