"""Events and the retained state, to an MQTT broker.

A connection has one last will, so the state of all units is one message on one topic: a topic for
each unit would go on saying "normal" after the agent's death. A broker that dies with the agent
publishes no will, so the live state also expires.
"""

import asyncio
import json
from hashlib import sha256
from time import monotonic

from offnorm.agent.config.outputs import MqttOutput
from offnorm.agent.outputs.delivery import DeliveryQueue, Refused, Undelivered, next_pause
from offnorm.agent.outputs.messages import event_json, state_json
from offnorm.agent.outputs.mqtt_link import Link, connected
from offnorm.agent.outputs.output import Output
from offnorm.agent.pipeline.records import Event
from offnorm.agent.pipeline.status import AgentStatus, UnitState
from offnorm.agent.tasks import together
from offnorm.agent.times import SECOND

SHORTEST_EXPIRY_S = 30
_LOOK_EVERY_S = 1.0
# A connection that ends sooner has not recovered, as when two agents share a client id.
STEADY_AFTER_S = 2.0
_NAMESAKE = "; if another agent has this name, as a cloned box does, set outputs.name"


async def run(output: Output, settings: MqttOutput) -> None:
    publisher = _Publisher(output, settings)
    await together(DeliveryQueue(output, publisher.send).run(), publisher.stay_connected())


def _encode(document: object) -> bytes:
    return json.dumps(document, separators=(",", ":")).encode()


def _gist(status: AgentStatus) -> object:
    """What must be published as soon as it changes."""
    units = [(u.state, u.alarm_state, u.index is None, u.top_tags, u.batch) for u in status.units]
    changes = [[change.tag for change in unit.changes] for unit in status.units]
    problems = status.problems + [p for source in status.sources for p in source.problems]
    return status.running, units, changes, [problem.kind for problem in problems]


class _Publisher:
    def __init__(self, output: Output, settings: MqttOutput) -> None:
        self._output = output
        self._settings = settings
        self._topic = settings.topic or f"offnorm/{output.box}"
        self._link: Link | None = None
        self._up = asyncio.Event()

    async def send(self, event: Event) -> None:
        while self._link is None:
            await self._up.wait()
        payload = _encode(event_json(self._output.box, event))
        await self._link.publish(f"{self._topic}/events", payload)

    async def stay_connected(self) -> None:
        # The same at every start, so that the broker ends our earlier connection, and publishes
        # its will, before the new state and not over it. 23 letters are what every broker takes.
        ours = f"offnorm{sha256(self._topic.encode()).hexdigest()[:16]}"
        client_id, pause_s = self._settings.client_id or ours, 0.0
        while True:
            units, began = list(self._output.agent.config.units), monotonic()
            will = f"{self._topic}/state", self._will(units)
            failure = None
            try:
                async with connected(self._settings, client_id, *will) as self._link:
                    began = monotonic()
                    self._up.set()
                    await self._publish_states(self._link, units)
            except Undelivered as error:
                failure = error
            steady = self._up.is_set() and monotonic() - began > STEADY_AFTER_S
            if failure is not None:
                hint = _NAMESAKE if self._up.is_set() and not steady else ""
                self._output.fail("link", f"{self._settings.url}: {failure}{hint}; events wait")
            self._link = None
            self._up.clear()
            pause_s = next_pause(0.0 if steady else pause_s)
            await asyncio.sleep(pause_s)

    def _will(self, units: list[str]) -> bytes:
        unknown = {"state": UnitState.NO_DATA, "index": None, "alarm_state": None}
        down = {"running": False, "units": dict.fromkeys(units, unknown)}
        return _encode({"agent": self._output.box} | down)

    async def _publish_states(self, link: Link, units: list[str]) -> None:
        """Returns when a reload has changed the units, since the will names them."""
        every_s, began = self._settings.interval / SECOND, monotonic()
        published, due = None, began
        while list(self._output.agent.config.units) == units:
            status = self._output.status()
            if (gist := _gist(status)) != published or monotonic() >= due:
                due = monotonic() + every_s
                await self._publish_state(link, status, first=published is None)
                published = gist
            await asyncio.wait([link.lost], timeout=min(every_s, _LOOK_EVERY_S))
            if link.lost.done():
                raise Undelivered(link.lost.result())
            if monotonic() - began > STEADY_AFTER_S:
                self._output.succeed("link")

    async def _publish_state(self, link: Link, status: AgentStatus, first: bool) -> None:
        topic, payload = f"{self._topic}/state", _encode(state_json(self._output.box, status))
        try:
            if self._settings.protocol == "5":
                expiry_s = max(3 * self._settings.interval // SECOND, SHORTEST_EXPIRY_S)
                await link.publish(topic, payload, retain=True, expiry_s=expiry_s)
            else:
                if first:  # an empty message takes the last will off the topic
                    await link.publish(topic, b"", retain=True)
                await link.publish(topic, payload)
        except Refused as failure:  # events may still get through, so the link stays
            self._output.fail("state", str(failure))
        else:
            self._output.succeed("state")
