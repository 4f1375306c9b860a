"""OpenAI Chat Completions."""

from collections.abc import Iterable
from typing import Any, ClassVar

from smoothguard.wire.dialect import Delta, Dialect, Draft, Ending, count, mapping
from smoothguard.wire.fields import read_fields
from smoothguard.wire.passage import Json, Passage
from smoothguard.wire.reading import read_message_list
from smoothguard.wire.sse import event

_REASONS: dict[Ending, str] = {
    "stop": "stop",
    "length": "length",
    "refusal": "content_filter",
    "tool_call": "tool_calls",
}
_ENDINGS = {reason: ending for ending, reason in _REASONS.items()}


class Chat(Dialect):
    name = "chat"
    path = "/chat/completions"
    # A server that dislikes the old name says so. Ollama ignores the new one in silence.
    limit_fields = ("max_tokens", "max_completion_tokens")
    less_reasoning = ({"reasoning_effort": "none"}, {"reasoning_effort": "low"})
    optional_fields: ClassVar[Json] = {"stream_options": {"include_usage": True}}

    def read(self, body: Json) -> Iterable[Passage]:
        yield from read_fields(body, own=("messages",))
        yield from read_message_list(body)

    def prompt(self, messages: list[Json]) -> Json:
        return {"messages": messages}

    def hear_event(self, data: Json) -> Delta:
        choice = (data.get("choices") or [{}])[0]
        message = mapping(choice.get("delta") or choice.get("message"))
        reason = choice.get("finish_reason")
        finish = _ENDINGS.get(reason, "stop") if reason else None
        if message.get("refusal"):
            finish = "refusal"
        elif finish != "refusal" and (message.get("tool_calls") or message.get("function_call")):
            finish = "tool_call"
        failed = reason in ("error", "abort") or data.get("object") == "error"
        return Delta(
            _text(message.get("content")) + (message.get("refusal") or ""),
            finish,
            count(data.get("usage"), "prompt_tokens"),
            count(data.get("usage"), "completion_tokens"),
            error=data.get("error") or (failed and {"message": data.get("message")}),
        )

    def hear_whole(self, data: Json) -> Delta:
        return self.hear_event(data)

    def write_whole(self, draft: Draft) -> Json:
        message = {"role": "assistant", "content": draft.text, "refusal": None}
        choice = {"index": 0, "message": message, "finish_reason": _REASONS[draft.finish], "logprobs": None}
        return _envelope(draft, "chat.completion", choices=[choice], usage=_usage(draft))

    def write_start(self, draft: Draft) -> bytes:
        return _chunk(draft, {"role": "assistant", "content": ""})

    def write_text(self, draft: Draft, text: str) -> bytes:
        return _chunk(draft, {"content": text})

    def write_end(self, draft: Draft) -> bytes:
        usage = event(_envelope(draft, "chat.completion.chunk", choices=[], usage=_usage(draft)))
        return _chunk(draft, {}, _REASONS[draft.finish]) + usage * draft.wants_usage + b"data: [DONE]\n\n"


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    return content or ""


def _envelope(draft: Draft, kind: str, **fields: Any) -> Json:
    return {
        "id": f"chatcmpl-{draft.id}",
        "object": kind,
        "created": draft.created,
        "model": draft.model,
        **fields,
    }


def _chunk(draft: Draft, delta: Json, reason: str | None = None) -> bytes:
    choice = {"index": 0, "delta": delta, "finish_reason": reason}
    return event(_envelope(draft, "chat.completion.chunk", choices=[choice]))


def _usage(draft: Draft) -> Json:
    return {
        "prompt_tokens": draft.prompt_tokens,
        "completion_tokens": draft.completion_tokens,
        "total_tokens": draft.prompt_tokens + draft.completion_tokens,
    }
