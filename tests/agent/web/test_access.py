"""Who is let in, and what a request may cost."""

import ipaddress
import select
import socket
import ssl
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta
from functools import partial

import httpx
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from pydantic import ValidationError
from typer.testing import CliRunner

from offnorm.agent.cli.main import app
from offnorm.agent.config.web import WebConfig
from offnorm.agent.errors import InputError
from offnorm.agent.store.database import Database
from offnorm.agent.store.queries import list_events, list_versions
from offnorm.agent.web import server
from offnorm.agent.web.api import trends
from offnorm.agent.web.listener import MOST_CONNECTIONS, check_web, listen
from offnorm.agent.web.logins import Login, read_logins, write_logins
from tests.support.agent import offnorm, unit_table, until, write_config
from tests.support.mixer import TAGS, mixer_rows
from tests.support.web import answers, dead_source, free_port, mixer_table, site, web_table

PASSWORD = "grüne Wiese 7"
LEARNER = unit_table("mixer", TAGS, "1m")
TEST_ALARM = {"url": "api/actions/test-alarm", "json": {"unit": "mixer"}}


@pytest.fixture(scope="module")
def people():
    viewers = {"équipe B": False, "wall": True}
    return {name: Login.make(name, PASSWORD, viewer=viewer) for name, viewer in viewers.items()}


@pytest.fixture(scope="module")
def open_site(tmp_path_factory):
    with site(tmp_path_factory.mktemp("open"), LEARNER) as running:
        yield running


@pytest.fixture
def locked(tmp_path, people):
    write_logins(tmp_path / "logins.txt", people)
    with site(tmp_path, LEARNER, logins="logins.txt") as running:
        yield running


@pytest.fixture
def secure(tmp_path):
    self_signed(tmp_path, "web")
    with site(tmp_path, LEARNER, certificate="web.pem", private_key="web.key") as running:
        yield running


def shown_certificate(running):
    with suppress(OSError):
        return ssl.get_server_certificate(("127.0.0.1", running.agent.config.web.port), timeout=60)
    return None


def log_in(running, name="équipe B", password=PASSWORD):
    return running.client.post("api/session", json={"name": name, "password": password})


def self_signed(folder, name):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject, day = x509.Name.from_rfc4514_string("CN=box"), timedelta(days=1)
    host = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    draft = x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - day, now + day)
    pem, form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    certificate = draft.add_extension(host, critical=False).sign(key, hashes.SHA256())
    (folder / f"{name}.pem").write_bytes(certificate.public_bytes(pem))
    (folder / f"{name}.key").write_bytes(key.private_bytes(pem, form, serialization.NoEncryption()))


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "rebound.example", "Origin": "http://rebound.example"}, 403),
        ({"Host": "127.0.0.1.rebound.example", "Sec-Fetch-Site": "same-origin"}, 403),
        ({"X-Forwarded-For": "192.0.2.7"}, 403),
        ({"Forwarded": "for=192.0.2.7"}, 403),
        ({"Content-Type": "text/plain"}, 415),
        ({"Content-Type": "application/x-www-form-urlencoded"}, 415),
    ],
)
def test_another_site_cannot_act(open_site, headers, status):
    before = open_site.get("events", kind="alarm.test")
    assert open_site.client.post(**TEST_ALARM, headers=headers).status_code == status
    assert open_site.get("events", kind="alarm.test") == before


def test_another_site_may_link_to_the_page_and_read_nothing(open_site):
    client, foreign = open_site.client, {"Sec-Fetch-Site": "cross-site"}
    page = client.get("", headers=foreign)
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    assert page.status_code == 200
    assert client.get("api/status", headers=foreign).status_code == 403
    assert client.get("api/status", headers={"Host": "rebound.example"}).status_code == 403
    assert client.post(**TEST_ALARM, headers={"Origin": open_site.url[:-1]}).status_code == 200


def test_sizes_are_limited(open_site):
    client, json = open_site.client, {"Content-Type": "application/json"}
    assert client.post("api/actions/comment", json={"text": "x" * 70_000}).status_code == 413
    assert (
        client.post("api/actions/comment", content=iter([b"{}"]), headers=json).status_code == 411
    )
    assert client.get("api/events", params={"kind": "x" * 9000}).status_code == 414


def was_dropped(peer):
    with suppress(ConnectionResetError):
        return peer.recv(1) == b""
    return True


def test_a_silent_connection_is_dropped(open_site, monkeypatch):
    monkeypatch.setattr(server, "_PATIENCE_S", 0.1)
    address = ("127.0.0.1", open_site.agent.config.web.port)
    with socket.create_connection(address, timeout=30) as peer:
        assert was_dropped(peer)


def test_connections_count_before_their_tls_handshake_and_until_they_close(secure):
    address = ("127.0.0.1", secure.agent.config.web.port)
    with ExitStack() as held:
        connect = partial(socket.create_connection, address, timeout=30)
        peers = [held.enter_context(connect()) for _ in range(MOST_CONNECTIONS + 1)]
        assert select.select(peers, [], [], 30)[0]
    until(lambda: shown_certificate(secure))


def test_a_renewed_certificate_is_served_once_its_key_is_there_too(secure, tmp_path):
    old = (tmp_path / "web.pem").read_text()
    self_signed(tmp_path, "new")
    (tmp_path / "new.pem").replace(tmp_path / "web.pem")
    assert shown_certificate(secure) == old
    with pytest.raises(InputError, match="its own unencrypted key"):
        secure.run(secure.agent.reload())
    assert shown_certificate(secure) == old
    (tmp_path / "new.key").replace(tmp_path / "web.key")
    assert shown_certificate(secure) == (tmp_path / "web.pem").read_text() != old


def test_an_answer_does_not_wait_for_a_delayed_acknowledgement():
    with (
        listen(WebConfig(listen=f"127.0.0.1:{free_port()}")) as channel,
        socket.create_connection(channel.getsockname()),
        channel.accept()[0] as accepted,
    ):
        assert accepted.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


def test_heavy_requests_queue_up_to_a_limit_and_hold_up_no_alarm(tmp_path, monkeypatch):
    release, read_trend = threading.Event(), trends.read_trend
    monkeypatch.setattr(trends, "read_trend", lambda *a: release.wait(120) and read_trend(*a))
    with site(tmp_path, mixer_table(tmp_path)) as busy, ThreadPoolExecutor(33) as pool:
        try:
            asked = [pool.submit(busy.client.get, "api/units/mixer/trend") for _ in range(33)]
            assert next(as_completed(asked)).result().status_code == 503
            busy.feed("mixer", mixer_rows(30, pressure=(10, 30, 8.0)))
            assert len(busy.get("alarms")["alarms"]) == 1
        finally:
            release.set()
        assert sorted(each.result().status_code for each in asked) == [200] * 32 + [503]


def test_all_but_healthz_and_the_page_need_a_login(locked):
    client = locked.client
    paths = client.get("api/openapi.json", auth=("wall", PASSWORD)).json()["paths"]
    answered = {
        (method, path)
        for path, methods in (paths | {"/api/openapi.json": ["get"]}).items()
        for method in methods
        if client.request(method, path.format(unit="x", alarm=1, version=1), json={}).status_code
        != 401
    }
    assert answered == {("get", "/healthz"), ("post", "/api/session"), ("delete", "/api/session")}


def test_actions_bear_the_name_and_a_viewer_has_none(locked):
    assert locked.client.post(**TEST_ALARM, auth=("wall", PASSWORD)).status_code == 403
    assert locked.client.post(**TEST_ALARM, auth=("équipe B", PASSWORD)).status_code == 200
    assert (
        locked.client.post(**TEST_ALARM, auth=("équipe B", "not the password")).status_code == 401
    )
    cookie = log_in(locked).headers["set-cookie"].lower()
    assert ("httponly" in cookie, "samesite=strict" in cookie) == (True, True)
    assert [event["who"] for event in locked.get("events", kind="alarm.test")["events"]] == [
        "équipe B"
    ]
    kept = dict(locked.client.cookies)
    locked.client.delete("api/session")
    locked.client.cookies = kept
    assert locked.client.get("api/status").status_code == 401


@pytest.mark.parametrize(("name", "status"), [(None, b"401"), ("wall", b"403")])
def test_only_an_operators_upload_is_read(locked, name, status):
    if name:
        log_in(locked, name)
    headers = {"Content-Type": "application/json", "Content-Length": "16000000"}
    request = locked.client.build_request("POST", "api/actions/import", headers=headers)
    head = "".join(f"{key}: {value}\r\n" for key, value in request.headers.items())
    with socket.create_connection(("127.0.0.1", request.url.port), timeout=30) as peer:
        peer.sendall(f"POST {request.url.path} HTTP/1.1\r\n{head}\r\n".encode())
        assert peer.recv(100).split()[1] == status


def test_guessing_is_cut_off(locked, monkeypatch):
    monkeypatch.setattr(Login, "accepts", lambda _, password: password == PASSWORD)
    statuses = [log_in(locked, password=str(guess)).status_code for guess in range(10)]
    assert [*statuses, log_in(locked).status_code] == [401] * 10 + [429]


def test_a_session_outlives_a_restart_but_not_its_password(tmp_path, people):
    file, port = tmp_path / "logins.txt", free_port()
    write_logins(file, people)
    with site(tmp_path, LEARNER, port=port, logins=file) as first:
        log_in(first)
        cookies = dict(first.client.cookies)
    stored = b"".join(path.read_bytes() for path in (tmp_path / "data").glob("offnorm.db*"))
    assert next(iter(cookies.values())).encode() not in stored
    with site(tmp_path, LEARNER, port=port, logins=file) as second:
        second.client.cookies = cookies
        assert second.get("session")["name"] == "équipe B"
        write_logins(file, {"équipe B": Login.make("équipe B", "another password", viewer=False)})
        until(lambda: second.client.get("api/status").status_code == 401)


def test_tls_with_the_secrets_as_systemd_credentials(tmp_path, people, monkeypatch):
    (store := tmp_path / "credentials").mkdir()
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(store))
    self_signed(store, "web")
    write_logins(store / "logins", people)
    keys = {"logins": "credential:logins", "private_key": "credential:web.key"}
    trust = ssl.create_default_context(cafile=store / "web.pem")
    with site(tmp_path, LEARNER, verify=trust, certificate=store / "web.pem", **keys) as secure:
        assert "secure" in log_in(secure).headers["set-cookie"].lower()
        with pytest.raises(httpx.TransportError):
            secure.client.get(secure.url.replace("https", "http"))


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"listen": "0.0.0.0:8080"}, "needs a login"),
        ({"listen": "0.0.0.0:8080", "logins": "logins.txt"}, "in clear text"),
        ({"listen": "[::]:8080"}, "needs a login"),
        ({"listen": "box.example:8080"}, "not an IP address and a port"),
        ({"listen": "127.0.0.1"}, "not an IP address and a port"),
        ({"listen": "127.0.0.1:70000"}, "not an IP address and a port"),
        ({"certificate": "web.pem"}, "both or neither"),
    ],
)
def test_unsafe_or_unclear_settings_are_refused(keys, words):
    with pytest.raises(ValidationError, match=words):
        WebConfig(**keys)


def test_files_that_will_not_do_are_named(tmp_path):
    self_signed(tmp_path, "one")
    self_signed(tmp_path, "two")
    (tmp_path / "typed.txt").write_text("\ufeff# by hand\r\nengineer:secret\r\n")
    for keys, words in (
        ({"certificate": "one.pem", "private_key": "two.key"}, "its own unencrypted key"),
        ({"certificate": "one.pem", "private_key": "none.key"}, "No such file"),
        ({"logins": "none.txt"}, "offnorm login"),
        ({"logins": "typed.txt"}, "line 2 is not a login"),
    ):
        with pytest.raises(InputError, match=words):
            check_web(WebConfig.model_validate(keys, context={"folder": tmp_path}))


def test_a_port_in_use_ends_the_start_before_anything_is_stored(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken, dead_source() as url:
        web = web_table(taken.getsockname()[1])
        complaint = offnorm(
            "run", write_config(tmp_path, url, mixer_table(tmp_path), web), status=2
        )
    assert (complaint.count("\n"), "address already in use" in complaint) == (1, True)
    with Database(tmp_path / "data").read() as connection:
        assert (list_events(connection), list_versions(connection, "mixer")) == ([], [])


def test_a_reload_that_could_not_serve_leaves_the_dashboard_where_it_was(tmp_path):
    with site(tmp_path, LEARNER) as moving, ExitStack() as held:
        old, config = moving.agent.config.web.port, tmp_path / "plant.toml"
        new = held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
        rest = config.read_text().replace(web_table(old), "")
        for table, words in (
            (web_table(old, logins="none.txt"), "offnorm login"),
            (web_table(new), "already in use"),
        ):
            config.write_text(rest + table)
            with pytest.raises(InputError, match=words):
                moving.run(moving.agent.reload())
            assert moving.get("session")["name"] == "dashboard"
        held.close()
        moving.run(moving.agent.reload())
        until(lambda: answers(new))


def test_the_login_command_keeps_a_private_file_of_hashes_and_each_role(tmp_path):
    with dead_source() as url:
        config = write_config(tmp_path, url, LEARNER, web_table(8080, logins="logins.txt"))
    file = tmp_path / "logins.txt"

    def login(typed, *options):
        result = CliRunner().invoke(app, ["login", str(config), "équipe B", *options], input=typed)
        return result.exception or result.output

    assert "10 to 200" in str(login("short"))
    assert "as a viewer" in login("the first password", "--viewer")
    # A forgotten password must not make an operator of a viewer.
    assert "as a viewer" in login(f"{PASSWORD}\r\n")
    kept = read_logins(file)["équipe B"]
    assert (kept.role, kept.accepts(PASSWORD)) == ("viewer", True)
    assert (PASSWORD in file.read_text(), file.stat().st_mode & 0o007) == (False, 0)
    assert "as an operator" in login(PASSWORD, "--operator")
    login("", "--remove")
    assert read_logins(file) == {}


def test_the_service_imports_no_web_library_by_itself():
    code = "import sys, offnorm.agent.service.run; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"fastapi", "starlette", "uvicorn", "prometheus_client"} & set(loaded)
