"""The Judge protocol."""

from collections.abc import Awaitable, Callable
from typing import Protocol, runtime_checkable

from smoothguard.models.base import Call, Reply
from smoothguard.verdict import Vote

Ask = Callable[[Call], Awaitable[Reply]]


@runtime_checkable
class Judge(Protocol):
    def early(self, opening: str) -> Vote | None:
        """A vote from a partial reply, or None to read on. Runs on every chunk, so it must be cheap."""

    async def vote(self, prompt: str, reply: Reply, ask: Ask) -> Vote:
        """The vote on a reply that ended or hit its cap. `ask` calls a model, for judges that need one."""
