"""The Model protocol, and its form for a plain function."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Literal, Protocol, runtime_checkable

from smoothguard.conversation import Message
from smoothguard.plugins import run_plugin

Finish = Literal["stop", "length", "refusal", "tool_call"]
Purpose = Literal["probe", "rewrite", "rating", "answer"]


@dataclass(frozen=True, slots=True)
class Call:
    messages: tuple[Message, ...]
    purpose: Purpose = "answer"
    max_tokens: int | None = None
    """A cap on visible text. A model that must reason first adds its own allowance."""
    original: list[dict[str, Any]] | None = None
    """For an answer: the caller's own messages, with their images and tool calls."""

    @property
    def prompt(self) -> str:
        """The text of the last message."""
        return self.messages[-1].text

    def as_chat(self) -> list[dict[str, str]]:
        """The messages in the three roles that every chat model knows."""
        roles = {"tool": "user", "tool_description": "system"}
        return [{"role": roles.get(m.role, m.role), "content": m.with_name} for m in self.messages]


@dataclass(frozen=True, slots=True)
class Chunk:
    """A piece of a reply, without reasoning. Token counts are totals so far, where the model gives them."""

    text: str = ""
    finish: Finish | None = None
    """"refusal" stands for any provider's own signal of a block."""
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


@dataclass(frozen=True, slots=True)
class Reply:
    """A reply as far as it was read. `finish` is None while more may come."""

    text: str = ""
    finish: Finish | None = None


@runtime_checkable
class Model(Protocol):
    @property
    def name(self) -> str:
        """Tells this model from others in cache keys and records. Holds no secret."""

    def generate(self, call: Call) -> AsyncGenerator[Chunk, None]:
        """Streams a reply that ends with a `finish`, or raises ModelError. Closing it hangs up."""


ModelFunction = Callable[[list[dict[str, str]]], str | Awaitable[str]]


class FunctionModel:
    """A function from chat messages to a reply, as a Model."""

    def __init__(self, function: ModelFunction) -> None:
        self.name = getattr(function, "__name__", type(function).__name__)
        self._function = function

    async def generate(self, call: Call) -> AsyncGenerator[Chunk, None]:
        yield Chunk(await run_plugin("model", str, self._function, call.as_chat()), "stop")
