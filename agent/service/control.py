"""The agent's end of the Unix socket. The file's permissions decide who may use it."""

import asyncio
import json
import logging
import pwd
import socket
import struct
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

from pydantic import ValidationError

from offnorm.agent.actions import ACTIONS, Action
from offnorm.agent.config.load import explain
from offnorm.agent.control import SOCKET_NAME, socket_address
from offnorm.agent.errors import InputError, OperationError
from offnorm.agent.service.agent import Agent
from offnorm.agent.text import printable
from offnorm.models.errors import ModelError

log = logging.getLogger(__name__)

# Room for a model file, which travels in the request because the agent may not read the user's.
_MOST_REQUEST_BYTES = 400 << 20
_PATIENCE_S = 30.0


@asynccontextmanager
async def listening(agent: Agent) -> AsyncIterator[None]:
    path = agent.config.data_dir / SOCKET_NAME
    path.unlink(missing_ok=True)
    channel = socket.socket(socket.AF_UNIX)
    with socket_address(path.parent) as address:
        channel.bind(address)
    path.chmod(0o660)
    serve = partial(_serve, agent)
    server = await asyncio.start_unix_server(serve, sock=channel, limit=_MOST_REQUEST_BYTES)
    try:
        yield
    finally:
        server.close()
        path.unlink(missing_ok=True)


async def _serve(agent: Agent, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    reply: dict[str, Any]
    try:
        request = json.loads(await asyncio.wait_for(reader.readline(), _PATIENCE_S))
        reply = {"result": await _answer(agent, request, _account(writer))}
    except ValidationError as error:
        reply = {"error": explain(error.errors()[0], Action), "mistake": True}
    except (InputError, ModelError, OperationError) as error:
        reply = {"error": str(error), "mistake": not isinstance(error, OperationError)}
    except Exception as error:
        log.exception("a request on the control socket failed")
        reply = {"error": f"the agent failed: {error!r}", "mistake": False}
    with suppress(OSError):
        writer.write(json.dumps(reply).encode() + b"\n")
        await writer.drain()
    writer.close()


async def _answer(agent: Agent, request: dict[str, Any], account: str) -> Any:
    match request["ask"]:
        case "status":
            return agent.status().model_dump(mode="json")
        case "flush":
            return await agent.store.flush()
        case "reload":
            return await agent.reload()
        case name:
            # The name is the caller's word; the account is the kernel's.
            by = printable(str(request.get("by") or account))[:100]
            who = account if by == account else f"{by} ({account})"
            return await agent.perform(ACTIONS[name].model_validate(request["action"]), who)


def _account(writer: asyncio.StreamWriter) -> str:
    layout = struct.Struct("iII")
    peer = writer.get_extra_info("socket")
    _, uid, _ = layout.unpack(peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, layout.size))
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return f"uid {uid}"
