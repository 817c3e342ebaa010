"""A first plant.toml, written from a server's variables."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence

from offnorm.agent.errors import InputError
from offnorm.agent.source.browsing import Variable
from offnorm.agent.text import printable

_CONTROLS = {
    "batch_tag": "the batch id, for a batch unit",
    "step_tag": "the step within a batch",
    "mode_tag": "the grade or operating mode",
    "running_tag": "0 while the unit is stopped",
}
TAIL = [
    "",
    "# For the dashboard, and for alarms that reach somebody, take the # from these.",
    "# [web]",
    '# listen = "127.0.0.1:8080"',
    "# [outputs.webhook.control-room]",
    '# url = "https://..."',
]


def unit_names(folders: Sequence[str]) -> list[str]:
    paths = [
        [
            re.sub(r"\W+", "-", name).strip("-").lower() or "plant"
            for name in path.strip("/").split("/")
        ]
        for path in folders
    ]
    return _short_names(paths, "-")


def write_head(data_dir: str, source: Mapping[str, object]) -> list[str]:
    return [
        "# Check this file with `offnorm check FILE --connect`.",
        "",
        f"data_dir = {_string(data_dir)}  # the database and the certificates",
        "",
        "[sources.plc]",
        *(f"{key} = {_string(str(value))}" for key, value in source.items() if value is not None),
        '# heartbeat = "..."  # a tag that changes while the PLC runs; use one behind a gateway',
    ]


def write_unit(
    name: str, period: str, variables: Sequence[Variable], controls: Mapping[str, Variable]
) -> list[str]:
    """Numbers become tags. The others are listed as comments, for use as control tags."""
    taken = {each.node for each in controls.values()}
    variables = [each for each in variables if each.node not in taken]
    lines = ["", f"[units.{_key(name)}]", 'source = "plc"']
    lines.append(f"period = {_string(period)}  # time between samples")
    lines.append(f"# model = {_string(name + '.model')}  # from `offnorm train`; else it learns")
    for key, meaning in _CONTROLS.items():
        node = controls[key].node if key in controls else "..."
        lines.append(f"{'' if key in controls else '# '}{key} = {_string(node)}  # {meaning}")
        if key in controls and (states := controls[key].states):
            legend = ", ".join(f"{number} is {name}" for number, name in states.items())
            lines.append(f"# offnorm knows its values by number: {printable(legend)}")
        if key == "batch_tag" and key in controls and controls[key].kind != "text":
            lines.append("idle_batch = 0  # a number cannot be empty, so this id means idle")
    lines += ["", "# Delete clocks and serial numbers. Counters and totals are watched as rates."]
    lines.append(f"[units.{_key(name)}.tags]")
    names = _short_names([each.path for each in variables], ".")
    for tag, each in zip(names, variables, strict=True):
        if each.kind != "other":
            unused = "" if each.kind == "number" else each.type
            note = ", ".join(filter(None, [unused, each.info.description, each.info.unit]))
            line = f"{'# ' if unused else ''}{_key(tag)} = {_string(each.node)}"
            lines.append(f"{line}  # {printable(note)}" if note else line)
    return lines


def pick(variables: Sequence[Variable], wanted: str, folder: str) -> Variable:
    """By its name or the end of its path; the unit's own folder is looked in first."""
    paths = {f"/{'/'.join(each.path)}": each for each in variables}
    found = [path for path in paths if path.endswith(f"/{wanted}")]
    found = [path for path in found if path.startswith(f"/{folder.strip('/')}/")] or found
    if len(found) > 1:
        raise InputError(f"{wanted!r} names both {found[0]} and {found[1]}; give more of the path")
    if not found:
        raise InputError(f"the server has no tag {wanted!r}; `offnorm browse` lists them")
    return paths[found[0]]


def _short_names(paths: Sequence[Sequence[str]], separator: str) -> list[str]:
    """As much of the end of each path as tells it from the others."""
    names = [path[-1] for path in paths]
    for depth in range(2, max(map(len, paths), default=0) + 1):
        counts = Counter(names)
        names = [
            name if counts[name] == 1 else separator.join(path[-depth:])
            for name, path in zip(names, paths, strict=True)
        ]
    counts = Counter(names)
    return [name if counts[name] == 1 else f"{name}-{n}" for n, name in enumerate(names, 1)]


def _string(text: str) -> str:
    """JSON's strings are TOML's, but for DEL."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _string(name)
