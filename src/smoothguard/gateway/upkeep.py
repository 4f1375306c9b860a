"""Gives memory back to the system when a worker falls idle. Python and malloc would keep their peak."""

import asyncio
import ctypes
import gc
import sys
from collections.abc import Callable

_PAUSE_SECONDS = 2.0


async def keep_tidy(taken_if_idle: Callable[[], int | None], forget_expired: Callable[[], None]) -> None:
    """`taken_if_idle` is the count of requests so far, or None while one is open."""
    before = tidied = taken_if_idle()
    while True:
        await asyncio.sleep(_PAUSE_SECONDS)
        forget_expired()
        now = taken_if_idle()
        if now is not None and now == before != tidied:
            _give_back()
            tidied = now
        before = now


def _give_back() -> None:
    gc.collect()
    # Only glibc has it.
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
