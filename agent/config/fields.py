"""What every table of plant.toml is made of."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationInfo

from offnorm.agent.errors import InputError
from offnorm.agent.times import parse_duration


class Table(BaseModel):
    """A TOML table. A key's docstring is its entry in the manual."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, validate_default=True, allow_inf_nan=False
    )


def _duration(value: object) -> int:
    try:
        return parse_duration(str(value))
    except InputError as error:
        raise ValueError(str(error)) from None


def _beside_the_file(path: Path, info: ValidationInfo) -> Path:
    folder: Path = info.context["folder"] if info.context else Path()
    return folder / path


def duration(text: str) -> int:
    """A default for a `Duration` key. It stays text until it is validated, as in the file."""
    return text  # type: ignore[return-value]


Duration = Annotated[int, BeforeValidator(_duration, json_schema_input_type=str)]
"""Written as "3m"; held as microseconds."""

LocalPath = Annotated[Path, AfterValidator(_beside_the_file)]
"""A path that starts at the configuration file's folder, unless it is absolute."""
