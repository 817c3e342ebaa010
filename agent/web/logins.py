"""The logins file: a line of `name:role:salt:hash` for each person, with scrypt as the hash."""

import hashlib
import hmac
import os
import re
import secrets
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Self

from offnorm.agent.errors import InputError

SHORTEST_PASSWORD = 10
LONGEST_PASSWORD = 200
_NAME = r"\w(?:[\w.@' -]{0,62}[\w.])?"
_LINE = re.compile(rf"({_NAME}):(operator|viewer):([0-9a-f]{{32}}):([0-9a-f]{{64}})")


def _hash(password: str, salt: str) -> str:
    # Keyboards differ in how they spell an accent.
    typed = unicodedata.normalize("NFKC", password).encode()
    # 16 MiB, and five passes to make up for that little: the box is small.
    return hashlib.scrypt(typed, salt=bytes.fromhex(salt), n=2**14, r=8, p=5, dklen=32).hex()


@dataclass(frozen=True)
class Login:
    """A viewer sees everything and changes nothing."""

    name: str
    role: str
    salt: str
    hash: str

    @classmethod
    def make(cls, name: str, password: str, *, viewer: bool) -> Self:
        if not re.fullmatch(_NAME, name):
            raise InputError(f"{name!r} cannot be a name: use up to 64 letters, digits and . @ -")
        if not SHORTEST_PASSWORD <= len(password) <= LONGEST_PASSWORD:
            raise InputError(
                f"a password needs {SHORTEST_PASSWORD} to {LONGEST_PASSWORD} characters"
            )
        salt = secrets.token_hex(16)
        return cls(name, "viewer" if viewer else "operator", salt, _hash(password, salt))

    def accepts(self, password: str) -> bool:
        """Slow on purpose."""
        return hmac.compare_digest(_hash(password, self.salt), self.hash)


def read_logins(path: Path) -> dict[str, Login]:
    try:
        lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    except OSError as error:
        raise InputError(
            f"web.logins: {path}: {error.strerror}; `offnorm login CONFIG NAME` makes it"
        ) from None
    logins = {}
    for number, line in enumerate(map(str.strip, lines), 1):
        if match := _LINE.fullmatch(line):
            logins[match[1]] = Login(*match.groups())
        elif line and not line.startswith("#"):
            raise InputError(f"{path}: line {number} is not a login; delete that line")
    return logins


def write_logins(path: Path, logins: dict[str, Login]) -> None:
    """Replaces the file at once. It keeps its owner and mode; a new one is private."""
    lines = (f"{each.name}:{each.role}:{each.salt}:{each.hash}\n" for each in logins.values())
    path = path.resolve()
    with NamedTemporaryFile("w", encoding="utf-8", dir=path.parent, delete=False) as file:
        file.writelines(lines)
        file.flush()
        # Made under sudo, it must still be open to the service: whose group the folder has.
        like = path.stat() if path.exists() else path.parent.stat()
        if os.geteuid() == 0:
            os.fchown(file.fileno(), like.st_uid, like.st_gid)
        if path.exists() or os.geteuid() == 0:
            os.fchmod(file.fileno(), like.st_mode & 0o640)
        os.fsync(file.fileno())
    Path(file.name).replace(path)
