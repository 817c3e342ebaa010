"""The command line's end of the Unix socket in the data folder: one JSON line each way."""

import json
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from offnorm.agent.errors import InputError, OperationError

SOCKET_NAME = "agent.sock"


class NotRunning(OperationError):
    """No agent listens on this data folder."""


@contextmanager
def socket_address(data_dir: Path) -> Iterator[str]:
    """A socket's address holds 107 bytes, so the folder is named by a descriptor."""
    folder = os.open(data_dir, os.O_PATH | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{folder}/{SOCKET_NAME}"
    finally:
        os.close(folder)


def ask(data_dir: Path, request: dict[str, Any], timeout_s: float = 60.0) -> Any:
    try:
        with socket.socket(socket.AF_UNIX) as channel, socket_address(data_dir) as address:
            channel.settimeout(timeout_s)
            channel.connect(address)
            channel.sendall(json.dumps(request).encode() + b"\n")
            with channel.makefile("rb") as replies:
                reply = json.loads(replies.readline())
    except (FileNotFoundError, NotADirectoryError, ConnectionRefusedError):
        raise NotRunning(
            f"no agent is running on {data_dir}; start it with `offnorm run`"
        ) from None
    except PermissionError:
        raise OperationError(f"no permission to use {data_dir}; run this with sudo") from None
    except (OSError, ValueError):
        raise OperationError(f"the agent on {data_dir} does not answer") from None
    if "error" in reply:
        raise (InputError if reply["mistake"] else OperationError)(reply["error"])
    return reply["result"]
