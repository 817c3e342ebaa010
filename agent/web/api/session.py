"""Logging in and out, and the question that every other route asks: who is this?"""

from base64 import b64decode
from typing import Annotated, Self

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.security import HTTPAuthorizationCredentials
from fastapi.security.http import HTTPBase
from pydantic import BaseModel, Field

from offnorm.agent.web.logins import LONGEST_PASSWORD, Login
from offnorm.agent.web.sessions import Sessions

router = APIRouter(tags=["session"])

# The longest that browsers allow. The agent ends a session that lies unused long before.
_COOKIE_AGE_S = 400 * 86_400
# FastAPI's own HTTPBasic reads only ASCII, and has browsers open a password box of their own.
basic_credentials = HTTPBase(scheme="basic", scheme_name="basic", auto_error=False)


class Visitor(BaseModel):
    name: str
    may_act: bool
    logged_in: bool = Field(description="False where the agent has no logins.")

    @classmethod
    def of(cls, login: Login) -> Self:
        return cls(name=login.name, may_act=login.role == "operator", logged_in=True)


class Credentials(BaseModel):
    name: str = Field(max_length=200)
    password: str = Field(max_length=LONGEST_PASSWORD)


def _sessions(request: Request) -> Sessions | None:
    sessions: Sessions | None = request.app.state.sessions
    return sessions


def _cookie(request: Request) -> str:
    """Browsers share cookies among a host's ports, and one box may run several agents."""
    return f"offnorm-{request.scope['server'][1]}"


def _not_known(why: str) -> HTTPException:
    return HTTPException(401, why, {"WWW-Authenticate": "Session"})


async def _verify(request: Request, sessions: Sessions, name: str, password: str) -> Login:
    login = await sessions.verify(name, password, request.client.host if request.client else "")
    if login is None:
        raise _not_known("wrong name or password")
    return login


async def visitor(
    request: Request,
    basic: Annotated[HTTPAuthorizationCredentials | None, Depends(basic_credentials)],
) -> Visitor:
    if (sessions := _sessions(request)) is None:
        return Visitor(name="dashboard", may_act=True, logged_in=False)
    if login := sessions.resume(request.cookies.get(_cookie(request), "")):
        return Visitor.of(login)
    if basic is None or basic.scheme.lower() != "basic":
        raise _not_known("log in first, or use HTTP Basic authentication")
    try:
        name, _, password = b64decode(basic.credentials).decode().partition(":")
    except ValueError:
        raise _not_known("the credentials are not Base64 of UTF-8 text") from None
    return Visitor.of(await _verify(request, sessions, name, password))


TheVisitor = Annotated[Visitor, Depends(visitor)]


@router.get("/session")
async def get_session(who: TheVisitor) -> Visitor:
    """Who the agent takes you for."""
    return who


@router.post("/session")
async def log_in(given: Credentials, request: Request, response: Response) -> Visitor:
    """Exchange a name and a password for a cookie."""
    if (sessions := _sessions(request)) is None:
        raise HTTPException(400, "this agent has no logins, and needs none")
    login = await _verify(request, sessions, given.name.strip(), given.password)
    # Behind a proxy that ends TLS, only the browser's word on its origin says so.
    secure = request.headers.get("origin", request.scope["scheme"]).startswith("https")
    response.set_cookie(
        _cookie(request),
        sessions.open(login),
        _COOKIE_AGE_S,
        secure=secure,
        httponly=True,
        samesite="strict",
    )
    return Visitor.of(login)


@router.delete("/session", status_code=204)
async def log_out(request: Request, response: Response) -> None:
    """End the cookie's session."""
    if (sessions := _sessions(request)) is not None:
        sessions.close(request.cookies.get(_cookie(request), ""))
    response.delete_cookie(_cookie(request))
