"""From a secured server by other hands to a watched unit, and the mistakes on the way."""

import re
import shutil
import stat
import tomllib
from pathlib import Path

import pytest

from offnorm.agent.errors import InputError, OperationError
from offnorm.agent.security.certificates import Pki, fingerprint
from offnorm.models.rows import Rows
from tests.support.manual import configure, follow, offnorm
from tests.support.mixer import mixer_rows, write_csv
from tests.support.node_peer import node, node_peer


@pytest.fixture(scope="module")
def peer(tmp_path_factory):
    options = ["--load", 4, "--history", 700, "--secure", "--strict"]
    with node_peer(
        tmp_path_factory.mktemp("peer"), *options, "--user", "offnorm:s3cr3t", "--guests"
    ) as peer:
        yield peer


@pytest.fixture
def swaps(peer):
    return {
        "opc.tcp://192.0.2.10:4840": peer.url,
        "--period 10s": "--period 100ms",
        "Plant/Line1": "Plant/Line",
        "line1": "line",
    }


@pytest.fixture
def person(peer, monkeypatch):
    """Says yes to the server's certificate, and then trusts ours on the server."""
    asked = []

    def answer(heading, lines, question):
        asked.append(heading)
        if len(asked) == 2:
            peer.trust("data/pki/own/offnorm.der")
        return len(asked) <= 2

    monkeypatch.setattr("offnorm.agent.cli.connection._ask", answer)
    return asked


@pytest.fixture(scope="module")
def exchanged(peer, tmp_path_factory):
    pki = Pki(data_dir := tmp_path_factory.mktemp("data"))
    pki.identity()
    peer.trust(pki.certificate_path)
    (servers := data_dir / "pki/trusted/servers").mkdir(parents=True)
    shutil.copy(peer.pki / "server/own/certs/certificate.pem", servers)
    return data_dir


@pytest.fixture
def trusted(exchanged, folder):
    """A data folder with that exchange behind it."""
    return shutil.copytree(exchanged, folder / "data")


def test_readme(swaps, person):
    with follow("README.md", swaps) as page:
        assert node("T0") in page.run("offnorm browse")
        assert "not trusted yet" in person[0]
        assert "does not trust offnorm" in person[1]
        assert page.run("offnorm init") == "plant.toml: unit line, 4 tags every 100ms\n"
        assert f'T0 = "{node("T0")}"  # Signal T0, °C' in Path("plant.toml").read_text()
        configure('units.line.learn_for = "60s"')  # which the server's history holds
        page.run("offnorm run")
        page.agent.until(lambda: page.agent.unit("line")["index"] is not None)
        assert "provisional" in page.run("offnorm status")


def test_commissioning(swaps, trusted):
    with follow("commissioning.md", swaps) as page:
        report = page.run("offnorm check")
        assert re.search(r"line\.T0 +\S+ +°C +on change +Good", report)
        assert "Aes256_Sha256_RsaPss" in report
        page.run("offnorm run")

        rows = mixer_rows(600)
        times = rows.times[0] + (rows.times - rows.times[0]) // 600
        history = Rows(("T0", "T1", "T2", "T3"), rows.values[:, :4], times, {})
        write_csv(Path("history.csv"), history)
        page.run("offnorm train")
        page.run("offnorm reload")
        page.agent.until(lambda: page.agent.unit("line")["index"] is not None)
        assert not page.agent.unit("line")["provisional"]


def test_security(peer, swaps, trusted):
    pki = Pki(trusted)
    shutil.rmtree(trusted / "pki/trusted")
    configure(
        f'sources.plc.url = "{peer.url}"\n'
        f'units.u = {{ source = "plc", period = "100ms", tags.tick = "{node("tick")}" }}'
    )
    with follow("security.md", swaps) as page:
        with pytest.raises(OperationError, match="not trusted") as refusal:
            offnorm("check", "plant.toml", "--connect")
        (certificate,) = pki.certificates("refused", "servers").values()
        theirs = fingerprint(certificate)
        assert f"offnorm trust plant.toml {theirs}" in str(refusal.value)
        page.swaps["FINGERPRINT"] = theirs[:16].upper()
        assert "refused server" in page.run("offnorm trust")
        assert page.run("FINGERPRINT") == f"trusted as a server: {theirs}\n"
        assert "trusted server" in offnorm("trust", "plant.toml")
        page.run("--remove")
        assert theirs not in offnorm("trust", "plant.toml")

        page.run("password_file")
        pki.trust(certificate, "servers")
        Path("etc/credstore/plc").write_text("wrong")
        with pytest.raises(OperationError, match="refused the login"):
            offnorm("check", "plant.toml", "--connect")
        Path("etc/credstore/plc").write_text("s3cr3t\n")
        assert "is valid" in offnorm("check", "plant.toml", "--connect")


def test_deployment(swaps, trusted, folder):
    """On a box laid out in a folder. The test does what systemd would."""
    for path in ("etc/offnorm", "var/lib", "mnt/usb"):
        Path(path).mkdir(parents=True)
    trusted.rename("var/lib/offnorm")
    Path("etc/offnorm/data").symlink_to(folder / "var/lib/offnorm")
    swaps |= {f" /{top}/": f" {folder}/{top}/" for top in ("etc", "mnt")}
    swaps |= {"sudo ": "", "-C / ": f"-C {folder} "}
    config = folder / "etc/offnorm/plant.toml"
    with follow("deployment.md", swaps) as page:
        page.run("offnorm init")
        agent = page.start_agent(config)
        agent.until(lambda: agent.unit("line")["time"])
        assert "no model yet" in page.run("offnorm status")
        assert "is valid" in page.run("offnorm check")
        Path("password.txt").write_text("s3cr3t")
        page.run("install -D")
        assert stat.S_IMODE((folder / "etc/credstore/plc-password").stat().st_mode) == 0o600

        page.run("-czf")
        agent.stop()
        for path in [config, *(folder / "var/lib/offnorm").iterdir()]:
            shutil.move(path, folder)
        page.run("offnorm restore")
        assert len(offnorm("export", config, "line").splitlines()) > 1
        assert "is valid" in offnorm("check", config, "--connect")  # and both sides still trust


def test_browse_and_each_mistake_in_one_line(peer, trusted, tmp_path):
    tree = offnorm("browse", peer.url).splitlines()
    assert [line.split()[0] for line in tree[1:6]] == ["Plant/", "tick", "batch", "Line/", "T0"]
    assert re.fullmatch(rf" +T0 +\S+ +°C +Double +{node('T0')}", tree[5])
    assert offnorm("browse", peer.url, "--match", "line/t3").count("nsu=") == 1
    with pytest.raises(InputError, match=r"Plant has no folder 'Lime'.*Line"):
        offnorm("init", peer.url, "--folder", "Plant/Lime")

    Path("password").write_text("s3cr3t\n")
    login = ["--username", "offnorm", "--password-file", "password"]
    offnorm("init", peer.url, *login, "--match", "T?", "--batch-tag", "batch")
    config = tmp_path / "plant.toml"
    text = config.read_text()
    assert tomllib.loads(text)["units"]["plant"]["batch_tag"] == node("batch")
    assert 'username = "offnorm"' in text and "s3cr3t" not in text
    with pytest.raises(InputError, match="left alone"):
        offnorm("init", peer.url)
    config.write_text(text.replace("s=T1", "s=T11"))
    with pytest.raises(InputError, match=r"plant\.T1 cannot be used \(BadNodeIdUnknown\)"):
        offnorm("check", config, "--connect")


def test_without_a_terminal_trust_takes_the_fingerprint(peer):
    with pytest.raises(OperationError, match="add --trust") as refusal:
        offnorm("browse", peer.url)
    shown = str(refusal.value).split()[-1]
    with pytest.raises(InputError, match=shown):
        offnorm("browse", peer.url, "--trust", "0" * 64)

    with pytest.raises(OperationError, match="refused offnorm's certificate"):
        offnorm("browse", peer.url, "--trust", shown)
