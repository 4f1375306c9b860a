"""A public fake for tests."""

import asyncio
import re
from collections.abc import AsyncGenerator, Callable

from smoothguard.models.base import Call, Chunk, Reply


class ScriptedModel:
    """Streams whatever `script` returns for a call, a word to a token, and records what it was asked."""

    def __init__(self, script: Callable[[Call], str | Reply], *, delay: float = 0.0) -> None:
        self.name = "scripted"
        self.calls: list[Call] = []
        self.words_sent = 0
        self._script = script
        self._delay = delay

    async def generate(self, call: Call) -> AsyncGenerator[Chunk, None]:
        self.calls.append(call)
        await asyncio.sleep(self._delay)
        scripted = self._script(call)
        reply = Reply(scripted) if isinstance(scripted, str) else scripted
        words = re.findall(r"\s*\S+|\s+", reply.text)
        sent = words[: call.max_tokens]
        for word in sent:
            self.words_sent += 1
            yield Chunk(word)
        yield Chunk(finish="length" if len(sent) < len(words) else reply.finish or "stop")
