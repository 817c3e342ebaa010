"""The whole of plant.toml."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, Field, model_validator

from offnorm.agent.config.fields import LocalPath, Table
from offnorm.agent.config.outputs import OutputsConfig
from offnorm.agent.config.source import SourceConfig
from offnorm.agent.config.store import StoreConfig
from offnorm.agent.config.unit import UnitConfig
from offnorm.agent.config.web import WebConfig
from offnorm.agent.errors import near_miss

MOST_UNITS = 500


def _plain(name: str) -> str:
    # Names go into addresses and topics, where these characters have a meaning of their own.
    if not name.strip(". ") or not name.isprintable() or set(name) & set("/\\#+?%"):
        raise ValueError("a name must be printable text without / \\ # + ? or %")
    return name


Name = Annotated[str, AfterValidator(_plain)]


DATA_DIR = Path("data")


class Head(BaseModel):
    """Just enough of the file to find its agent."""

    data_dir: LocalPath = Field(default=DATA_DIR, validate_default=True)


class Config(Table):
    data_dir: LocalPath = DATA_DIR
    """The folder for the database and the certificates. Relative paths start at this file."""
    sources: dict[Name, SourceConfig] = Field(min_length=1)
    units: dict[Name, UnitConfig] = Field(min_length=1, max_length=MOST_UNITS)
    store: StoreConfig = StoreConfig()
    web: WebConfig | None = None
    outputs: OutputsConfig = Field(default_factory=OutputsConfig)

    @model_validator(mode="after")
    def _sources_exist(self) -> Self:
        for name, unit in self.units.items():
            if unit.source not in self.sources:
                hint = near_miss(unit.source, self.sources)
                raise ValueError(f"units.{name}.source: no source named {unit.source!r}{hint}")
        return self

    def units_of(self, source: str) -> dict[str, UnitConfig]:
        return {name: unit for name, unit in self.units.items() if unit.source == source}
