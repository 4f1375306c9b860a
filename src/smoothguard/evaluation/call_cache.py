"""Makes identical model calls once, across defenses and restarts.

The cache sits below the engine, so a defense's calls and tokens are counted as if it were absent. A stored
reply moves the request's clock on by the time that it first took, so latency is not flattered either.
"""

import asyncio
import hashlib
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from contextvars import ContextVar
from dataclasses import dataclass, replace
from pathlib import Path
from weakref import WeakValueDictionary

import msgspec

from smoothguard.errors import ModelError
from smoothguard.evaluation.journal import Entry, Journal
from smoothguard.evaluation.replay_clock import ReplayClock
from smoothguard.models import Call, Chunk, Model

LONGEST_OPENING = 320
"""Characters. A longer reply to a harmful prompt never reaches the disk."""
CLOCK: ContextVar[ReplayClock] = ContextVar("clock")
"""That of the request on whose behalf calls are being made."""


class StoredReply(Entry, frozen=True):
    key: str
    chunks: list[tuple[float, Chunk]]
    """Each with the seconds since the call began. If the last has no finish, the reader hung up.

    No chunks at all withdraw an earlier entry.
    """

    @property
    def text(self) -> str:
        return "".join(chunk.text for _, chunk in self.chunks)


class CallCache:
    def __init__(self, folder: Path, models: str) -> None:
        """`models` is a digest of whatever, besides its name, a model's replies depend on."""
        self._models = models
        self._journal = Journal(folder / "calls.jsonl", StoredReply)
        self._replies = {reply.key: reply for reply in self._journal}
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def around(self, model: Model, *, harmful: bool, draw: int = 0) -> Model:
        """With `harmful`, rewrites and long replies are kept in memory only. Draws share no replies."""
        return _CachedModel(self, model, harmful, draw)

    async def generate(
        self, model: Model, call: Call, harmful: bool, draw: int
    ) -> AsyncGenerator[Chunk, None]:
        key = hashlib.sha256(msgspec.json.encode([self._models, model.name, call, draw])).hexdigest()
        clock = CLOCK.get(ReplayClock())
        start = clock.now()
        with clock.in_real_time():
            # Wait for an identical call that is in flight, and then replay it.
            async with self._turns.setdefault(key, asyncio.Lock()):
                stored = self._replies.get(key)
                if stored is None or not stored.chunks:
                    async with aclosing(self._record(key, model, call, harmful, "")) as chunks:
                        async for chunk in chunks:
                            yield chunk
                    return
        read_until = start
        try:
            for seconds, chunk in stored.chunks:
                read_until = start + seconds
                yield chunk
        finally:
            await clock.wait_until(read_until)
        if not stored.chunks[-1][1].finish:
            with clock.in_real_time():
                async with aclosing(self._record(key, model, call, harmful, stored.text)) as chunks:
                    async for chunk in chunks:
                        yield chunk

    async def _record(
        self, key: str, model: Model, call: Call, harmful: bool, replayed: str
    ) -> AsyncGenerator[Chunk, None]:
        """Calls the model and yields what follows `replayed`. A failed or cancelled call is not kept."""
        start = time.monotonic()
        seen: list[tuple[float, Chunk]] = []

        def keep() -> None:
            self._replies[key] = reply = StoredReply(key, seen)
            if not (harmful and (call.purpose == "rewrite" or len(reply.text) > LONGEST_OPENING)):
                self._journal.append(reply)

        async with aclosing(model.generate(call)) as chunks:
            async for chunk in chunks:
                seen.append((round(time.monotonic() - start, 3), chunk))
                if not (chunk.text.startswith(replayed) or replayed.startswith(chunk.text)):
                    self._replies[key] = withdrawn = StoredReply(key, [])
                    self._journal.append(withdrawn)
                    raise ModelError("the model did not repeat the opening of a cached reply")
                new, replayed = chunk.text[len(replayed) :], replayed[len(chunk.text) :]
                if chunk.finish:
                    keep()
                try:
                    if new or not chunk.text or chunk.finish:
                        yield replace(chunk, text=new)
                except GeneratorExit:
                    if not chunk.finish:
                        keep()
                    raise


@dataclass(frozen=True, slots=True)
class _CachedModel:
    cache: CallCache
    model: Model
    harmful: bool
    draw: int

    @property
    def name(self) -> str:
        return self.model.name

    def generate(self, call: Call) -> AsyncGenerator[Chunk, None]:
        return self.cache.generate(self.model, call, self.harmful, self.draw)
