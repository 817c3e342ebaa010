from contextlib import asynccontextmanager

import pytest

from offnorm.agent.source import items
from tests.support.collecting import collecting, unit
from tests.support.mock_server import node


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(items, "RETRY_INTERVAL", 0.1)


@pytest.fixture
def watch(tmp_path):
    """Collect a mock server's tags as one unit. The block starts once samples flow."""

    @asynccontextmanager
    async def watch(server, tags="ab", controls=None, **options):
        config = unit({tag: node(tag) for tag in tags}, **(controls or {}))
        async with collecting(server.url, config, tmp_path, **{"wait": "10ms", **options}) as got:
            await got.more()
            yield got

    return watch
