"""Secrets stay out of plant.toml: a key names a file, or a systemd credential."""

import os
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, ValidationInfo

from offnorm.agent.errors import InputError

_CREDENTIAL = "credential:"


def _locate(text: str, info: ValidationInfo) -> str:
    if text.startswith(_CREDENTIAL) or not info.context:
        return text
    return str(info.context["folder"] / text)


SecretFile = Annotated[str, AfterValidator(_locate)]
"""A path that starts at the configuration file's folder, or "credential:NAME"."""


def secret_path(where: str) -> Path:
    if not where.startswith(_CREDENTIAL):
        return Path(where)
    # Outside the service, look where a plain LoadCredential=NAME would.
    folder = os.environ.get("CREDENTIALS_DIRECTORY", "/etc/credstore")
    return Path(folder) / where.removeprefix(_CREDENTIAL)


def read_secret(where: str) -> bytes:
    path = secret_path(where)
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read the secret in {path}: {error.strerror}") from None


def read_password(where: str) -> str:
    """Without the line end and the byte-order mark that an editor adds."""
    try:
        password = read_secret(where).decode("utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError:
        raise InputError(f"the password in {where} is not UTF-8; save it as such") from None
    if not password:
        raise InputError(f"{where} is empty; write the password in it")
    return password
