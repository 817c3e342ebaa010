"""`login`."""

import sys
from typing import Annotated

import typer

from offnorm.agent.cli.common import ConfigFile, read_config
from offnorm.agent.errors import InputError, near_miss


def login(
    config_file: ConfigFile,
    name: Annotated[str, typer.Argument(metavar="NAME", help="As the journal will show it.")],
    viewer: Annotated[
        bool | None,
        typer.Option(
            "--viewer/--operator",
            help="A viewer may look, but not act. Default: as before; a new login is an operator.",
            show_default=False,
        ),
    ] = None,
    remove: Annotated[bool, typer.Option("--remove", help="End this login.")] = False,
) -> None:
    """Make a dashboard login, or give it a new password, which is asked for or piped in."""
    from offnorm.agent.config.secret import secret_path
    from offnorm.agent.web.logins import Login, read_logins, write_logins

    web = read_config(config_file).web
    if web is None or web.logins is None:
        raise InputError(f'{config_file}: first add logins = "logins.txt" to its [web] table')
    path = secret_path(web.logins)
    logins = read_logins(path) if path.exists() else {}
    if remove:
        if logins.pop(name, None) is None:
            raise InputError(f"no login named {name!r}{near_miss(name, logins)}")
        done = "can no longer log in"
    else:
        if viewer is None:
            viewer = name in logins and logins[name].role == "viewer"
        logins[name] = Login.make(name, _password(), viewer=viewer)
        done = f"can log in at {web.url} as {'a viewer' if viewer else 'an operator'}"
    write_logins(path, logins)
    print(name, done)


def _password() -> str:
    if sys.stdin.isatty():
        return str(typer.prompt("Password", hide_input=True, confirmation_prompt=True, err=True))
    try:
        return sys.stdin.buffer.readline().decode("utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError:
        raise InputError("the password is not UTF-8") from None
