"""[web]: the dashboard, the API, /metrics and /healthz."""

import re
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Self

from pydantic import field_validator, model_validator

from offnorm.agent.config.fields import LocalPath, Table
from offnorm.agent.config.secret import SecretFile


def _split(listen: str) -> tuple[IPv4Address | IPv6Address, int]:
    # No other host name: whether it is loopback could change after the file was checked.
    match = re.fullmatch(r"(?:localhost|([\d.]+)|\[(.+)\]):([1-9]\d{0,4})", listen)
    try:
        if match and int(match[3]) < 2**16:
            return ip_address(match[1] or match[2] or "127.0.0.1"), int(match[3])
    except ValueError:
        pass
    raise ValueError(
        f'{listen!r} is not an IP address and a port, such as "127.0.0.1:8080" or "[::1]:8080"'
    )


class WebConfig(Table):
    listen: str = "127.0.0.1:8080"
    """An IP address and a port. `"0.0.0.0:8080"` serves every network, and needs `logins`."""
    logins: SecretFile | None = None
    """The file that `offnorm login` keeps. With it, everything but `/healthz` needs a login."""
    certificate: LocalPath | None = None
    """A PEM file with the server's certificate and its chain. With it, only HTTPS is served."""
    private_key: SecretFile | None = None
    """A PEM file with that certificate's key, not encrypted, or `"credential:NAME"`."""
    login_in_clear: bool = False
    """Allow logins from other hosts without `certificate`, their passwords unencrypted."""

    @field_validator("listen")
    @classmethod
    def _is_an_address(cls, listen: str) -> str:
        _split(listen)
        return listen

    @model_validator(mode="after")
    def _is_safe(self) -> Self:
        if not self.host.is_loopback and self.logins is None:
            raise ValueError(
                f'listening on {self.listen} needs a login: add logins = "logins.txt" to [web], '
                "then run `offnorm login CONFIG NAME`"
            )
        if (self.certificate is None) != (self.private_key is None):
            raise ValueError("certificate and private_key go together; give both or neither")
        if not self.host.is_loopback and self.certificate is None and not self.login_in_clear:
            raise ValueError(
                "passwords would cross the network in clear text; add certificate and "
                "private_key, or set login_in_clear = true"
            )
        return self

    @property
    def host(self) -> IPv4Address | IPv6Address:
        return _split(self.listen)[0]

    @property
    def port(self) -> int:
        return _split(self.listen)[1]

    @property
    def url(self) -> str:
        """Where a browser on this box finds the dashboard."""
        where = f"localhost:{self.port}" if self.host.is_unspecified else self.listen
        return f"{'http' if self.certificate is None else 'https'}://{where}/"
