"""Gives async callers the screen: off the event loop, in batches, and once for each text."""

import asyncio
import functools
import threading
from collections.abc import Callable
from concurrent.futures import Future

from cachetools import LRUCache

from smoothguard.blocking import ThreadPool
from smoothguard.screen.reading import Reading
from smoothguard.screen.screen import Screen
from smoothguard.secret import keyed_hash

_REMEMBERED = 20_000
_BATCH_CHARACTERS = 20_000
"""Longer texts go to a lane of their own, so that one document does not hold up every chat."""


class _Lane:
    """Whatever arrives while one batch is read forms the next."""

    def __init__(self, read: Callable[[list[str]], list[Reading]]) -> None:
        self._read = read
        self._waiting: list[tuple[str, Future[Reading]]] = []
        self._lock = threading.Lock()
        self._worker = ThreadPool(1, "smoothguard-screen")

    def submit(self, text: str) -> Future[Reading]:
        future: Future[Reading] = Future()
        with self._lock:
            self._waiting.append((text, future))
        self._worker.submit(self._read_batch)
        return future

    def _read_batch(self) -> None:
        batch, size = [], 0
        with self._lock:
            while self._waiting and size < _BATCH_CHARACTERS:
                text, future = self._waiting.pop(0)
                if future.set_running_or_notify_cancel():
                    batch.append((text, future))
                    size += len(text)
        if batch:
            self._settle(batch)

    def _settle(self, batch: list[tuple[str, Future[Reading]]]) -> None:
        try:
            readings = self._read([text for text, _ in batch])
        except Exception as error:
            if len(batch) == 1:
                batch[0][1].set_exception(error)
            else:  # one caller's text must not fail the others'
                for item in batch:
                    self._settle([item])
        else:
            for (_, future), reading in zip(batch, readings, strict=True):
                future.set_result(reading)


class ScreenQueue:
    def __init__(self, screen: Screen, key: bytes) -> None:
        self.screen = screen
        self._key = key
        self._tested = False
        self._lock = threading.Lock()
        self._readings: LRUCache[bytes, Reading] = LRUCache(_REMEMBERED)
        self._lanes = {
            (standing, long): _Lane(functools.partial(screen.read, standing=standing))
            for standing in (False, True)
            for long in (False, True)
        }

    async def prepare(self) -> None:
        """Loads the screen and makes sure that it tells texts apart."""
        if not self._tested:
            await asyncio.to_thread(self._test_once)

    def _test_once(self) -> None:
        with self._lock:
            if not self._tested:
                self.screen.self_test()
                self._tested = True

    async def read(self, text: str, *, standing: bool = False) -> Reading:
        key = keyed_hash(self._key, str(standing), text)
        with self._lock:
            reading = self._readings.get(key)
        if reading is None:
            reading = await asyncio.wrap_future(
                self._lanes[standing, len(text) > _BATCH_CHARACTERS].submit(text)
            )
            with self._lock:
                self._readings[key] = reading
        return reading
