"""A guarded answer, piece by piece."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from contextlib import aclosing

from smoothguard.blocking import wait_for
from smoothguard.models import Chunk
from smoothguard.verdict import Verdict


class AsyncStream:
    """Iterate for the text. `await stream.verdict()` gives the verdict, which is made before any text."""

    def __init__(
        self,
        check: Callable[[], Awaitable[Verdict]],
        answer: Callable[[Verdict], AsyncGenerator[Chunk, None]],
    ) -> None:
        self._check = check
        self._answer = answer
        self._verdict: Verdict | None = None

    async def verdict(self) -> Verdict:
        self._verdict = self._verdict or await self._check()
        return self._verdict

    async def __aiter__(self) -> AsyncGenerator[str, None]:
        async with aclosing(self._answer(await self.verdict())) as chunks:
            async for chunk in chunks:
                if chunk.text:
                    yield chunk.text


class Stream:
    """Iterate for the text. `verdict` is there from the start."""

    def __init__(self, stream: AsyncStream) -> None:
        self.verdict = wait_for(stream.verdict())
        self._stream = stream

    def __iter__(self) -> Iterator[str]:
        pieces = self._stream.__aiter__()

        async def following() -> str | None:
            return await anext(pieces, None)

        # If the reader leaves early, the loop closes the abandoned generator, and that hangs up.
        while (piece := wait_for(following())) is not None:
            yield piece
