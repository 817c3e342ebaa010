"""One route for each of `agent.actions.ACTIONS`."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel

from offnorm.agent.actions import ACTIONS, Action
from offnorm.agent.web.api.session import TheVisitor, basic_credentials, visitor
from offnorm.agent.web.context import TheContext


class _ForOperators(APIRoute):
    """FastAPI parses a body before it asks who sent it, and a model file is a large one."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def ask_first(request: Request) -> Response:
            who = await visitor(request, await basic_credentials(request))
            if not who.may_act:
                raise HTTPException(403, f"{who.name} may look but not act; log in as an operator")
            return await handle(request)

        return ask_first


router = APIRouter(tags=["actions"], route_class=_ForOperators)


class Done(BaseModel):
    message: str


def _add_route(kind: type[Action]) -> None:
    async def act(action: Action, who: TheVisitor, context: TheContext) -> Done:
        return Done(message=await context.perform(action, who.name))

    # FastAPI reads the body's schema from here.
    act.__annotations__["action"] = kind
    router.post(f"/actions/{kind.name}", name=kind.name, description=kind.__doc__)(act)


for each in ACTIONS.values():
    _add_route(each)
