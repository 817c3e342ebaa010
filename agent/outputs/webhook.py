"""Events and heartbeats as HTTP POSTs.

An address can be a secret, and a receiver's answer can echo it. So no message here quotes either,
or the text of the library's exceptions.
"""

import asyncio
import json
import logging
from contextlib import suppress

import httpx

from offnorm.agent.config.outputs import WebhookOutput
from offnorm.agent.config.secret import read_password
from offnorm.agent.errors import InputError
from offnorm.agent.outputs import messages
from offnorm.agent.outputs.delivery import Choked, DeliveryQueue, Refused, Undelivered
from offnorm.agent.outputs.formats import LINE_FORMATS, pagerduty
from offnorm.agent.outputs.messages import Json
from offnorm.agent.outputs.network import client_context, describe
from offnorm.agent.outputs.output import Output, problem_kind
from offnorm.agent.pipeline.records import Event
from offnorm.agent.pipeline.status import AgentStatus, UnitState
from offnorm.agent.tasks import together

logging.getLogger("httpx").setLevel(logging.WARNING)  # below that, it logs every address

PATIENCE_S = 15.0
_RETRY_S = 30.0
_LONGEST_ASKED_PAUSE_S = 300
# Answers that say nothing about the message: the address, the login or the receiver is at fault.
_SHUT = {401, 404, 405, 407, 408, 410, 425, 429, 502, 503, 504}
_ALARMS = ("alarm.raised", "alarm.worsened", "alarm.cleared", "alarm.acknowledged")


async def run(output: Output, settings: WebhookOutput) -> None:
    async with await asyncio.to_thread(_client, settings) as client:
        webhook = _Webhook(output, settings, client)
        queue = DeliveryQueue(output, webhook.send, webhook.wants)
        await together(queue.run(), webhook.beat(), webhook.watch_secrets())


def _client(settings: WebhookOutput) -> httpx.AsyncClient:
    context = client_context(settings.ca_file)
    return httpx.AsyncClient(verify=context, timeout=None, headers={"User-Agent": "offnorm"})


class _Webhook:
    def __init__(self, output: Output, settings: WebhookOutput, client: httpx.AsyncClient) -> None:
        self._output = output
        self._settings = settings
        self._client = client

    def wants(self, event: Event) -> bool:
        if self._settings.format == "ping":
            return False
        if event.kind.startswith(("health.", "output.")):
            return "health" in self._settings.event_groups
        group = "alarm" if event.kind in _ALARMS else "other"
        group = "change" if event.kind.startswith("change.") else group
        return event.kind == "alarm.test" or group in self._settings.event_groups

    async def send(self, event: Event) -> None:
        box, form = self._output.box, self._settings.format
        url, token = await self._secrets()
        if form == "pagerduty":
            for body in pagerduty(box, event, token):
                await self._post(url, "", body, event)
        elif form == "json":
            await self._post(url, token, messages.event_json(box, event), event)
        else:
            await self._post(url, token, LINE_FORMATS[form](messages.event_line(box, event)), event)

    async def beat(self) -> None:
        """Heartbeats never wait in a queue: each is made at the moment it is sent."""
        if (every_s := self._settings.heartbeat_s) is None:
            return
        while True:
            # Not at once, so that an agent which dies soon after every start is not taken for well.
            await asyncio.sleep(soon_s := min(every_s, _RETRY_S))
            try:
                sent = await self._send_heartbeat()
            except Undelivered as failure:
                self._output.fail("heartbeat", str(failure))
                continue
            if sent:
                self._output.succeed("heartbeat")
                await asyncio.sleep(every_s - soon_s)

    async def _send_heartbeat(self) -> bool:
        url, token = await self._secrets()
        box, form, status = self._output.box, self._settings.format, self._output.status()
        # To many receivers any request means "all is well", whatever its body says.
        if not status.running or (form == "ping" and self._stops_pings(status)):
            return False
        if form == "json":
            await self._post(url, token, messages.heartbeat_json(box, status))
        else:
            await self._post(url, token, LINE_FORMATS[form](messages.heartbeat_line(box, status)))
        return True

    def _stops_pings(self, status: AgentStatus) -> bool:
        # A ping carries no alarms. If a failed one silenced the pings, none could recover.
        webhooks = self._output.agent.config.outputs.webhook.items()
        pings = {problem_kind("webhook", name) for name, each in webhooks if each.format == "ping"}
        problems = [each for each in status.problems if each.kind not in pings]
        # A new unit learns for days, and a box that seemed dead all that time could die unnoticed.
        units = [unit for unit in status.units if unit.state is not UnitState.LEARNING]
        rest = status.model_copy(update={"problems": problems, "units": units})
        return bool(messages.blind_spots(rest))

    async def watch_secrets(self) -> None:
        """A missing file must show now, and not at the first alarm."""
        while True:
            with suppress(Undelivered):
                await self._secrets()
            await asyncio.sleep(_RETRY_S)

    async def _secrets(self) -> tuple[str, str]:
        """Read for every request, so that a changed file needs no restart."""
        try:
            secrets = await asyncio.to_thread(self._read_secrets)
        except InputError as error:
            self._output.fail("secrets", str(error))
            raise Undelivered(str(error)) from None
        self._output.succeed("secrets")
        return secrets

    def _read_secrets(self) -> tuple[str, str]:
        settings = self._settings
        token = read_password(settings.token_file).strip() if settings.token_file else ""
        if not (token.isascii() and token.isprintable()):
            raise InputError(f"{settings.token_file}: a token is one line of ASCII text")
        if settings.url is not None:
            return settings.url.get_secret_value(), token
        assert settings.url_file is not None
        url = read_password(settings.url_file).strip()
        try:
            settings.check_url(url)
        except ValueError as error:
            raise InputError(f"{settings.url_file}: {error}") from None
        return url, token

    async def _post(
        self, url: str, token: str, body: Json | str, event: Event | None = None
    ) -> None:
        text = isinstance(body, str)
        headers = {"Content-Type": "text/plain; charset=utf-8" if text else "application/json"}
        if token:
            headers["Authorization"] = f"Bearer {token}"
        if event is not None:
            headers["Offnorm-Event-Id"] = str(event.id)
        content = (body if isinstance(body, str) else json.dumps(body)).encode()
        try:
            # As a stream, so that an answer of any size is left unread.
            request = self._client.stream("POST", url, content=content, headers=headers)
            async with asyncio.timeout(PATIENCE_S), request as answer:
                pass
        except TimeoutError:
            raise Undelivered(f"no answer within {PATIENCE_S:.0f} s") from None
        except (httpx.ReadError, httpx.WriteError, httpx.RemoteProtocolError):
            raise Choked("the receiver closed the connection without an answer") from None
        except httpx.InvalidURL:
            raise Undelivered("the address is not valid") from None
        except (httpx.HTTPError, OSError) as error:
            raise Undelivered(describe(error)) from None
        _judge(answer)


def _judge(answer: httpx.Response) -> None:
    code = answer.status_code
    if answer.is_success:
        return
    said = f"the receiver answered {code} {httpx.codes.get_reason_phrase(code)}".rstrip()
    if code < 400:
        raise Undelivered(f"{said}; give the final address, since redirects are not followed")
    if code in _SHUT:
        asked = answer.headers.get("Retry-After", "")
        pause_s = min(float(asked), _LONGEST_ASKED_PAUSE_S) if asked.isdecimal() else 0
        raise Undelivered(said, pause_s)
    raise Refused(said) if code < 500 else Choked(said)
