"""No downgrade, and no password in the clear."""

from datetime import UTC, datetime, timedelta

import pytest
from asyncua import ua

from offnorm.agent.config.source import SourceConfig
from offnorm.agent.errors import InputError
from offnorm.agent.security.certificates import Pki, der
from offnorm.agent.source.errors import LoginRefused, SecurityRefused
from offnorm.agent.source.security import MODES, choose_endpoint, choose_login
from tests.support.collecting import collecting, unit
from tests.support.mock_server import mock_server, node

POLICY = "http://opcfoundation.org/UA/SecurityPolicy#"
LOGIN = {"username": "engineer", "password_file": "password"}


def source(**keys):
    return SourceConfig(url="opc.tcp://127.0.0.1", **keys)


def password_under(policy):
    return ua.UserTokenPolicy(
        str(policy), ua.UserTokenType.UserName, SecurityPolicyUri=policy and POLICY + policy
    )


def endpoint(security, policy, *logins):
    return ua.EndpointDescription(
        "opc.tcp://127.0.0.1:4840",
        SecurityMode=MODES[security],
        SecurityPolicyUri=POLICY + policy,
        UserIdentityTokens=list(logins),
    )


def test_nothing_weaker_is_taken_and_the_message_says_what_is_offered():
    offered = [
        endpoint("none", "None"),
        endpoint("sign", "Basic256Sha256"),
        endpoint("encrypt", "Basic128Rsa15"),
        endpoint("encrypt", "None"),
    ]
    with pytest.raises(SecurityRefused, match=r"only encrypt \(Basic128Rsa15\)"):
        choose_endpoint(source(), offered)
    with pytest.raises(SecurityRefused):
        choose_endpoint(source(security="sign", policy="Aes256_Sha256_RsaPss"), offered)


@pytest.mark.parametrize(
    ("security", "channel", "token"),
    [("none", "None", None), ("sign", "Basic256Sha256", "None"), ("none", "None", "Basic128Rsa15")],
)
def test_a_password_needs_encryption(security, channel, token):
    config = source(security=security, **LOGIN)
    with pytest.raises(LoginRefused, match="not sent"):
        choose_login(config, endpoint(security, channel, password_under(token)))
    both = endpoint(security, channel, password_under(token), password_under("Basic256Sha256"))
    assert choose_login(config, both).PolicyId == "Basic256Sha256"


@pytest.mark.parametrize(
    ("keys", "kind"), [({"security": "encrypt"}, "security_refused"), (LOGIN, "login_refused")]
)
async def test_an_open_server_gets_no_session(tmp_path, keys, kind):
    async with (
        mock_server(logins=[password_under("None")]) as server,
        collecting(server.url, unit({"a": node("a")}), tmp_path, **keys) as got,
    ):
        await got.problem(kind)
    assert "CreateSession" not in server.requests


async def test_without_security_a_new_certificate_is_no_obstacle(watch, tmp_path):
    old, new = (der(Pki(tmp_path / name).identity().certificate) for name in ("old", "new"))
    async with mock_server(certificate=old) as server, watch(server) as got:
        server.certificate = new
        server.restart()
        await got.until(lambda: got.collector.counters.reconnects)
        await got.more()


def test_our_certificate_lasts_and_is_never_replaced(tmp_path, monkeypatch):
    first = Pki(tmp_path).identity()
    assert first.certificate.not_valid_after_utc > datetime.now(UTC) + timedelta(days=3650)
    monkeypatch.setattr("socket.gethostname", lambda: "renamed")
    assert Pki(tmp_path).identity().certificate == first.certificate
    Pki(tmp_path).key_path.unlink()
    with pytest.raises(InputError, match="cannot read the key"):
        Pki(tmp_path).identity()


def test_trust_is_for_one_role(tmp_path):
    pki = Pki(tmp_path)
    certificate = der(pki.identity().certificate)
    pki.trust(certificate, "servers")
    assert pki.admits(certificate, "servers")
    assert not pki.admits(certificate, "clients")
