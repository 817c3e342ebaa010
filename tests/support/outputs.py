"""Outputs on a real store and supervisor, beside a plant whose state the test sets."""

import asyncio
import socket
import time
import tomllib
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from offnorm.agent.config.plant import Config
from offnorm.agent.outputs.output import outputs_of
from offnorm.agent.pipeline.records import Event
from offnorm.agent.pipeline.status import AgentStatus, SourceStatus, Statistic, UnitStatus
from offnorm.agent.service.supervisor import Part, Supervisor
from offnorm.agent.store.store import Store

SAMPLED = datetime(2026, 3, 1, 6, 30, tzinfo=UTC)


def unit(state="normal", name="mixer", **fields):
    scored = state in ("normal", "alarm")
    statistic = Statistic(value=4.0, limit=8.0) if scored else Statistic(value=None, limit=None)
    usual = {"statistics": {"pca.spe": statistic}, "time": SAMPLED, "model": 3, "detail": state}
    usual |= {"index": 0.5, "mode": 1} if scored else {}
    return UnitStatus(name=name, source="plc", kind="continuous", state=state, **(usual | fields))


def configure(folder, outputs, units=("mixer",)):
    text = '[sources.plc]\nurl = "opc.tcp://127.0.0.1:1"\n[outputs]\nname = "box"\n' + outputs
    tables = {name: {"source": "plc", "period": "1s", "tags": {"a": "i=1"}} for name in units}
    return Config.model_validate(
        tomllib.loads(text) | {"units": tables}, context={"folder": folder}
    )


class Plant:
    def __init__(self, folder):
        self.folder = folder
        self.store = Store(folder / "data")
        self.units = [unit()]
        self.stuck = False
        self.parts = Supervisor()

    async def load(self, outputs):
        self.config = configure(self.folder, outputs, [each.name for each in self.units])
        parts = {o.name: Part(o.run, o.settings, o.problems) for o in outputs_of(self)}
        parts["store"] = Part(self.store.run)
        await self.parts.stop_all_but({name: part.settings for name, part in parts.items()})
        for name, part in parts.items():
            self.parts.start(name, part)

    def turning(self):
        return not self.stuck

    def status(self):
        return AgentStatus(
            running=True,
            time=datetime.now(UTC),
            units=self.units,
            sources=[SourceStatus(name="plc", url="", delivering=True)],
            problems=self.parts.problems(),
        )

    def tell(self, *messages, kind="alarm.raised", **fields):
        for message in messages:
            self.store.put(Event(kind, message, "mixer", **fields))

    async def problem(self, kind, saying=""):
        def found():
            return [p for p in self.parts.problems() if p.kind == kind and saying in p.message]

        return (await eventually(found, self.parts.problems))[0].message

    async def well(self):
        await eventually(lambda: not self.parts.problems(), self.parts.problems)

    async def done_with_all(self, key):
        await self.store.flush()
        await eventually(lambda: self.store.memos.get(key) == self.store.journal.last_id)


@asynccontextmanager
async def running(folder, outputs):
    plant = Plant(folder)
    try:
        await plant.load(outputs)
        yield plant
    finally:
        await plant.parts.stop_all_but({})
        await plant.store.close()


async def eventually(condition, explain=lambda: "", timeout=60):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still not so after {timeout} s: {explain()}"
        await asyncio.sleep(0.01)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def self_signed(folder, name, address="127.0.0.1"):
    """Writes NAME.pem and NAME.key for TLS. The certificate is its own authority."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    valid = now - timedelta(days=1), now + timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), 1, *valid)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address(address))]), False)
        .sign(key, hashes.SHA256())
    )
    pem, form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    paths = folder / f"{name}.pem", folder / f"{name}.key"
    paths[0].write_bytes(certificate.public_bytes(pem))
    paths[1].write_bytes(key.private_bytes(pem, form, serialization.NoEncryption()))
    return paths
