"""Lets a request take stored replies at once, and still know how long it would have taken."""

import asyncio
import heapq
import itertools
import time
from collections.abc import Iterator
from contextlib import contextmanager

_TURNS_TO_SETTLE = 8
"""Turns of the event loop in which a finished call leads the engine to start the next."""
_POLL_SECONDS = 0.005


class ReplayClock:
    """One request's time. While the request waits only for stored replies, it jumps to the first one due.

    Replies thus arrive in their real order, and calls that run side by side count once.
    """

    def __init__(self) -> None:
        self.skipped = 0.0
        """Seconds to add to the time that the request really took."""
        self._real_waits = 0
        self._due: list[tuple[float, int, asyncio.Future[None]]] = []
        self._order = itertools.count()
        self._waker: asyncio.Task[None] | None = None

    def now(self) -> float:
        return time.monotonic() + self.skipped

    @contextmanager
    def in_real_time(self) -> Iterator[None]:
        """Around a wait for a real call, which would seem longer if the clock jumped."""
        self._real_waits += 1
        try:
            yield
        finally:
            self._real_waits -= 1

    async def wait_until(self, moment: float) -> None:
        woken = asyncio.get_running_loop().create_future()
        heapq.heappush(self._due, (moment, next(self._order), woken))
        if self._waker is None or self._waker.done():
            self._waker = asyncio.create_task(self._wake_in_order())
        await woken

    async def _wake_in_order(self) -> None:
        while self._due:
            for _ in range(_TURNS_TO_SETTLE):
                await asyncio.sleep(0)
            moment, _, woken = self._due[0]
            left = 0.0 if woken.cancelled() else max(0.0, moment - self.now())
            if left and self._real_waits:
                await asyncio.sleep(min(left, _POLL_SECONDS))
                continue
            heapq.heappop(self._due)
            self.skipped += left
            if not woken.cancelled():
                woken.set_result(None)
