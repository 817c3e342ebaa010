"""One connection to an MQTT broker: paho's client, driven by the event loop.

paho's own thread would go on answering the broker for an agent that has stuck. Driven from the
loop, the connection lapses with the agent, and the broker publishes the will.
"""

import asyncio
import socket
import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any, cast

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from offnorm.agent.config.outputs import MqttOutput
from offnorm.agent.config.secret import read_password, secret_path
from offnorm.agent.errors import InputError
from offnorm.agent.outputs.delivery import Choked, Refused, Undelivered
from offnorm.agent.outputs.network import client_context, describe

# The broker publishes the will after one and a half of these without a word.
KEEP_ALIVE_S = 10
PATIENCE_S = 15.0
_PACKET_OVERHEAD = 32
_MOST_WILL_BYTES = 65_535
_MOST_PACKET_BYTES = 268_435_455
_BUSY = "Quota exceeded"


class Link:
    """`lost` is done, with the reason, once the connection is over."""

    def __init__(self, client: Client) -> None:
        self._loop = asyncio.get_running_loop()
        self.lost: asyncio.Future[str] = self._loop.create_future()
        self._client = client
        self._socket = cast(socket.socket, client.socket())
        self._limit = _MOST_PACKET_BYTES
        # By message id, which is never 0: that stands for the answer to CONNECT.
        self._answers: dict[int, asyncio.Future[ReasonCode]] = {0: self._loop.create_future()}
        self._timer = self._loop.call_later(1, self._keep_alive)
        client.on_connect = self._on_connect
        client.on_publish = lambda _, __, mid, reason, ___: self._answers[mid].set_result(reason)
        client.on_disconnect = self._on_disconnect
        client.on_socket_close = lambda *_: self._release()
        client.on_socket_register_write = lambda *_: self._watch(writing=True)
        client.on_socket_unregister_write = lambda *_: self._watch(writing=False)
        self._loop.add_reader(self._socket, self._step, self._read)
        self._watch(writing=client.want_write())

    def _watch(self, writing: bool) -> None:
        if self.lost.done():
            return
        if writing:
            self._loop.add_writer(self._socket, self._step, self._client.loop_write)
        else:
            self._loop.remove_writer(self._socket)

    def _step(self, step: Callable[[], object]) -> None:
        try:
            step()
        except Exception:  # paho raises whatever its parser met
            self.close("its answer is not MQTT; check the port and mqtt:// or mqtts://")

    def _read(self) -> None:
        self._client.loop_read()
        # TLS may hold more that is already decrypted, for which the socket will not wake us.
        if isinstance(self._socket, ssl.SSLSocket) and self._socket.pending():
            self._loop.call_soon(self._step, self._read)

    def _keep_alive(self) -> None:
        self._timer = self._loop.call_later(1, self._keep_alive)
        self._step(self._client.loop_misc)

    def _on_connect(
        self, _: Client, __: Any, ___: Any, reason: ReasonCode, granted: Properties | None
    ) -> None:
        self._limit = getattr(granted, "MaximumPacketSize", self._limit)
        self._answers[0].set_result(reason)

    def _on_disconnect(self, _: Client, __: Any, flags: Any, reason: ReasonCode, ___: Any) -> None:
        said = f" ({str(reason).lower()})" if flags.is_disconnect_packet_from_server else ""
        self.close(f"the connection was closed{said}")

    def _release(self) -> None:
        self._timer.cancel()
        if self._socket.fileno() >= 0:
            self._loop.remove_reader(self._socket)
            self._loop.remove_writer(self._socket)

    def close(self, reason: str) -> None:
        """With no DISCONNECT, so that the broker publishes the will however we part."""
        if not self.lost.done():
            self._release()
            self._socket.close()
            self.lost.set_result(reason)

    async def answer(self, mid: int) -> ReasonCode:
        answer = self._answers.setdefault(mid, self._loop.create_future())
        either: list[asyncio.Future[Any]] = [answer, self.lost]
        await asyncio.wait(either, timeout=PATIENCE_S, return_when=asyncio.FIRST_COMPLETED)
        del self._answers[mid]
        if answer.done():
            return answer.result()
        if self.lost.done():
            raise Choked(self.lost.result())
        self.close(reason := f"no answer within {PATIENCE_S:.0f} s")
        raise Undelivered(reason)

    async def publish(
        self, topic: str, payload: bytes, *, retain: bool = False, expiry_s: int | None = None
    ) -> None:
        """Returns once the broker has taken it."""
        if self.lost.done():
            raise Undelivered(self.lost.result())
        if len(topic.encode()) + len(payload) + _PACKET_OVERHEAD > self._limit:
            raise Refused(f"{len(payload):,} bytes for {topic} are over the broker's limit")
        properties = None
        if expiry_s is not None:
            properties = Properties(PacketTypes.PUBLISH)  # type: ignore[no-untyped-call]
            properties.MessageExpiryInterval = expiry_s
        reason = await self.answer(self._client.publish(topic, payload, 1, retain, properties).mid)
        if reason.is_failure:
            said = f"the broker refused {topic} ({str(reason).lower()})"
            raise Undelivered(said) if reason == _BUSY else Refused(said)


@asynccontextmanager
async def connected(
    settings: MqttOutput, client_id: str, will_topic: str, will: bytes
) -> AsyncIterator[Link]:
    """Raises `Undelivered` if the broker cannot be reached, or turns us away."""
    link = Link(await asyncio.to_thread(_dial, settings, client_id, will_topic, will))
    try:
        if (reason := await link.answer(0)).is_failure:
            hint = '; try protocol = "3.1.1"' if reason == "Unsupported protocol version" else ""
            raise Undelivered(f"the broker turned us away ({str(reason).lower()}){hint}")
        yield link
    finally:
        link.close("the connection was closed")


def _dial(settings: MqttOutput, client_id: str, will_topic: str, will: bytes) -> Client:
    if len(will) > _MOST_WILL_BYTES:
        raise Undelivered("the units' names do not fit in a last will (64 kB); shorten them")
    five = settings.protocol == "5"
    version = MQTTProtocolVersion.MQTTv5 if five else MQTTProtocolVersion.MQTTv311
    client = Client(
        CallbackAPIVersion.VERSION2, client_id, protocol=version, reconnect_on_failure=False
    )
    client.will_set(will_topic, will, qos=1, retain=True)
    try:
        if settings.username is not None:
            password = read_password(settings.password_file) if settings.password_file else None
            client.username_pw_set(settings.username, password)
        if settings.tls:
            key = secret_path(settings.key_file) if settings.key_file else None
            client.tls_set_context(client_context(settings.ca_file, settings.certificate_file, key))
        client.connect(*settings.address, keepalive=KEEP_ALIVE_S)
    except InputError as error:
        raise Undelivered(str(error)) from None
    except OSError as error:
        raise Undelivered(describe(error)) from None
    if client.socket() is None:
        raise Undelivered("the connection was closed")
    return client
