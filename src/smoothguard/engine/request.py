"""One request's access to the models: every call passes here, where it is limited and counted."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Annotated

import msgspec

from smoothguard.errors import LimitError, ModelError, SmoothGuardError
from smoothguard.judge import Judge
from smoothguard.models import Call, Chunk, Model, Reply
from smoothguard.screen import Profile
from smoothguard.screen.queue import ScreenQueue
from smoothguard.verdict import Usage

Positive = Annotated[int, msgspec.Meta(gt=0)]


class Limits(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The [limits] table: what one request may cost."""

    characters: Positive = 4_000_000
    messages: Positive = 5_000
    calls: Positive = 5_000
    seconds: Annotated[float, msgspec.Meta(gt=0)] | None = None
    """The deadline for a verdict. None is two minutes, or an hour on the embedded model."""


def _tokens_in(text: str) -> int:
    return -(-len(text.encode(errors="replace")) // 4)


async def metered(model: Model, call: Call, usage: Usage) -> AsyncGenerator[Chunk, None]:
    """The model's reply, with its cost added to `usage` however it ends. It fails unless it finishes."""
    usage.calls += 1
    prompt_tokens = completion_tokens = None
    pieces: list[str] = []
    finished = False
    try:
        async with aclosing(model.generate(call)) as chunks:
            async for chunk in chunks:
                prompt_tokens = chunk.prompt_tokens or prompt_tokens
                completion_tokens = chunk.completion_tokens or completion_tokens
                finished = finished or chunk.finish is not None
                pieces.append(chunk.text)
                yield chunk
    except SmoothGuardError:
        raise
    except Exception as error:
        raise ModelError(f"the model raised {type(error).__name__}") from error
    finally:
        usage.prompt_tokens += prompt_tokens or sum(_tokens_in(message.text) for message in call.messages)
        usage.completion_tokens += completion_tokens or _tokens_in("".join(pieces))
    if not finished:
        raise ModelError("the model's reply broke off")


@dataclass(slots=True)
class Request:
    model: Model
    helper: Model
    judge: Judge
    key: bytes
    limits: Limits
    profile: Profile | None
    """The operator's, if there is one."""
    screen: Callable[[], ScreenQueue]
    served_model: Callable[[str, str | None], Model]
    """From a base URL and a name to a further model, for a defense that has its own."""
    for_reply: bool = False
    max_tokens: int | None = None
    """The caller's cap on the answer."""
    usage: Usage = field(default_factory=Usage)
    before_next_call: Callable[[], None] | None = None

    async def ask(self, model: Model, call: Call, enough: Callable[[str], object] | None = None) -> Reply:
        """Reads a reply to its end, or hangs up once `enough` says so, which leaves `finish` None."""
        if self.usage.calls >= self.limits.calls:
            raise LimitError(f"judging this request takes more than {self.limits.calls} calls (limits.calls)")
        if notify := self.before_next_call:
            self.before_next_call = None
            notify()
        text, finish = "", None
        async with aclosing(metered(model, call, self.usage)) as chunks:
            async for chunk in chunks:
                text += chunk.text
                finish = chunk.finish or finish
                if enough and chunk.text and not finish and enough(text):
                    break
        return Reply(text, finish)
