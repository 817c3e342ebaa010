"""[sources.NAME]: one OPC UA server."""

from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, field_validator, model_validator

from offnorm.agent.config.fields import Duration, LocalPath, Table, duration
from offnorm.agent.config.nodeid import parse_node_id
from offnorm.agent.config.secret import SecretFile


def _node_id(text: str) -> str:
    return str(parse_node_id(text))


NodeId = Annotated[str, AfterValidator(_node_id)]
"""Held in one spelling, so that equal nodes compare equal."""

Security = Literal["encrypt", "sign", "none"]
Policy = Literal["Aes256_Sha256_RsaPss", "Aes128_Sha256_RsaOaep", "Basic256Sha256"]


class SourceConfig(Table):
    url: str
    """The server's address, such as `opc.tcp://192.0.2.10:4840`. No other address is dialled."""
    security: Security = "encrypt"
    """How messages are protected. The agent never settles for less."""
    policy: Policy | None = None
    """The only security policy to accept. Without it, the strongest that the server offers."""
    username: str | None = None
    """Log in as this user, with `password_file`. Without a login, the session is anonymous."""
    password_file: SecretFile | None = None
    """A file that holds the password, or `credential:NAME` for a systemd credential."""
    user_certificate: LocalPath | None = None
    """Log in with this certificate (PEM or DER), and `user_key_file`."""
    user_key_file: SecretFile | None = None
    """That certificate's private key (PEM, without a passphrase), or `credential:NAME`."""
    heartbeat: NodeId | None = None
    """A tag that changes for as long as the controller runs. When it stops, no value is used."""
    heartbeat_timeout: Duration = duration("10s")
    """How long the heartbeat may stand still."""
    sampling: Duration | None = None
    """How often the server looks at each tag. Without it, at every change where the server
    offers that, else twice a period and at least once a second."""
    wait: Duration = duration("500ms")
    """How long a sample waits for late values, on top of the server's sampling interval."""
    backfill: Duration = duration("1d")
    """How much of an outage is filled in from the server's history."""

    @field_validator("url")
    @classmethod
    def _address(cls, url: str) -> str:
        if "@" in url:
            raise ValueError("a login does not belong in the url; use username and password_file")
        try:
            parts = urlsplit(url.strip())
            if parts.scheme == "opc.tcp" and parts.hostname and parts.port != 0:
                parts.hostname.encode("idna")
                port = "" if parts.port else ":4840"
                return parts._replace(netloc=parts.netloc.rstrip(":") + port).geturl()
        except ValueError:
            pass
        raise ValueError(f"{url!r} is not an address such as opc.tcp://192.0.2.10:4840")

    @model_validator(mode="after")
    def _one_login(self) -> Self:
        if (self.username is None) != (self.password_file is None) or self.username == "":
            raise ValueError("username and password_file go together")
        if (self.user_certificate is None) != (self.user_key_file is None):
            raise ValueError("user_certificate and user_key_file go together")
        if self.username and self.user_certificate:
            raise ValueError("log in with username or with user_certificate, not both")
        if self.policy and self.security == "none":
            raise ValueError('policy has no use with security = "none"; remove one of them')
        return self
