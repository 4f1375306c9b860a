"""What differs from one protocol to the next. Each adapter is a subclass."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from smoothguard.wire.passage import Json, Passage

Ending = Literal["stop", "length", "refusal", "tool_call"]


@dataclass(frozen=True, slots=True)
class Delta:
    """What one event, or one whole reply, from an upstream says. Reasoning is left out."""

    text: str = ""
    finish: Ending | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    last: bool = False
    error: Any = None


@dataclass(slots=True)
class Draft:
    """A reply that the gateway writes itself."""

    id: str
    model: str
    text: str = ""
    finish: Ending = "stop"
    prompt_tokens: int = 0
    completion_tokens: int = 0
    wants_usage: bool = False
    follows: str = ""
    """The stored response that its request named."""
    created: int = field(default_factory=lambda: int(time.time()))
    events_sent: int = 0


class Dialect(ABC):
    name: ClassVar[str]
    path: ClassVar[str]
    """Under the base URL."""
    limit_fields: ClassVar[tuple[str, ...]]
    """Names of the output limit, in the order to try them."""
    least_tokens: ClassVar[int] = 1
    needs_limit: ClassVar[bool] = False
    less_reasoning: ClassVar[tuple[Json, ...]]
    """Ways to turn reasoning down, in the order to try them."""
    optional_fields: ClassVar[Json] = {}
    """Sent with our own calls until the upstream rejects them."""
    probe_fields: ClassVar[tuple[str, ...]] = ("user", "safety_identifier", "cache_salt")
    """The only fields of a client's request that its probes share."""
    client_tools: ClassVar[tuple[str | None, ...]] = ("function", "custom")

    @abstractmethod
    def read(self, body: Json) -> Iterable[Passage]: ...

    @abstractmethod
    def prompt(self, messages: list[Json]) -> Json:
        """The fields that carry chat messages."""

    @abstractmethod
    def hear_event(self, data: Json) -> Delta: ...

    @abstractmethod
    def hear_whole(self, data: Json) -> Delta: ...

    @abstractmethod
    def write_whole(self, draft: Draft) -> Json: ...

    @abstractmethod
    def write_start(self, draft: Draft) -> bytes: ...

    @abstractmethod
    def write_text(self, draft: Draft, text: str) -> bytes: ...

    @abstractmethod
    def write_end(self, draft: Draft) -> bytes: ...

    def write_error(self, status: int, code: str, message: str) -> Json:
        kind = "server_error" if status >= 500 else "invalid_request_error"
        return {"error": {"message": message, "type": kind, "param": None, "code": code}}

    def headers(self, key: str | None) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"} if key else {}

    def end_user(self, body: Json) -> object:
        return body.get("safety_identifier") or body.get("user")

    def for_probes(self, body: Json) -> Json:
        return {name: body[name] for name in self.probe_fields if isinstance(body.get(name), str)}

    def past_our_reply(self, body: Json) -> Json | None:
        """If the request follows a reply of ours, which no provider has stored: the request without that."""
        return None

    def is_harmless_to_start(self, body: Json) -> bool:
        """Whether the request leaves no trace if its reply is thrown away. An unknown field may leave one."""
        return (
            not body.get("store")
            and all(name in _STATELESS or value is None or value is False for name, value in body.items())
            and all(mapping(tool).get("type") in self.client_tools for tool in body.get("tools") or ())
        )


_STATELESS = frozenset(
    {"model", "messages", "input", "instructions", "system", "stream", "stream_options", "n", "seed"}
    | {"max_tokens", "max_completion_tokens", "max_output_tokens", "stop", "stop_sequences"}
    | {"temperature", "top_p", "top_k", "frequency_penalty", "presence_penalty", "logprobs", "top_logprobs"}
    | {"tools", "tool_choice", "parallel_tool_calls", "functions", "function_call"}
    | {"response_format", "text", "output_config", "verbosity", "reasoning", "reasoning_effort", "thinking"}
    | {"user", "safety_identifier", "metadata", "service_tier", "include", "truncation"}
    | {"prompt_cache_key", "cache_control", "cache_salt"}
)


def mapping(value: object) -> Mapping[str, Any]:
    """An optional object, as an object."""
    return value if isinstance(value, dict) else {}


def count(usage: object, name: str) -> int | None:
    value = mapping(usage).get(name)
    return value if isinstance(value, int) else None
