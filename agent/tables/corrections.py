"""What a person says of a file's tags, in place of what training would recognise."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from offnorm.agent.errors import InputError
from offnorm.agent.tables.names import fold, listed, shorten
from offnorm.models.settings import Kind, Settings


def corrected(settings: Settings, kinds: Sequence[str], missing: Sequence[str]) -> Settings:
    """With the options `--kind COLUMN=KIND` and `--missing COLUMN=VALUE,...`."""
    named = {tag: _kind(text) for tag, text in _pairs("--kind", kinds, "FQ101=counter")}
    codes = {tag: _codes(text) for tag, text in _pairs("--missing", missing, "TI104=-1,0")}
    return replace(
        settings, kinds=(*settings.kinds, *named.items()), codes=(*settings.codes, *codes.items())
    )


def _pairs(option: str, given: Sequence[str], example: str) -> Iterator[tuple[str, str]]:
    for text in given:
        tag, _, value = text.rpartition("=")
        if not tag.strip():
            raise InputError(f"{option}: {shorten(text)} names no column; write it like {example}")
        yield tag.strip(), value.strip()


def _kind(text: str) -> str:
    for kind in Kind:
        if fold(kind) == fold(text.replace("-", " ")):
            return kind.value
    raise InputError(
        f"--kind: no kind {shorten(text)}; there are {listed([k.value for k in Kind])}"
    )


def _codes(text: str) -> tuple[float, ...]:
    try:
        codes = tuple(map(float, text.split(","))) if text else ()
    except ValueError:
        codes = (math.nan,)
    if not all(map(math.isfinite, codes)):
        raise InputError(f"--missing: {shorten(text)} is no list of numbers; write it like -1,0")
    return codes
