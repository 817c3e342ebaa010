"""Who is asking: a browser shows a session's cookie, and a script shows a name and a password."""

import asyncio
import hashlib
import hmac
import logging
import secrets
from functools import partial
from pathlib import Path
from time import monotonic
from typing import Any

from fastapi import HTTPException

from offnorm.agent.errors import InputError
from offnorm.agent.pipeline.records import Memo
from offnorm.agent.store.store import Store
from offnorm.agent.times import DAY, wall_clock
from offnorm.agent.web.logins import Login, read_logins
from offnorm.agent.web.rationing import RationedThread

log = logging.getLogger(__name__)

_MEMO_KEY = "web/sessions"
_IDLE_LIMIT = 30 * DAY
_MOST_SESSIONS_EACH = 50
_MOST_FAILURES = 10
_FAILURES_KEPT_S = 60.0
# Checked in place of a name that has no login, so that the time taken gives no name away.
_NOBODY = Login("", "viewer", "00" * 16, "")


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


class Sessions:
    """Sessions are stored, as digests, so that a restart logs no control-room screen out."""

    def __init__(self, path: Path, store: Store, thread: RationedThread) -> None:
        self._path, self._store, self._thread = path, store, thread
        self._logins = read_logins(path)
        self._read = monotonic()
        self._key = secrets.token_bytes(32)
        self._proven: dict[Login, bytes] = {}
        self._failures: dict[str, int] = {}

    def _find(self, name: str) -> Login | None:
        """As the file has it now, so that a login which is removed ends at once."""
        if monotonic() - self._read > 1:
            self._read = monotonic()
            try:
                self._logins = read_logins(self._path)
            except InputError as error:
                if self._logins:
                    log.warning("nobody can log in: %s", error)
                self._logins = {}
        return self._logins.get(name)

    async def verify(self, name: str, password: str, client: str) -> Login | None:
        if self._failures.get(client, 0) >= _MOST_FAILURES:
            raise HTTPException(
                429, "too many wrong passwords; wait a minute", {"Retry-After": "60"}
            )
        login = self._find(name) or _NOBODY
        # A script sends its password with every request, and pays for scrypt once.
        proof = hmac.digest(self._key, password.encode(), "sha256")
        known = hmac.compare_digest(self._proven.get(login, b""), proof)
        if known or await self._thread.run(partial(login.accepts, password)):
            self._proven[login] = proof
            return login
        if client not in self._failures:
            log.warning("a login from %s was refused", client)
            asyncio.get_running_loop().call_later(_FAILURES_KEPT_S, self._failures.pop, client)
        self._failures[client] = self._failures.get(client, 0) + 1
        return None

    def open(self, login: Login) -> str:
        token = secrets.token_urlsafe(32)
        self._keep(_digest(token), login)
        return token

    def resume(self, token: str) -> Login | None:
        if (session := self._all().get(_digest(token))) is None:
            return None
        login, idle = self._find(session["name"]), wall_clock() - session["used"]
        # A new password has a new salt, which ends the sessions of the old one.
        if login is None or login.salt != session["salt"] or idle > _IDLE_LIMIT:
            return None
        if idle > DAY:
            self._keep(_digest(token), login)
        return login

    def close(self, token: str) -> None:
        self._save({key: each for key, each in self._all().items() if key != _digest(token)})

    def _all(self) -> dict[str, dict[str, Any]]:
        return self._store.memos.get(_MEMO_KEY) or {}

    def _keep(self, digest: str, login: Login) -> None:
        now = wall_clock()
        sessions = {key: each for key, each in self._all().items() if key != digest}
        sessions[digest] = {"name": login.name, "salt": login.salt, "used": now}
        own = [key for key, each in sessions.items() if each["name"] == login.name]
        idle = [key for key, each in sessions.items() if now - each["used"] > _IDLE_LIMIT]
        gone = {*own[:-_MOST_SESSIONS_EACH], *idle}
        self._save({key: each for key, each in sessions.items() if key not in gone})

    def _save(self, sessions: dict[str, dict[str, Any]]) -> None:
        self._store.put(Memo(_MEMO_KEY, sessions))
