"""What can go wrong with a server, each as one line for the operator."""

import os

from asyncua import ua

from offnorm.agent.errors import OperationError


class SourceError(OperationError):
    """The session cannot go on. `kind` names the health problem; `pause` is in seconds."""

    kind = "link_down"
    pause = 1.0


class DamagedMessage(SourceError):
    pass


class Silence(SourceError):
    """The subscription's messages have stopped."""


class SecurityRefused(SourceError):
    kind = "security_refused"
    pause = 3.0


class NotTrustedByServer(SecurityRefused):
    pass


class LoginRefused(SourceError):
    kind = "login_refused"
    pause = 30.0  # quick retries get an account locked


class Untrusted(SourceError):
    kind = "certificate_untrusted"
    pause = 2.0

    def __init__(self, message: str, certificate: bytes) -> None:
        super().__init__(message)
        self.certificate = certificate


LINK_ERRORS = (SourceError, OSError, ua.UaError)
"""Whatever a request may raise through no fault of ours. TimeoutError is an OSError."""


def status_name(status: int) -> str:
    return str(ua.StatusCode(status & 0xFFFF0000).name)


def explain(error: BaseException) -> str:
    if isinstance(error, ua.UaStatusCodeError):
        return f"the server answered {status_name(error.code)}"
    if isinstance(error, TimeoutError):
        return "no answer"
    if isinstance(error, OSError) and error.errno and error.errno > 0:
        return os.strerror(error.errno).lower()
    return str(error) or type(error).__name__
