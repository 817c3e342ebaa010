"""The whole agent with its dashboard, on a thread of the test, and fed by hand."""

import asyncio
import socket
import threading
from concurrent.futures import Future
from contextlib import contextmanager

import httpx

from offnorm.agent.config.load import load_config
from offnorm.agent.service.agent import Agent
from offnorm.agent.store.store import Store
from offnorm.models.file import dumps
from tests.support.agent import unit_table, until, write_config
from tests.support.mixer import TAGS, as_samples, mixer_model
from tests.support.simulator import node

PATIENCE_MS = 90_000


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def mixer_table(folder, name="mixer", batch=False, **keys):
    (folder / f"{name}.model").write_bytes(dumps(mixer_model(batch)))
    controls = {"batch_tag": node("batch")} if batch else {}
    return unit_table(name, TAGS, "1m", model=f"{name}.model", **controls, **keys)


def web_table(port, **keys):
    lines = [f'{key} = "{value}"' for key, value in keys.items()]
    return "\n".join(["[web]", f'listen = "127.0.0.1:{port}"', *lines, ""])


def answers(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def dead_source():
    """The address of a port that is ours, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"opc.tcp://127.0.0.1:{held.getsockname()[1]}"


class Site:
    def __init__(self, agent, loop, client):
        self.agent, self.client, self._loop = agent, client, loop
        self.url = agent.config.web.url

    def run(self, work):
        """Await `work` on the agent's loop."""
        return asyncio.run_coroutine_threadsafe(work, self._loop).result(120)

    def feed(self, unit, rows, commit=True):
        async def feed():
            self.agent.units[unit].feed(as_samples(rows))
            if commit:
                await self.agent.store.flush()

        self.run(feed())

    def get(self, path, **query):
        response = self.client.get(f"api/{path}", params=query)
        assert response.status_code == 200, response.text
        return response.json()

    def act(self, name, **body):
        response = self.client.post(f"api/actions/{name}", json=body)
        assert response.status_code == 200, response.text
        return response.json()["message"]


@contextmanager
def site(folder, *units, port=None, verify=True, **web):
    """Its link is down, so a unit shows no data unless it is in alarm."""
    started = Future()

    async def live(path):
        config, stop = load_config(path), asyncio.Event()
        agent = Agent(path, config, Store(config.data_dir))
        try:
            await agent.start()
            started.set_result((agent, asyncio.get_running_loop(), stop))
            await stop.wait()
        finally:
            await agent.stop()
            await agent.store.close()

    def thread_main(path):
        try:
            asyncio.run(live(path))
        except Exception as error:
            if started.done():
                raise
            started.set_exception(error)

    port = port or free_port()
    with dead_source() as url:
        path = write_config(folder, url, *units, web_table(port, **web))
        thread = threading.Thread(target=thread_main, args=[path])
        thread.start()
        agent, loop, stop = started.result(120)
        try:
            until(lambda: answers(port))
            options = {"verify": verify, "trust_env": False, "timeout": 120}
            with httpx.Client(base_url=agent.config.web.url, **options) as client:
                yield Site(agent, loop, client)
        finally:
            loop.call_soon_threadsafe(stop.set)
            thread.join(120)
