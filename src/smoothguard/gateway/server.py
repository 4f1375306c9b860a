"""One worker: it tests itself, serves on a socket, and drains when told to stop."""

import asyncio
import gc
import logging
import signal
import socket
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from multiprocessing import parent_process

from aiohttp import web

from smoothguard.config import Config
from smoothguard.conversation import Message
from smoothguard.gateway.app import Gateway
from smoothguard.gateway.metrics import Metrics
from smoothguard.gateway.records import log
from smoothguard.gateway.shared import RedisStore, redis_url
from smoothguard.guard import Guard
from smoothguard.models import Call

_BACKLOG = 2048
# aiohttp quotes the bytes of a request that it cannot parse, and they may hold a key.
_SILENT = logging.Logger("smoothguard.gateway.http", logging.CRITICAL)

MakeGuard = Callable[..., Guard]


@asynccontextmanager
async def serving(
    config: Config,
    listener: socket.socket,
    playground_token: str | None = None,
    make_guard: MakeGuard = Guard,
) -> AsyncIterator[Gateway]:
    """Nothing is accepted before the self-test has passed. Leaving the block drains open requests."""
    async with AsyncExitStack() as stack:
        metrics, store = Metrics(), None
        if url := redis_url(config.gateway):
            store = RedisStore(url, config.gateway, metrics)
            stack.push_async_callback(store.aclose)
        guard = await stack.enter_async_context(make_guard(config=config, store=store))
        gateway = Gateway(guard, metrics, store, playground_token)
        await guard.aself_test()
        if not config.upstream:
            async for _ in guard.model.generate(Call((Message("user", "Hello"),), max_tokens=1)):
                pass
        server = web.Server(gateway, handler_cancellation=True, access_log=None, logger=_SILENT)
        runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        stack.push_async_callback(gateway.drain)
        accepting = await asyncio.get_running_loop().create_server(server, sock=listener, backlog=_BACKLOG)
        stack.callback(accepting.close)
        yield gateway


def run_worker(
    config: Config, listener: socket.socket, playground_token: str | None, on_ready: Callable[[], object]
) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("smoothguard: %(message)s"))
    log.addHandler(handler)

    async def work() -> None:
        async with serving(config, listener, playground_token) as gateway:
            gc.freeze()  # What has loaded stays, so no collection needs to walk it.
            stopping, tidying = _stop_requests(), asyncio.create_task(gateway.keep_tidy())
            on_ready()
            await stopping.wait()
            tidying.cancel()

    if sys.platform == "win32":
        asyncio.run(work())
    else:
        import uvloop

        uvloop.run(work())


def _stop_requests() -> asyncio.Event:
    loop, stopping = asyncio.get_running_loop(), asyncio.Event()
    parent = parent_process()

    def stop() -> None:
        stopping.set()
        if parent:
            loop.remove_reader(parent.sentinel)
        else:
            loop.remove_signal_handler(signal.SIGINT)  # A second Ctrl-C does not wait.

    with suppress(NotImplementedError):
        loop.add_signal_handler(signal.SIGTERM, stop)
        loop.add_signal_handler(signal.SIGINT, stop)
        if parent:
            loop.add_reader(parent.sentinel, stop)
    return stopping
