"""Reads plant.toml, and says in one line what is wrong with it."""

import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from offnorm.agent.config.plant import Config, Head
from offnorm.agent.config.unit import UnitConfig
from offnorm.agent.errors import InputError, near_miss

T = TypeVar("T", bound=BaseModel)

_MOST_BYTES = 16 << 20


def load_config(path: Path) -> Config:
    return load_table(path, Config)


def load_data_dir(path: Path) -> Path:
    """Reads only what is above the first table: the agent may run on while the rest is wrong."""
    head = re.split(r"(?m)^[ \t]*\[", _read_text(path), maxsplit=1)[0]
    return _validate(path, _parse(path, head), Head).data_dir


def load_table(path: Path, table: type[T]) -> T:
    return _validate(path, read_document(path), table)


def read_document(path: Path) -> dict[str, Any]:
    return _parse(path, _read_text(path))


def _read_text(path: Path) -> str:
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise InputError(f"{path}: too large to be a configuration (over 16 MB)")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None


def _parse(path: Path, text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: not valid TOML: {error}") from None


def _validate(path: Path, document: dict[str, Any], table: type[T]) -> T:
    try:
        return table.model_validate(document, context={"folder": path.absolute().parent})
    except ValidationError as error:
        # A misspelt key also shows as a missing one, and the misspelling is the cause.
        errors = sorted(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        more = f" (and {len(errors) - 1} more)" if len(errors) > 1 else ""
        raise InputError(f"{path}: {explain(errors[0], table)}{more}") from None


def explain(error: ErrorDetails, table: type[BaseModel]) -> str:
    where = [str(part) for part in error["loc"] if part != "[key]"]
    key = ".".join(part if part.isprintable() else repr(part) for part in where)
    in_tags = where[:1] == ["units"] and where[2:3] == ["tags"] and len(where) > 4
    if in_tags and where[3] in UnitConfig.model_fields and where[4] == "node":
        return (
            f"units.{where[1]}.tags.{where[3]}: not a node id; if this is the unit's own key, "
            "move it above the heading of the tags"
        )
    if error["type"] == "extra_forbidden":
        if in_tags and ";" in str(error["input"]) and "=" in str(error["input"]):
            return f'{key}: a tag\'s name with a dot needs quotes, as in "TT101.PV" = "ns=2;i=1002"'
        return f"{key}: unknown key{near_miss(where[-1], _keys_at(table, where[:-1]))}"
    if error["type"] == "missing":
        return f"{key}: required, but missing"
    if error["type"] == "value_error":
        reason = str(error["ctx"]["error"])
    elif error["type"] == "too_long" and isinstance(error["input"], dict):
        count, limit = len(error["input"]), error["ctx"]["max_length"]
        reason = f"has {count:,}, over the limit of {limit:,}; split it"
    elif error["type"] == "model_type" and where[-2:-1] == ["tags"]:
        reason = 'expected a node id in quotes, such as "ns=2;i=1002"'
    else:
        given = error["input"]
        reason = error["msg"] + ("" if isinstance(given, dict | list) else f", not {given!r}")
    return f"{key}: {reason}" if key else reason


def tables_in(annotation: Any) -> Iterator[type[BaseModel]]:
    """The tables that a key of this type holds."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from tables_in(argument)


def _keys_at(table: type[BaseModel], where: list[str]) -> list[str]:
    for part in where:
        if field := table.model_fields.get(part):
            table = next(tables_in(field.annotation), table)
    return list(table.model_fields)
