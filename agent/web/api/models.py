"""A unit's model versions."""

from datetime import datetime
from typing import Any

from fastapi import APIRouter, HTTPException, Response
from pydantic import BaseModel, Field
from sqlalchemy import Connection

from offnorm.agent.pipeline.records import Standing, Version
from offnorm.agent.pipeline.status import moment
from offnorm.agent.store import queries
from offnorm.agent.web.api.alarms import IdInPath
from offnorm.agent.web.context import TheContext, TheUnit

router = APIRouter(prefix="/units/{unit}/models", tags=["models"])


class VersionView(BaseModel):
    id: int
    created: datetime
    origin: str
    standing: Standing
    approved_by: str | None
    note: str = Field(description="Why it stands where it does.")


class VersionDetails(VersionView):
    statistics: list[str]
    details: dict[str, Any] = Field(
        description="What training and the gate found: `checks`, `sensitivity`, `modes` and more."
    )


class Training(BaseModel):
    training: bool
    next_run: datetime | None
    paused_by: str | None = Field(description="Whose rollback paused automatic promotion.")
    last: str = Field(description="How the latest run ended.")
    owed: list[str] = Field(description="What was asked for and is not done yet.")


class Versions(BaseModel):
    versions: list[VersionView] = Field(description="Newest first.")
    training: Training


def _fields(version: Version) -> dict[str, Any]:
    return vars(version) | {"created": moment(version.created)}


def _find(connection: Connection, unit: str, version: int) -> Version:
    found = queries.find_version(connection, version)
    if found is None or found.unit != unit:
        raise HTTPException(404, f"{unit} has no model version {version}")
    return found


@router.get("", response_model=Versions)
async def list_models(unit: TheUnit, context: TheContext) -> Response:
    """Every version, and what the trainer is doing."""
    outlook = context.agent.trainer.outlook(unit.name)
    training = Training.model_validate({**outlook, "next_run": moment(outlook["next_run"])})

    def work(connection: Connection) -> Versions:
        found = reversed(queries.list_versions(connection, unit.name))
        return Versions(versions=[VersionView(**_fields(v)) for v in found], training=training)

    return await context.query(work)


@router.get("/{version}", response_model=VersionDetails)
async def get_model(version: IdInPath, unit: TheUnit, context: TheContext) -> Response:
    """One version, with the gate's reasons and the sensitivity of each tag."""
    return await context.query(
        lambda connection: VersionDetails(**_fields(_find(connection, unit.name, version)))
    )


@router.get("/{version}/file", response_class=Response)
async def get_model_file(version: IdInPath, unit: TheUnit, context: TheContext) -> Response:
    """The version's file, as `offnorm score` and `offnorm report` take it."""

    def work() -> bytes | None:
        with context.agent.store.database.read() as connection:
            return queries.model_file(connection, _find(connection, unit.name, version).id)

    if (content := await context.heavy.run(work)) is None:
        raise HTTPException(404, f"the file of version {version} is no longer kept")
    headers = {"Content-Disposition": f'attachment; filename="version-{version}.model"'}
    return Response(content, headers=headers, media_type="application/octet-stream")
