"""What `browse` and `init` share: the options that reach a server, and the exchange of trust."""

import sys
from collections.abc import Callable, Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from offnorm.agent.cli.shared_options import with_options
from offnorm.agent.errors import InputError, OperationError

if TYPE_CHECKING:
    from offnorm.agent.config.source import SourceConfig
    from offnorm.agent.source.browsing import Variable


class Security(StrEnum):
    ENCRYPT = "encrypt"
    SIGN = "sign"
    NONE = "none"


Match = Annotated[
    str,
    typer.Option(metavar="PATTERN", help="Only tags with this in their path. * and ? are wild."),
]


class Server(NamedTuple):
    source: "SourceConfig"
    trust: str | None  # the fingerprint that its certificate must have


def _server(
    url: Annotated[str, typer.Argument(metavar="URL", help="Such as opc.tcp://192.0.2.10:4840.")],
    security: Annotated[
        Security, typer.Option(help="How messages are protected.")
    ] = Security.ENCRYPT,
    username: Annotated[
        str | None, typer.Option(metavar="NAME", help="Log in as this user.")
    ] = None,
    password_file: Annotated[
        str | None, typer.Option(metavar="FILE", help="The file that holds that user's password.")
    ] = None,
    user_certificate: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Log in with this certificate.")
    ] = None,
    user_key_file: Annotated[
        str | None, typer.Option(metavar="FILE", help="That certificate's private key.")
    ] = None,
    trust: Annotated[
        str | None,
        typer.Option(metavar="FINGERPRINT", help="Trust the server, if this is its certificate."),
    ] = None,
) -> Server:
    from pydantic import ValidationError

    from offnorm.agent.config.load import explain
    from offnorm.agent.config.source import SourceConfig

    keys = {
        "url": url,
        "security": security.value,
        "username": username,
        "password_file": password_file,
        "user_certificate": user_certificate,
        "user_key_file": user_key_file,
    }
    try:
        return Server(SourceConfig.model_validate(keys, context={"folder": Path.cwd()}), trust)
    except ValidationError as error:
        raise InputError(explain(error.errors()[0], SourceConfig)) from None


def connects(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command those options in place of its `server` argument."""
    return with_options(_server, "server", command)


def explore(
    server: Server, data_dir: Path, searches: Sequence[tuple[str, str]]
) -> "list[list[Variable]]":
    """The variables of each folder and pattern, once both sides trust each other."""
    import asyncio

    from offnorm.agent.security.certificates import Pki, describe, fingerprint, matches
    from offnorm.agent.source.browsing import find_variables
    from offnorm.agent.source.errors import NotTrustedByServer, Untrusted
    from offnorm.agent.source.session import connected

    (source, trust), pki = server, Pki(data_dir)

    async def search() -> "list[list[Variable]]":
        async with connected(source, pki) as session:
            try:
                return [await find_variables(session, *each, _progress) for each in searches]
            finally:
                _progress(0)

    while True:
        try:
            return asyncio.run(search())
        except Untrusted as error:
            shown = fingerprint(error.certificate)
            if trust and not matches(error.certificate, trust):
                raise InputError(f"the server's certificate is {shown}, not {trust}") from None
            if not trust and not _ask(
                f"{source.url} shows a certificate that is not trusted yet:",
                describe(error.certificate),
                "Is this the certificate that the server's own settings show?",
            ):
                raise OperationError(
                    "the server's certificate is not trusted; if it is the right one, "
                    f"add --trust {shown}"
                ) from None
            pki.trust(error.certificate, "servers")
        except NotTrustedByServer:
            if not _ask(
                "The server does not trust offnorm yet. Trust this among its rejected "
                f"certificates, or import {pki.certificate_path}:",
                describe(pki.certificate_path.read_bytes()),
                "Try again?",
            ):
                raise


def _ask(heading: str, lines: Sequence[str], question: str) -> bool:
    print(heading, *(f"  {line}" for line in lines), sep="\n", file=sys.stderr)
    return sys.stdin.isatty() and typer.confirm(question, err=True)


def _progress(nodes: int) -> None:
    if sys.stderr.isatty():
        print(f"\r{nodes:,} nodes" if nodes else "\r\x1b[K", end="", file=sys.stderr, flush=True)
