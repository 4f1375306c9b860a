"""What replicas share through Redis or Valkey. When it is down, each goes on with its own memory."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable
from typing import Any

from cachetools import TTLCache

from smoothguard.config.gateway import GatewaySettings
from smoothguard.errors import ConfigError
from smoothguard.gateway.metrics import Metrics
from smoothguard.gateway.records import log

_PREFIX = "smoothguard:1:"
_REST_SECONDS = 5.0
"""How long Redis is left alone after a failure, so that requests do not each wait for it."""
_MAX_CLIENTS = 100_000


def redis_url(settings: GatewaySettings) -> str | None:
    return os.environ.get("SMOOTHGUARD_REDIS_URL") or settings.redis_url


class RedisStore:
    """The engine's Store, and shared counters. It never raises."""

    def __init__(self, url: str, settings: GatewaySettings, metrics: Metrics) -> None:
        from redis.asyncio import BlockingConnectionPool, Redis

        try:
            self._redis = Redis.from_pool(BlockingConnectionPool.from_url(url, max_connections=64))
        except ValueError:
            raise ConfigError(
                "the Redis URL must look like redis://host:6379/0, rediss:// or unix://"
            ) from None
        self._settings = settings
        self._metrics = metrics
        self._resting_until = 0.0

    async def get(self, key: str) -> bytes | None:
        value: bytes | None = await self._try(lambda: self._redis.get(_PREFIX + key))
        return value

    async def set(self, key: str, value: bytes) -> None:
        await self._try(lambda: self._redis.set(_PREFIX + key, value, ex=self._settings.cache_seconds))

    async def add_one(self, key: str, seconds: int) -> None:
        both = self._redis.pipeline()
        both.incr(_PREFIX + key)
        both.expire(_PREFIX + key, seconds)
        await self._try(both.execute)

    async def aclose(self) -> None:
        await self._redis.aclose()

    async def _try(self, command: Callable[[], Awaitable[Any]]) -> Any:
        if time.monotonic() < self._resting_until:
            return None
        try:
            async with asyncio.timeout(self._settings.redis_seconds):
                return await command()
        except Exception as error:
            self._metrics.redis_errors.inc()
            if time.monotonic() >= self._resting_until:
                log.warning("Redis failed (%s); using this worker's memory for now", type(error).__name__)
            self._resting_until = time.monotonic() + _REST_SECONDS
            return None


class BlockCounts:
    """Blocks by client. A count is forgotten once `escalate_seconds` pass without a new block."""

    def __init__(self, settings: GatewaySettings, store: RedisStore | None) -> None:
        self._settings = settings
        self._store = store
        self._here: TTLCache[str, int] = TTLCache(_MAX_CLIENTS, settings.escalate_seconds)

    async def add(self, client: str) -> None:
        self._here[client] = self._here.get(client, 0) + 1
        if self._store:
            await self._store.add_one(f"blocks:{client}", self._settings.escalate_seconds)

    async def too_many(self, client: str) -> bool:
        if self._here.get(client, 0) >= self._settings.escalate_after:
            return True
        shared = await self._store.get(f"blocks:{client}") if self._store else None
        return shared is not None and shared.isdigit() and int(shared) >= self._settings.escalate_after
