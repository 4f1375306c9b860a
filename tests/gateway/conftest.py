from contextlib import AsyncExitStack

import pytest
from gateway_harness import PlainVote, running_gateway
from mock_upstream import MockUpstream


@pytest.fixture(autouse=True)
def own_environment(monkeypatch):
    monkeypatch.setenv("SMOOTHGUARD_SECRET", "a test's secret")
    for name in ("API_KEY", "UPSTREAM_KEY", "HELPER_KEY", "REDIS_URL"):
        monkeypatch.delenv(f"SMOOTHGUARD_{name}", raising=False)
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
async def upstream():
    async with MockUpstream().running() as running:
        yield running


@pytest.fixture
async def start(upstream):
    """Starts a gateway before the mock, or before `model`. Other keywords are [gateway] settings."""
    async with AsyncExitStack() as stack:

        async def started(defense=None, *, config=None, model=None, **settings):
            table = {
                "upstream": None if model else upstream.url,
                "gateway": {"shutdown_seconds": 0.5, **settings},
                **(config or {}),
            }
            gateway = running_gateway(table, defense=defense or PlainVote(), model=model)
            return await stack.enter_async_context(gateway)

        yield started


@pytest.fixture
async def client(start):
    return await start()
