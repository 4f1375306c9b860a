"""A chat model that runs in this process."""

import asyncio
import functools
import threading
from collections.abc import AsyncGenerator
from contextlib import suppress
from typing import TYPE_CHECKING

from smoothguard.models.base import Call, Chunk

if TYPE_CHECKING:
    from smoothguard.local.batcher import Batcher

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
_ANSWER_TOKENS = 1024
_loading = threading.Lock()


@functools.cache
def _batcher(source: str, bits: int) -> "Batcher":
    from smoothguard.local.language_model import converted

    folder = converted(source, bits)
    from smoothguard.local.batcher import Batcher

    return Batcher(folder)


class EmbeddedModel:
    """A hub model, checkpoint folder or GGUF file. It loads on its first call, once for the process.

    Decoding is greedy. `bits` (4 or 8) is the precision to which a checkpoint is quantised.
    """

    def __init__(self, source: str = DEFAULT_MODEL, *, bits: int = 4) -> None:
        self.name = source
        self._bits = bits
        self._batcher: Batcher | None = None

    def _load(self) -> "Batcher":
        with _loading:
            self._batcher = _batcher(self.name, self._bits)
        return self._batcher

    async def generate(self, call: Call) -> AsyncGenerator[Chunk, None]:
        batcher = self._batcher or await asyncio.to_thread(self._load)
        from smoothguard.local.batcher import Job

        loop = asyncio.get_running_loop()
        chunks: asyncio.Queue[Chunk | Exception] = asyncio.Queue()

        def deliver(job: Job, piece: str | Exception) -> None:
            item = (
                Chunk(piece, job.finish, job.prompt_tokens, len(job.generated))
                if isinstance(piece, str)
                else piece
            )
            with suppress(RuntimeError):  # the caller's loop has closed
                loop.call_soon_threadsafe(chunks.put_nowait, item)

        job = Job(call.as_chat(), call.max_tokens or _ANSWER_TOKENS, deliver)
        batcher.submit(job)
        try:
            while isinstance(chunk := await chunks.get(), Chunk):
                yield chunk
                if chunk.finish:
                    return
            raise chunk
        finally:
            job.cancelled = True
