"""What the outputs share on the network: TLS that checks its peer, and words for a failure."""

import os
import socket
import ssl
from pathlib import Path

from offnorm.agent.errors import InputError


def client_context(
    ca_file: Path | None, certificate_file: Path | None = None, key_file: Path | None = None
) -> ssl.SSLContext:
    """This reads files, so call it off the event loop."""
    try:
        context = ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise InputError(f"ca_file {ca_file}: {_unreadable(error)}") from None
    if certificate_file is not None:
        try:
            # With no password given, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(certificate_file, key_file, password="")
        except OSError as error:
            raise InputError(f"{certificate_file} or its key: {_unreadable(error)}") from None
    return context


def _unreadable(error: OSError) -> str:
    return "not usable as PEM" if isinstance(error, ssl.SSLError) else str(error.strerror)


def describe(error: BaseException) -> str:
    """Why a connection failed, in words that hold neither an address nor a secret."""
    while not isinstance(error, ssl.SSLError) and (cause := _cause(error)) is not None:
        error = cause
    if isinstance(error, ssl.SSLCertVerificationError):
        why = error.verify_message.partition(",")[0]
        return f"its certificate is not trusted ({why}); check the address and ca_file"
    if isinstance(error, ssl.SSLError):
        return f"TLS failed ({error.reason or 'the connection was closed'})"
    if isinstance(error, socket.gaierror):
        return "its host name is not known"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno).lower()
    return "no answer" if isinstance(error, TimeoutError) else "the connection failed"


def _cause(error: BaseException) -> BaseException | None:
    if isinstance(error, BaseExceptionGroup):  # one for each address of the host
        first: BaseException = error.exceptions[0]
        return first
    return error.__cause__ or error.__context__
