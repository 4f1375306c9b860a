"""Anthropic Messages."""

from collections.abc import Iterable

from smoothguard.wire.dialect import Delta, Dialect, Draft, Ending, count, mapping
from smoothguard.wire.fields import read_fields
from smoothguard.wire.passage import Json, Passage
from smoothguard.wire.reading import ROLES, read_instructions, read_message_list
from smoothguard.wire.sse import event

_REASONS: dict[Ending, str] = {
    "stop": "end_turn",
    "length": "max_tokens",
    "refusal": "refusal",
    "tool_call": "tool_use",
}
_ENDINGS: dict[str, Ending] = {reason: ending for ending, reason in _REASONS.items()}
_ENDINGS["model_context_window_exceeded"] = "length"
_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
    529: "overloaded_error",
}
_INPUT_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


class Anthropic(Dialect):
    name = "anthropic"
    path = "/messages"
    limit_fields = ("max_tokens",)
    needs_limit = True
    less_reasoning = ({"thinking": {"type": "disabled"}}, {"output_config": {"effort": "low"}})
    probe_fields = ("inference_geo",)
    client_tools = (None, "custom")

    def read(self, body: Json) -> Iterable[Passage]:
        yield from read_fields(body, own=("messages", "system"))
        yield from read_instructions(body, "system")
        yield from read_message_list(body)

    def prompt(self, messages: list[Json]) -> Json:
        system: list[Json] = []
        turns = []
        for message in messages:
            content = message.get("content")
            if isinstance(content, str) and not content.strip():
                continue  # The API rejects blank text.
            if ROLES.get(message["role"]) != "system":
                turns.append(message)
            elif content:
                system += [{"type": "text", "text": content}] if isinstance(content, str) else content
        return {"messages": turns, "system": system} if system else {"messages": turns}

    def headers(self, key: str | None) -> dict[str, str]:
        # For our own calls only. Behind the gateway, the client's version replaces it.
        return {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})

    def end_user(self, body: Json) -> object:
        return mapping(body.get("metadata")).get("user_id")

    def for_probes(self, body: Json) -> Json:
        user = self.end_user(body)
        return super().for_probes(body) | ({"metadata": {"user_id": user}} if user else {})

    def hear_event(self, data: Json) -> Delta:
        match data.get("type"):
            case "message_start":
                return self.hear_whole(data["message"])
            case "content_block_start":
                return self.hear_whole({"content": [data["content_block"]]})
            case "content_block_delta":
                return Delta(data["delta"].get("text") or "")
            case "message_delta":
                return self.hear_whole({**data["delta"], "usage": data.get("usage")})
        return Delta(last=data.get("type") == "message_stop", error=data.get("error"))

    def hear_whole(self, data: Json) -> Delta:
        reason, usage = data.get("stop_reason"), data.get("usage")
        return Delta(
            "".join(block["text"] for block in data.get("content") or () if block.get("type") == "text"),
            _ENDINGS.get(reason, "stop") if reason else None,
            sum(count(usage, name) or 0 for name in _INPUT_COUNTS) or None,
            count(usage, "output_tokens"),
            error=data.get("error"),
        )

    def write_whole(self, draft: Draft) -> Json:
        return {
            "id": f"msg_{draft.id}",
            "type": "message",
            "role": "assistant",
            "model": draft.model,
            "content": [{"type": "text", "text": draft.text}],
            "stop_reason": _REASONS[draft.finish],
            "stop_sequence": None,
            "usage": {"input_tokens": draft.prompt_tokens, "output_tokens": draft.completion_tokens},
        }

    def write_start(self, draft: Draft) -> bytes:
        message: Json = self.write_whole(draft) | {"content": [], "stop_reason": None}
        return event({"type": "message_start", "message": message}) + event(
            {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}
        )

    def write_text(self, draft: Draft, text: str) -> bytes:
        return event(
            {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}}
        )

    def write_end(self, draft: Draft) -> bytes:
        delta = {"stop_reason": _REASONS[draft.finish], "stop_sequence": None}
        return (
            event({"type": "content_block_stop", "index": 0})
            + event({"type": "message_delta", "delta": delta, "usage": self.write_whole(draft)["usage"]})
            + event({"type": "message_stop"})
        )

    def write_error(self, status: int, code: str, message: str) -> Json:
        kind = _ERROR_TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
        return {"type": "error", "error": {"type": kind, "message": message}}
