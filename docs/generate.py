"""Rewrites the parts of the manual that come from the code: `python -m docs.generate`."""

import ast
import inspect
import json
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from offnorm.agent.config.load import tables_in
from offnorm.agent.config.plant import Config
from offnorm.agent.pipeline.alarm_states import TRANSITIONS, AlarmState

DOCS = Path(__file__).parent


def key_docs(table: type[BaseModel]) -> dict[str, str]:
    (definition,) = ast.parse(inspect.getsource(table)).body
    assert isinstance(definition, ast.ClassDef)
    docs = {}
    for key, below in pairwise(definition.body):
        match key, below:
            case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                docs[name] = " ".join(text.split())
    return docs


def default_of(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    if field.default_factory is not None or field.default in (None, ()):
        return ""
    return f"`{json.dumps(field.default, default=str)}`"


def choices_of(annotation: Any) -> list[str]:
    if get_origin(annotation) is Literal:
        return [f"`{json.dumps(choice)}`" for choice in get_args(annotation)]
    return [choice for argument in get_args(annotation) for choice in choices_of(argument)]


def describe(table: type[BaseModel], path: tuple[str, ...] = ()) -> Iterator[str]:
    docs, inner = key_docs(table), []
    yield f"## `[{'.'.join(path)}]`" if path else "## Top level"
    yield from ("", "| Key | Default | Meaning |", "|---|---|---|")
    for name, field in table.model_fields.items():
        child = next(tables_in(field.annotation), None)
        if child is not None:
            named = ("NAME",) if get_origin(field.annotation) is dict else ()
            inner.append((child, (*path, name, *named)))
        if child is None or name in docs:
            choices = choices_of(field.annotation)
            one_of = f" One of {', '.join(choices)}." if len(choices) > 1 else ""
            yield f"| `{name}` | {default_of(field)} | {docs[name]}{one_of} |"
    for child, child_path in inner:
        yield ""
        yield from describe(child, child_path)


def transitions() -> Iterator[str]:
    yield from ("| State | Trigger → next state |", "|---|---|")
    for state in AlarmState:
        moves = [f"{on} → `{to}`" for (at, on), to in TRANSITIONS.items() if at is state]
        yield f"| `{state}` | {'; '.join(moves)} |"


def pages() -> dict[Path, str]:
    """Each page as it should be."""
    parts = {
        "configuration.md": ("keys", describe(Config)),
        "alarms.md": ("transitions", transitions()),
    }
    written = {}
    for page, (marker, lines) in parts.items():
        before, _, after = re.split(f"<!-- /?{marker} -->", (DOCS / page).read_text())
        body = "\n".join(lines)
        written[DOCS / page] = f"{before}<!-- {marker} -->\n{body}\n<!-- /{marker} -->{after}"
    return written


if __name__ == "__main__":
    for page_path, page_text in pages().items():
        page_path.write_text(page_text)
