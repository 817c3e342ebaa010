"""Puts the routes together, and turns every expected failure into `{"error": "one line"}`."""

from json import dumps
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from offnorm.agent.actions import Action
from offnorm.agent.config.load import explain
from offnorm.agent.config.secret import secret_path
from offnorm.agent.config.web import WebConfig
from offnorm.agent.errors import InputError, OperationError
from offnorm.agent.web.api import actions, alarms, models, session, status, trends
from offnorm.agent.web.context import ApiContext, TheContext
from offnorm.agent.web.guard import Guard, refusal
from offnorm.agent.web.metrics import Reading
from offnorm.agent.web.rationing import JSON
from offnorm.agent.web.sessions import Sessions
from offnorm.models.errors import ModelError

_ABOUT = """\
What the dashboard shows, and what an operator can do. Times are ISO 8601, read as UTC where they
name no zone; the arrays of a trend hold milliseconds since 1970. An unknown number is null.
"""

watch = APIRouter(tags=["watching the agent"])


class Refusal(BaseModel):
    error: str


@watch.head("/healthz", include_in_schema=False)
@watch.get("/healthz", response_class=PlainTextResponse)
async def healthz(context: TheContext) -> Response:
    """200 while the pipeline turns, whatever the plant does, and else 503. It needs no login."""
    turning = context.agent.turning()
    return PlainTextResponse("ok\n" if turning else "stalled\n", 200 if turning else 503)


@watch.get("/metrics", response_class=PlainTextResponse, dependencies=[Depends(session.visitor)])
async def metrics(context: TheContext) -> Response:
    """For Prometheus."""
    text = await context.quick.run(context.snapshot(Reading.of).as_text)
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)


@watch.get("/api/openapi.json", include_in_schema=False, dependencies=[Depends(session.visitor)])
async def openapi(request: Request, context: TheContext) -> Response:
    return Response(await context.heavy.run(lambda: dumps(request.app.openapi())), media_type=JSON)


async def _refuse(_: Request, error: Exception) -> Response:
    match error:
        case HTTPException():
            return refusal(error.status_code, error.detail, dict(error.headers or {}))
        case RequestValidationError():
            return refusal(400, _mistake(error.errors()[0]))
    return refusal(503 if isinstance(error, OperationError) else 400, str(error))


def _mistake(error: Any) -> str:
    where = error["loc"][1:] or error["loc"]
    match error["type"]:
        case "json_invalid":
            return "the body is not valid JSON"
        case "extra_forbidden":
            return f"{where[-1]!r}: unknown key"
    # What was given may be a password, or long.
    return explain(error | {"loc": where, "input": []}, Action)


def create_app(context: ApiContext, config: WebConfig) -> ASGIApp:
    # No page of Swagger's: it would come from the internet.
    app = FastAPI(
        title="offnorm",
        version=status.VERSION,
        description=_ABOUT,
        openapi_url=None,
        redirect_slashes=False,
        responses={"4XX": {"model": Refusal, "description": "Refused, and why."}},
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.context = context
    app.state.sessions = None
    if config.logins is not None:
        app.state.sessions = Sessions(
            secret_path(config.logins), context.agent.store, context.passwords
        )
    for kind in (HTTPException, RequestValidationError, InputError, ModelError, OperationError):
        app.add_exception_handler(kind, _refuse)
    for part in (status, trends, alarms, models, actions):
        app.include_router(part.router, prefix="/api", dependencies=[Depends(session.visitor)])
    app.include_router(session.router, prefix="/api")
    app.include_router(watch)
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    return Guard(app, has_logins=config.logins is not None)
