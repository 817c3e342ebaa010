"""[outputs]: where alarms and states go."""

import re
import socket
from collections.abc import Iterator
from ipaddress import ip_address
from typing import Annotated, Any, Literal, NamedTuple, Self
from urllib.parse import SplitResult, urlsplit

from pydantic import (
    AfterValidator,
    Field,
    PlainValidator,
    SecretStr,
    field_validator,
    model_validator,
)

from offnorm.agent.config.fields import Duration, LocalPath, Table, duration
from offnorm.agent.config.secret import SecretFile
from offnorm.agent.errors import InputError
from offnorm.agent.times import SECOND, parse_duration

MQTT_PORTS = {"mqtt": 1883, "mqtts": 8883}
_NEVER = 0


class Address(NamedTuple):
    host: str
    port: int


def split_url(url: str, schemes: tuple[str, ...]) -> SplitResult:
    """The complaint never quotes the URL, since many are secrets."""
    try:
        parts = urlsplit(url)
        plain = url.isprintable() and " " not in url
        if plain and parts.scheme in schemes and parts.hostname and parts.port != 0:
            parts.hostname.encode("idna")
            return parts
    except ValueError:
        pass
    raise ValueError(f"not an address such as {' or '.join(f'{s}://HOST' for s in schemes)}")


def require_privacy(url: SplitResult, allowed_in_clear: bool) -> None:
    """Call this where a password or token will be sent to `url`."""
    try:
        local = ip_address(url.hostname or "").is_loopback
    except ValueError:
        local = url.hostname == "localhost"
    if not (url.scheme.endswith("s") or local or allowed_in_clear):
        raise ValueError(
            f"the login would cross the network in clear text; use {url.scheme}s://, "
            "or set login_in_clear = true"
        )


def _not_too_often(interval: int) -> int:
    if interval < SECOND // 10:
        raise ValueError('must be "100ms" or more')
    return interval


def _interval_or_never(value: object) -> int:
    try:
        return _NEVER if value == "never" else _not_too_often(parse_duration(str(value)))
    except InputError as error:
        raise ValueError(f'{error}, or "never"') from None


def _webhook_name(name: str) -> str:
    if not re.fullmatch(r"[\w-]+", name):
        raise ValueError("a webhook's name is made of letters, digits, _ and -")
    return name


def _topic(topic: str) -> str:
    if not topic.strip("/") or not topic.isprintable() or set(topic) & set("#+") or topic[0] == "$":
        raise ValueError("must be printable text without # or +, and not start with $")
    return topic.rstrip("/")


Interval = Annotated[Duration, AfterValidator(_not_too_often)]
Topic = Annotated[str, Field(max_length=200), AfterValidator(_topic)]


class OpcuaOutput(Table):
    listen: str = "127.0.0.1:4841"
    """The address and port of the agent's own server. `"0.0.0.0:4841"` opens it to the network."""
    security: Literal["encrypt", "sign", "none"] = "encrypt"
    """The least protection on offer. Unless it is `"none"`, a client must be trusted."""
    interval: Interval = duration("1s")
    """How often the variables are brought up to date."""

    @field_validator("listen")
    @classmethod
    def _has_a_port(cls, listen: str) -> str:
        try:
            parts = split_url(f"opc.tcp://{listen}", ("opc.tcp",))
            if parts.port and parts.netloc == listen and "@" not in listen:
                return listen
        except ValueError:
            pass
        raise ValueError(f'{listen!r} is not an address and port such as "127.0.0.1:4841"')

    @property
    def address(self) -> Address:
        parts = urlsplit(f"//{self.listen}")
        return Address(parts.hostname or "", parts.port or 0)


class MqttOutput(Table):
    url: str
    """The broker: `mqtts://HOST` with TLS (port 8883), or `mqtt://HOST` without (port 1883)."""
    topic: Topic | None = None
    """What `/state` and `/events` are added to. Default: `offnorm/` and the agent's name."""
    interval: Interval = duration("10s")
    """How often the state is published when only its numbers have changed."""
    username: str | None = None
    """The name to log in with."""
    password_file: SecretFile | None = None
    """The file that holds its password, or `credential:NAME`."""
    login_in_clear: bool = False
    """Allow a password to go to another host without TLS."""
    ca_file: LocalPath | None = None
    """The authority that signed the broker's certificate, in PEM. Default: the system's."""
    certificate_file: LocalPath | None = None
    """A certificate to log in with, in PEM."""
    key_file: SecretFile | None = None
    """That certificate's private key (PEM, without a passphrase), or `credential:NAME`."""
    client_id: str | None = None
    """For a broker that prescribes one. Default: made from the topic."""
    protocol: Literal["5", "3.1.1"] = "5"
    """The version of MQTT. A 3.1.1 broker cannot expire a message, so it retains no live state."""

    @field_validator("url")
    @classmethod
    def _is_a_broker(cls, url: str) -> str:
        parts = split_url(url, tuple(MQTT_PORTS))
        if "@" in parts.netloc:
            raise ValueError("give the login as username and password_file, not in the address")
        if parts.path.strip("/") or parts.query:
            raise ValueError("the address ends at the port; give the topic as topic")
        return url

    @field_validator("protocol", mode="before")
    @classmethod
    def _as_text(cls, protocol: object) -> object:
        return "5" if protocol in (5, "5.0") else protocol

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.password_file is not None:
            if self.username is None:
                raise ValueError("password_file needs a username")
            require_privacy(urlsplit(self.url), self.login_in_clear)
        if self.key_file and not self.certificate_file:
            raise ValueError("key_file needs a certificate_file")
        if (self.ca_file or self.certificate_file) and not self.tls:
            raise ValueError("certificates are of use only with an mqtts:// address")
        return self

    @property
    def tls(self) -> bool:
        return urlsplit(self.url).scheme == "mqtts"

    @property
    def address(self) -> Address:
        parts = urlsplit(self.url)
        return Address(parts.hostname or "", parts.port or MQTT_PORTS[parts.scheme])


class WebhookOutput(Table):
    url: SecretStr | None = None
    """Where to POST. It is never logged."""
    url_file: SecretFile | None = None
    """In place of `url`, where that is a secret: a file that holds it, or `credential:NAME`."""
    format: Literal["json", "text", "slack", "teams", "pagerduty", "ping"] = "json"
    """What the receiver expects. `"ping"` sends no events, and a heartbeat only if all is well."""
    events: tuple[Literal["alarm", "change", "health", "other"], ...] | None = None
    """What to send. Default: alarm, change and health, but no change to pagerduty. A test alarm is
    always sent."""
    heartbeat: Annotated[int, PlainValidator(_interval_or_never)] | None = None
    """The time between heartbeats. Default: `"1m"` for json and ping, otherwise `"never"`."""
    token_file: SecretFile | None = None
    """A file or `credential:NAME` with a bearer token, or PagerDuty's integration key."""
    login_in_clear: bool = False
    """Allow a token or password to go to another host without TLS."""
    ca_file: LocalPath | None = None
    """The authority that signed the receiver's certificate, in PEM. Default: the system's."""

    @field_validator("url_file", mode="before")
    @classmethod
    def _is_no_address(cls, name: object) -> object:
        if "://" in str(name):  # it would be logged, as a file that cannot be read
            raise ValueError("this key takes a file's name; the address itself goes in url")
        return name

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if (self.url is None) == (self.url_file is None):
            raise ValueError("give either url or url_file")
        if self.url is not None:
            self.check_url(self.url.get_secret_value())
        if self.format == "ping" and self.heartbeat == _NEVER:
            raise ValueError("a ping is only a heartbeat, so heartbeat cannot be never")
        if self.format == "pagerduty":
            if self.token_file is None:
                raise ValueError("PagerDuty needs a token_file that holds the integration key")
            if self.heartbeat_s or "other" in self.event_groups:
                raise ValueError(
                    "PagerDuty takes only alarm, change and health events, and no heartbeat"
                )
        return self

    def check_url(self, url: str) -> None:
        parts = split_url(url, ("https", "http"))
        if self.token_file or parts.password:
            require_privacy(parts, self.login_in_clear)

    @property
    def event_groups(self) -> tuple[str, ...]:
        if self.events is not None:
            return self.events
        # A change is for the engineer this week, so by default it wakes nobody.
        return ("alarm", "health") if self.format == "pagerduty" else ("alarm", "change", "health")

    @property
    def heartbeat_s(self) -> float | None:
        if self.heartbeat is None:
            return 60.0 if self.format in ("json", "ping") else None
        return None if self.heartbeat == _NEVER else self.heartbeat / SECOND


class OutputsConfig(Table):
    """Each table here is served by the file of the same name in agent/outputs/."""

    name: Topic = Field(default_factory=socket.gethostname)
    """What receivers call this agent. Default: the host name."""
    opcua: OpcuaOutput | None = None
    mqtt: MqttOutput | None = None
    webhook: dict[Annotated[str, AfterValidator(_webhook_name)], WebhookOutput] = Field(
        default={}, max_length=20
    )

    @field_validator("webhook", mode="before")
    @classmethod
    def _are_named(cls, webhooks: Any) -> Any:
        named = isinstance(webhooks, dict) and all(isinstance(w, dict) for w in webhooks.values())
        if not named:
            raise ValueError("each webhook is a table with a name, such as [outputs.webhook.chat]")
        return webhooks

    def configured(self) -> Iterator[tuple[tuple[str, ...], Table]]:
        """The keys that lead to each output's table, and that table."""
        for key, value in self:
            if isinstance(value, Table):
                yield (key,), value
            elif isinstance(value, dict):
                yield from (((key, name), table) for name, table in value.items())
