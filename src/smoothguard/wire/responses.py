"""OpenAI Responses."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from smoothguard.errors import InputError
from smoothguard.wire.dialect import Delta, Dialect, Draft, Ending, count, mapping
from smoothguard.wire.fields import read_fields
from smoothguard.wire.passage import Json, Passage, Place
from smoothguard.wire.reading import read_content, read_instructions, read_message
from smoothguard.wire.sse import event

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")
_IN_MESSAGE = {"output_index": 0, "content_index": 0}
_PREVIOUS = "previous_response_id"
_RESULTS = ("_output", "_response")
_OUR_ID = re.compile(r"resp_smoothguard_[0-9a-f]+(?:_(.+))?")
"""It ends with the id of the response before it, so that any replica can take up the chat from there."""


class Responses(Dialect):
    name = "responses"
    path = "/responses"
    limit_fields = ("max_output_tokens",)
    least_tokens = 16
    less_reasoning = ({"reasoning": {"effort": "none"}}, {"reasoning": {"effort": "low"}})
    probe_fields = (*Dialect.probe_fields, _PREVIOUS)

    def read(self, body: Json) -> Iterable[Passage]:
        yield from read_fields(body, own=("input", "instructions"))
        yield from read_instructions(body, "instructions")
        items = body.get("input")
        held = any(body.get(name) for name in ("prompt", _PREVIOUS, "conversation"))
        if items in (None, []) and not held:
            raise InputError("input must be a string or a list with at least one item")
        if isinstance(items, list) and items:
            for index in range(len(items)):
                yield from _read_item((items, index), f"input[{index}]")
        else:
            passage = Passage("user", [(body, "input")], text_type="input_text")
            read_content(passage, body, "input", "input")
            yield passage

    def prompt(self, messages: list[Json]) -> Json:
        return {"input": messages, "store": False}

    def for_probes(self, body: Json) -> Json:
        fields = super().for_probes(body)
        if any(kind.endswith(_RESULTS) for kind in _item_kinds(body)):
            # A stored response that called a tool takes only its result, and a probe is plain text.
            fields.pop(_PREVIOUS, None)
        return fields

    def past_our_reply(self, body: Json) -> Json | None:
        if not (ours := _OUR_ID.fullmatch(str(body.get(_PREVIOUS)))):
            return None
        rest = {name: value for name, value in body.items() if name != _PREVIOUS}
        return rest | {_PREVIOUS: ours[1]} if ours[1] else rest

    def is_harmless_to_start(self, body: Json) -> bool:
        approves = "mcp_approval_response" in _item_kinds(body)
        return body.get("store") is False and not approves and super().is_harmless_to_start(body)

    def hear_event(self, data: Json) -> Delta:
        kind = data.get("type")
        if kind == "response.output_text.delta":
            return Delta(data["delta"])
        if kind == "response.refusal.delta":
            return Delta(data["delta"], "refusal")
        if kind in _LAST_EVENTS:
            return replace(self.hear_whole(data["response"]), text="", last=True)
        return Delta(error=data.get("error") or (kind == "error" and data))

    def hear_whole(self, data: Json) -> Delta:
        items = data.get("output") or []
        parts = [part for item in items if item.get("type") == "message" for part in item["content"]]
        reason = mapping(data.get("incomplete_details")).get("reason")
        finish: Ending = "length" if data.get("status") == "incomplete" else "stop"
        if reason == "content_filter" or any(part.get("type") == "refusal" for part in parts):
            finish = "refusal"
        elif any(item.get("type", "").endswith("_call") for item in items):
            finish = "tool_call"
        return Delta(
            "".join(part.get("text") or part.get("refusal") or "" for part in parts),
            finish,
            count(data.get("usage"), "input_tokens"),
            count(data.get("usage"), "output_tokens"),
            error=data.get("error") or data.get("status") in ("failed", "cancelled"),
        )

    def write_whole(self, draft: Draft) -> Json:
        reason = {"length": "max_output_tokens", "refusal": "content_filter"}.get(draft.finish)
        return {
            "id": f"resp_smoothguard_{draft.id}" + (draft.follows and f"_{draft.follows}"),
            "object": "response",
            "created_at": draft.created,
            "model": draft.model,
            "status": "incomplete" if reason else "completed",
            "incomplete_details": reason and {"reason": reason},
            "error": None,
            "output": [_message(draft, "completed", [_part(draft.text)])],
            "parallel_tool_calls": False,
            "tool_choice": "auto",
            "tools": [],
            "usage": {
                "input_tokens": draft.prompt_tokens,
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens": draft.completion_tokens,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": draft.prompt_tokens + draft.completion_tokens,
            },
        }

    def write_start(self, draft: Draft) -> bytes:
        empty: Json = {"status": "in_progress", "incomplete_details": None, "output": [], "usage": None}
        return (
            _event(draft, "created", response=self.write_whole(draft) | empty)
            + _event(draft, "output_item.added", output_index=0, item=_message(draft, "in_progress", []))
            + _part_event(draft, "content_part.added", part=_part(""))
        )

    def write_text(self, draft: Draft, text: str) -> bytes:
        return _part_event(draft, "output_text.delta", delta=text, logprobs=[])

    def write_end(self, draft: Draft) -> bytes:
        whole = self.write_whole(draft)
        # The official stream helper raises unless the last event is "completed", whatever the status.
        return (
            _part_event(draft, "output_text.done", text=draft.text, logprobs=[])
            + _part_event(draft, "content_part.done", part=_part(draft.text))
            + _event(draft, "output_item.done", output_index=0, item=whole["output"][0])
            + _event(draft, "completed", response=whole)
        )


def _item_kinds(body: Json) -> list[str]:
    items = body.get("input")
    return [str(mapping(item).get("type")) for item in items] if isinstance(items, list) else []


def _read_item(place: Place, name: str) -> list[Passage]:
    item = place[0][place[1]]
    if not isinstance(item, dict):
        raise InputError(f"{name} must be an object")
    kind = str(item.get("type") or ("message" if "role" in item else "item_reference"))
    if kind == "message":
        return read_message(place, name, "output_text" if item.get("role") == "assistant" else "input_text")
    call_ids = {str(item.get("call_id") or item.get("approval_request_id") or item.get("id"))}
    if kind.endswith(_RESULTS):
        passage = Passage("tool", [place], text_type="input_text", call_ids=call_ids)
        readable = isinstance(item.get("output"), str | list)
        nested = read_content(passage, item, "output", f"{name}.output") if readable else []
        passage.read_fields(item, skip=("output",) if readable else ())
        return [*nested, passage]
    is_call = kind.endswith(("_call", "_request"))
    # A reference is nearly always to a reply. As a user's, it would join a blocked turn to the next one.
    passage = Passage("assistant" if is_call or kind in ("reasoning", "item_reference") else "user", [place])
    passage.call_ids = call_ids if is_call else set()
    if kind == "item_reference":
        passage.unread.append(kind)
    elif is_call and "call_id" in item and "id" in item:
        # An item id ties a call to the reasoning before it, which a change may remove.
        passage.signed_parts.append((item, "id"))
    passage.read_fields(item)
    return [passage]


def _part(text: str) -> Json:
    return {"type": "output_text", "text": text, "annotations": []}


def _message(draft: Draft, status: str, parts: list[Json]) -> Json:
    return {
        "id": f"msg_{draft.id}",
        "type": "message",
        "role": "assistant",
        "status": status,
        "content": parts,
    }


def _event(draft: Draft, kind: str, **fields: Any) -> bytes:
    draft.events_sent += 1
    return event({"type": f"response.{kind}", "sequence_number": draft.events_sent - 1, **fields})


def _part_event(draft: Draft, kind: str, **fields: Any) -> bytes:
    return _event(draft, kind, item_id=f"msg_{draft.id}", **_IN_MESSAGE, **fields)
