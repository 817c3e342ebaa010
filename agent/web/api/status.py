"""How things stand now, and what each unit is made of."""

from importlib.metadata import version

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from offnorm.agent.pipeline.status import AgentStatus
from offnorm.agent.web.context import TheContext, TheUnit, Watched
from offnorm.agent.web.rationing import JSON

router = APIRouter(tags=["status"])

VERSION = version("offnorm")


class LiveStatus(AgentStatus):
    turning: bool = Field(description="False if the agent's pipeline has stalled, as in /healthz.")
    last_event: int = Field(description="The id of the journal's newest event.")
    version: str = Field(description="offnorm's. A page that sees it change loads itself again.")


class TagInfo(BaseModel):
    name: str
    units: str
    context: bool


class UnitInfo(BaseModel):
    name: str
    period: float = Field(description="Milliseconds between samples.")
    tags: list[TagInfo]
    modes: dict[int, str | None] = Field(description="The label of each mode that the model has.")


def _render(agent: Watched) -> bytes:
    status = LiveStatus(
        **dict(agent.status()),
        turning=agent.turning(),
        last_event=agent.store.journal.last_id,
        version=VERSION,
    )
    return status.model_dump_json().encode()


@router.get("/status", response_model=LiveStatus)
async def get_status(context: TheContext) -> Response:
    """Every unit and source, as in `offnorm status --json`. It is less than a second old."""
    return Response(context.snapshot(_render), media_type=JSON)


@router.get("/units/{unit}", response_model=UnitInfo)
async def get_unit(unit: TheUnit, context: TheContext) -> Response:
    """A unit's period, tags and modes."""
    tags, units = context.agent.config.units[unit.name].tags, unit.units()
    modes = unit.scorer.model.modes if unit.scorer else ()
    return await context.quick.answer(
        lambda: UnitInfo(
            name=unit.name,
            period=unit.layout.period / 1000,
            tags=[
                TagInfo(name=name, units=units.get(name, ""), context=tag.context)
                for name, tag in tags.items()
            ],
            modes={mode.id: mode.label for mode in modes},
        )
    )
