"""The agent's own certificate, and those that it trusts: DATA_DIR/pki."""

import hashlib
import os
import re
import socket
import tempfile
import uuid
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, get_args

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from offnorm.agent.errors import InputError

Role = Literal["servers", "clients"]  # that we read from; that read from us
State = Literal["trusted", "refused"]
ROLES: tuple[Role, ...] = get_args(Role)
STATES: tuple[State, ...] = get_args(State)

# Fixed dates: the box's clock or the server's may be decades off when the certificate is made,
# and a new one would have to be trusted again by hand. 2049 is the last year of X.509's short form.
_VALID = datetime(1970, 1, 1, tzinfo=UTC), datetime(2049, 12, 31, tzinfo=UTC)
_MAX_REFUSED = 20
_FEWEST_DIGITS = 16


@dataclass(frozen=True)
class Identity:
    certificate: x509.Certificate
    key: rsa.RSAPrivateKey

    @property
    def uri(self) -> str:
        names = self.certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName)
        return names.value.get_values_for_type(x509.UniformResourceIdentifier)[0]


def der(certificate: x509.Certificate) -> bytes:
    return certificate.public_bytes(serialization.Encoding.DER)


def fingerprint(certificate: bytes) -> str:
    return hashlib.sha256(certificate).hexdigest()


def describe(certificate: bytes) -> list[str]:
    """What a person compares with the server's own display. Most show the SHA-1 thumbprint."""
    parsed = x509.load_der_x509_certificate(certificate)
    start, end = parsed.not_valid_before_utc, parsed.not_valid_after_utc
    return [
        f"subject      {parsed.subject.rfc4514_string()!r}",
        f"valid        {start:%Y-%m-%d} to {end:%Y-%m-%d}"
        + (" (expired)" if end < datetime.now(UTC) else ""),
        f"fingerprint  {fingerprint(certificate)}",
        f"thumbprint   {hashlib.sha1(certificate).hexdigest()}",
    ]


def check_fingerprint(typed: str) -> str:
    """Its digits. It may be cut short, in any case and with any separators."""
    digits = re.sub(r"[\s:-]", "", typed).lower()
    if not re.fullmatch(f"[0-9a-f]{{{_FEWEST_DIGITS},64}}", digits):
        raise InputError(f"{typed!r} is not a fingerprint; give {_FEWEST_DIGITS} digits or more")
    return digits


def matches(certificate: bytes, typed: str) -> bool:
    return fingerprint(certificate).startswith(check_fingerprint(typed))


def load_certificate(path: Path) -> x509.Certificate:
    try:
        data = path.read_bytes()
        if b"-----BEGIN" in data:
            return x509.load_pem_x509_certificate(data)
        return x509.load_der_x509_certificate(data)
    except OSError as error:
        raise InputError(f"cannot read the certificate {path}: {error.strerror}") from None
    except ValueError:
        raise InputError(f"{path} is not a certificate in PEM or DER form") from None


def load_identity(certificate: x509.Certificate, key: bytes, key_name: object) -> Identity:
    try:
        loaded = serialization.load_pem_private_key(key, None)
    except (ValueError, TypeError):
        raise InputError(f"{key_name} is not a PEM private key without a passphrase") from None
    if not isinstance(loaded, rsa.RSAPrivateKey) or loaded.public_key() != certificate.public_key():
        raise InputError(f"{key_name} is not the RSA key of its certificate")
    return Identity(certificate, loaded)


class Pki:
    """A peer is trusted if its very certificate is in `trusted/ROLE/`."""

    def __init__(self, data_dir: Path) -> None:
        self._folder = data_dir / "pki"
        self.certificate_path = self._folder / "own" / "offnorm.der"
        self.key_path = self._folder / "own" / "offnorm.key"

    def identity(self) -> Identity:
        """Made on first use and never replaced, since every server would have to trust it anew."""
        if not self.key_path.exists() and not self.certificate_path.exists():
            pem = rsa.generate_private_key(65537, 2048).private_bytes(
                serialization.Encoding.PEM,
                serialization.PrivateFormat.PKCS8,
                serialization.NoEncryption(),
            )
            self._create(self.key_path, pem, 0o600)
        try:
            pem = self.key_path.read_bytes()
        except OSError as error:
            raise InputError(f"cannot read the key {self.key_path}: {error.strerror}") from None
        if not self.certificate_path.exists():
            key = serialization.load_pem_private_key(pem, None)
            assert isinstance(key, rsa.RSAPrivateKey)
            self._create(self.certificate_path, der(_self_signed(key)))
        return load_identity(load_certificate(self.certificate_path), pem, self.key_path)

    def admits(self, certificate: bytes, role: Role) -> bool:
        """One that is not trusted is kept for `offnorm trust` to show."""
        if certificate in self.certificates("trusted", role).values():
            return True
        with suppress(OSError):  # a full disk must not hide the reason
            self._create(self._path("refused", role, certificate), certificate)
            refused = self.certificates("refused", role)
            for path in sorted(refused, key=lambda path: -path.stat().st_mtime)[_MAX_REFUSED:]:
                path.unlink()
        return False

    def trust(self, certificate: bytes, role: Role) -> None:
        self._create(self._path("trusted", role, certificate), certificate)
        self._path("refused", role, certificate).unlink(missing_ok=True)

    def certificates(self, state: State, role: Role) -> dict[Path, bytes]:
        found = {}
        for path in sorted((self._folder / state / role).glob("[!.]*")):
            with suppress(InputError):  # a stray file trusts nobody
                found[path] = der(load_certificate(path))
        return found

    def _path(self, state: State, role: Role, certificate: bytes) -> Path:
        return self._folder / state / role / f"{fingerprint(certificate)}.der"

    def _create(self, path: Path, data: bytes, mode: int = 0o644) -> None:
        """Whole or not at all, and the first of two writers wins."""
        if path.exists():
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".") as file:
            file.write(data)
            file.flush()
            os.fchmod(file.fileno(), mode)
            os.fsync(file.fileno())
            with suppress(FileExistsError):
                os.link(file.name, path)


def _self_signed(key: rsa.RSAPrivateKey) -> x509.Certificate:
    """An application instance certificate (OPC UA part 6, 6.2.2)."""
    host = re.sub(r"[^A-Za-z0-9.-]", "-", socket.gethostname())[:50]
    name = x509.Name(
        [
            x509.NameAttribute(NameOID.COMMON_NAME, f"offnorm@{host}"),
            x509.NameAttribute(NameOID.ORGANIZATION_NAME, "offnorm"),
        ]
    )
    uri = x509.UniformResourceIdentifier(f"urn:offnorm:agent:{uuid.uuid4()}")
    usage = x509.KeyUsage(
        digital_signature=True,
        content_commitment=True,
        key_encipherment=True,
        data_encipherment=True,
        key_cert_sign=True,
        key_agreement=False,
        crl_sign=False,
        encipher_only=False,
        decipher_only=False,
    )
    purposes = [ExtendedKeyUsageOID.CLIENT_AUTH, ExtendedKeyUsageOID.SERVER_AUTH]
    return (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), *_VALID)
        .add_extension(x509.SubjectAlternativeName([uri, x509.DNSName(host)]), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.ExtendedKeyUsage(purposes), critical=False)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(key.public_key()), critical=False
        )
        .sign(key, hashes.SHA256())
    )
