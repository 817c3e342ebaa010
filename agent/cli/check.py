"""`check`."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, get_args

import typer

from offnorm.agent.cli.common import ConfigFile, print_table, read_config
from offnorm.agent.errors import InputError, OperationError
from offnorm.agent.text import printable
from offnorm.agent.times import format_duration

if TYPE_CHECKING:
    from offnorm.agent.config.plant import Config
    from offnorm.agent.config.unit import UnitConfig
    from offnorm.agent.source.survey import TagSurvey

# A tag with one of these will never have a value. Any other status may pass.
_MISTAKES = (
    "BadNodeId",
    "BadAttributeId",
    "BadTypeMismatch",
    "BadNotReadable",
    "BadUser",
    "BadTooMany",
)
_NUMBER = re.compile(r"-?\d[\d.]*")


def check(
    config_file: ConfigFile,
    connect: Annotated[
        bool, typer.Option("--connect", help="Also subscribe to every tag, and report on each.")
    ] = False,
) -> None:
    """Check a configuration and the files that it names, as the service would."""
    from offnorm.agent.training.model_files import check_models

    config = read_config(config_file)
    _open_secrets(config)
    models = check_models(config)
    print_table(
        ["unit", "source", "kind", "period", "tags", "model"],
        [
            [
                name,
                unit.source,
                "batch" if unit.batch_tag else "continuous",
                format_duration(unit.period),
                len(unit.tags),
                models[name],
            ]
            for name, unit in config.units.items()
        ],
    )
    for doubt in _doubts(config):
        print(f"warning: {printable(doubt)}")
    if connect:
        _connect(config, str(config_file))
    print(f"{config_file} is valid")


def _doubts(config: "Config") -> Iterator[str]:
    """What is allowed, but seldom meant."""
    for name, unit in config.units.items():
        first: dict[str, str] = {}
        for tag, settings in unit.tags.items():
            if (other := first.setdefault(settings.node, tag)) != tag:
                yield f"{name}: {other} and {tag} have the same node id"
    if config.web is None and not list(config.outputs.configured()):
        yield "with no [web] and no [outputs], alarms show only in `offnorm status` and the log"


def _secret_files(config: "Config") -> Iterator[tuple[str, Path]]:
    """Each key that names a secret or a certificate. Only the service is given a credential."""
    from offnorm.agent.config.secret import SecretFile, secret_path

    tables = [
        *((("sources", name), source) for name, source in config.sources.items()),
        *((("outputs", *keys), output) for keys, output in config.outputs.configured()),
        *([(("web",), config.web)] if config.web else []),
    ]
    for keys, table in tables:
        for key, value in table:
            secret = value and SecretFile in get_args(type(table).model_fields[key].annotation)
            if isinstance(value, Path) or (secret and secret_path(value) == Path(value)):
                yield ".".join((*keys, key)), Path(value)


def _open_secrets(config: "Config") -> None:
    unusable = []
    for key, path in _secret_files(config):
        try:
            with path.open("rb") as file:
                if not file.read(1):
                    unusable.append(f"{key}: {path} is empty")
        except OSError as error:
            unusable.append(f"{key}: cannot read {path} ({error.strerror})")
    if unusable:
        raise InputError(f"{'; '.join(unusable)}; put the file there, or correct the key")


def _connect(config: "Config", file: str) -> None:
    import asyncio

    from offnorm.agent.source.feed import describe_offset
    from offnorm.agent.source.survey import survey

    failures: list[str] = []
    mistakes: list[str] = []
    for name, source in config.sources.items():
        if not (units := config.units_of(name)):
            continue
        try:
            found = asyncio.run(survey(name, source, units, config.data_dir))
        except OperationError as error:
            failures.append(f"{name}: {error}".replace("trust CONFIG", f"trust {file}"))
            continue
        print(f"\n{name}: {source.url}, security {source.security} (policy {found.policy})")
        print(f"a message at least every {format_duration(found.publishing)}")
        print(f"its clock is {describe_offset(found.clock_offset)}")
        print_table(
            ["tag", "value", "unit", "sampled", "status"],
            [
                [
                    tag.name,
                    "-" if tag.value == tag.fault else tag.value,
                    tag.unit,
                    format_duration(tag.interval) if tag.interval else "on change",
                    tag.fault or "Good",
                ]
                for tag in found.tags
            ],
        )
        for problem in found.problems:
            print(f"warning: {printable(problem.message)}")
        mistakes += _mistakes(found.tags, units)
    if failures:
        raise OperationError("; ".join(failures))
    if mistakes:
        more = f", like {len(mistakes) - 1} more" if len(mistakes) > 1 else ""
        raise InputError(f"{mistakes[0]}{more}; `offnorm browse` lists the server's tags")


def _mistakes(tags: "list[TagSurvey]", units: "Mapping[str, UnitConfig]") -> Iterator[str]:
    steps = {f"{name}.step_tag": unit.steps for name, unit in units.items()}
    for tag in tags:
        if (tag.fault or "").startswith(_MISTAKES):
            yield f"{tag.name} cannot be used ({tag.fault})"
        elif _NUMBER.fullmatch(tag.value):
            # An enumeration's names never reach the agent, so such a step would never be watched.
            for step in steps.get(tag.name, ()):
                if not _NUMBER.fullmatch(step):
                    yield f"{tag.name} is a number, so `steps` needs the number of {step!r}"
