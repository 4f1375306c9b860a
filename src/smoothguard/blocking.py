"""Runs the async engine for blocking callers, on a loop of its own, so that it works inside theirs too."""

import asyncio
import atexit
import functools
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

from smoothguard.errors import ConfigError

T = TypeVar("T")
_THREAD = "smoothguard-loop"
_starting = threading.Lock()


@functools.cache
def _loop(process: int) -> asyncio.AbstractEventLoop:
    """One for each process, since a fork leaves the loop's thread behind."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name=_THREAD, daemon=True).start()
    atexit.register(_wind_down, loop, process)
    return loop


def _wind_down(loop: asyncio.AbstractEventLoop, process: int) -> None:
    """Closes the connections of guards that were never closed."""
    if process == os.getpid():
        wait([asyncio.run_coroutine_threadsafe(loop.shutdown_asyncgens(), loop)], timeout=2)


class ThreadPool:
    """A pool that a forked process makes anew, since a fork leaves its threads behind."""

    def __init__(self, threads: int, name: str) -> None:
        self._pool = functools.cache(lambda process: ThreadPoolExecutor(threads, name))

    def submit(self, function: Callable[..., T], *arguments: Any) -> Future[T]:
        return self._pool(os.getpid()).submit(function, *arguments)


def start(work: Coroutine[Any, Any, T]) -> Future[T]:
    with _starting:
        loop = _loop(os.getpid())
    return asyncio.run_coroutine_threadsafe(work, loop)


def wait_for(work: Coroutine[Any, Any, T]) -> T:
    if threading.current_thread().name == _THREAD:
        work.close()
        raise ConfigError("an async plug-in cannot call a guard's blocking methods: await the async ones")
    future = start(work)
    try:
        return future.result()
    finally:
        future.cancel()  # an interrupt must stop the work too
