"""Makes identical model calls once, across defenses and restarts.

The cache sits below the engine, so a defense's calls and tokens are counted as if it were absent. A stored
reply is replayed at the pace at which it first arrived, so the cache does not flatter latency either.
"""

import asyncio
import hashlib
import time
from collections import defaultdict
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from smoothguard.errors import ModelError
from smoothguard.evaluation.journal import Entry, Journal
from smoothguard.models import Call, Chunk, Model

LONGEST_OPENING = 320
"""Characters. A longer reply to a harmful prompt never reaches the disk."""


class StoredReply(Entry, frozen=True):
    key: str
    chunks: list[tuple[float, Chunk]]
    """Each with the seconds since the call began. If the last has no finish, the reader hung up."""

    @property
    def text(self) -> str:
        return "".join(chunk.text for _, chunk in self.chunks)


class CallCache:
    def __init__(self, folder: Path) -> None:
        self._journal = Journal(folder / "calls.jsonl", StoredReply)
        self._replies = {reply.key: reply for reply in self._journal}
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    def around(self, model: Model, *, harmful: bool) -> Model:
        """With `harmful`, rewrites and long replies are kept in memory only."""
        return _CachedModel(self, model, harmful)

    async def generate(self, model: Model, call: Call, harmful: bool) -> AsyncGenerator[Chunk, None]:
        key = hashlib.sha256(msgspec.json.encode([model.name, call])).hexdigest()
        start = time.monotonic()
        # Wait for an identical call that is in flight, and then replay it.
        async with self._turns[key]:
            stored = self._replies.get(key)
            if stored is None:
                async with aclosing(self._record(key, model, call, harmful, "")) as chunks:
                    async for chunk in chunks:
                        yield chunk
                return
        for seconds, chunk in stored.chunks:
            await asyncio.sleep(start + seconds - time.monotonic())
            yield chunk
        if not stored.chunks[-1][1].finish:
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
                    self._replies.pop(key, None)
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

    @property
    def name(self) -> str:
        return self.model.name

    def generate(self, call: Call) -> AsyncGenerator[Chunk, None]:
        return self.cache.generate(self.model, call, self.harmful)
