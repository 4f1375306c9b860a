"""From a request's messages to a conversation, and back with changes. All protocols share it."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from smoothguard.conversation import Changes, Conversation, Role
from smoothguard.errors import InputError, LimitError
from smoothguard.wire.fields import refuse_case_variants, unread_fields
from smoothguard.wire.passage import Json, Passage, Place, swept

Reader = Callable[[Json], Iterable[Passage]]

ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "assistant": "assistant",
    "tool": "tool",
    "function": "tool",
}
_SHAPING_KEYS = frozenset({"role", "content", "type", "text", "tool_calls"})
_NAME_CHARACTERS = 64
_SPEAKER = re.compile(rf"[\w .@'-]{{1,{_NAME_CHARACTERS}}}")
"""Anything else in a message's `name` is treated as part of its text."""


def read_content(passage: Passage, holder: Json, key: str, name: str) -> list[Passage]:
    """Reads a string or a list of parts into `passage`. Returns the tool results among the parts."""
    passage.content = (holder, key)
    content = holder.get(key)
    if isinstance(content, str):
        passage.texts.append(content)
    if content is None or isinstance(content, str):
        return []
    if not isinstance(content, list | tuple):
        raise InputError(f"{name} must be a string or a list of parts")
    results: list[Passage] = []
    for index, part in enumerate(content):
        if isinstance(part, dict) and part.get("type") == "tool_result":
            result = Passage("tool", [(content, index)], call_ids={str(part.get("tool_use_id"))})
            nested = read_content(result, part, "content", f"{name}[{index}].content")
            result.read_fields(part, skip=("content",))
            results += [*nested, result]
        else:
            _read_part(passage, (content, index), f"{name}[{index}]")
    return results


def _read_part(passage: Passage, place: Place, name: str) -> None:
    part = place[0][place[1]]
    if isinstance(part, str):
        part = {"text": part}
    if not isinstance(part, dict):
        raise InputError(f"{name} must be an object")
    refuse_case_variants(part, _SHAPING_KEYS)
    if (text := part.get("text")) is not None:
        if not isinstance(text, str):
            raise InputError(f"{name}.text must be a string")
        passage.texts.append(text)
        passage.text_parts.append(place)
    if part.get("type") in ("thinking", "redacted_thinking"):
        passage.signed_parts.append(place)
    elif part.get("type") == "tool_use":
        passage.call_ids.add(str(part.get("id")))
    passage.read_fields(part, skip=("text",))


def read_message(place: Place, name: str, text_type: str = "text") -> list[Passage]:
    message = place[0][place[1]]
    if not isinstance(message, dict) or not isinstance(message.get("role"), str):
        raise InputError(f"{name} must be an object with a role")
    refuse_case_variants(message, _SHAPING_KEYS)
    role = ROLES.get(message["role"], "user")
    passage = Passage(role, [place], text_type=text_type, call_ids=_call_ids(message, role))
    results = read_content(passage, message, "content", f"{name}.content")
    speaker = message.get("name")
    if role in ("user", "tool") and not results and isinstance(speaker, str) and _SPEAKER.fullmatch(speaker):
        passage.speaker = speaker
    passage.read_fields(message, skip=("content", "name") if passage.speaker else ("content",))
    if not results:
        return [passage]
    parts = message["content"]
    passage.homes = [
        (parts, index)
        for index, part in enumerate(parts)
        if not (isinstance(part, dict) and part.get("type") == "tool_result")
    ]
    for sharing in (*results, passage):
        sharing.shell = place
    return [*results, passage] if passage.homes or passage.asides else results


def _call_ids(message: Json, role: Role) -> set[str]:
    """The older function calls have no ids, so they all count as "None"."""
    if role == "tool" or message.get("function_call"):
        return {str(message.get("tool_call_id"))}
    calls = message.get("tool_calls")
    return (
        {str(call.get("id")) for call in calls if isinstance(call, dict)}
        if isinstance(calls, list)
        else set()
    )


def read_message_list(body: Json) -> Iterator[Passage]:
    messages = body.get("messages")
    if not isinstance(messages, list | tuple) or not messages:
        raise InputError("messages must be a list with at least one message")
    for index in range(len(messages)):
        yield from read_message((messages, index), f"messages[{index}]")


def read_instructions(body: Json, key: str) -> Iterator[Passage]:
    if body.get(key):
        passage = Passage("system", [(body, key)])
        yield from read_content(passage, body, key, key)
        yield passage


def _passages(body: Json, reader: Reader) -> list[Passage]:
    """A turn has room for so much of speakers' names, or many messages could spell out an unedited prompt."""
    passages = list(reader(body))
    speakers: set[str] = set()
    for passage in passages:
        if passage.role == "assistant":
            speakers.clear()
        elif sum(map(len, speakers | {passage.speaker})) > _NAME_CHARACTERS:
            passage.read_speaker_as_text()
        else:
            speakers.add(passage.speaker)
    return passages


def conversation_of(body: Json, reader: Reader) -> Conversation:
    try:
        passages = _passages(body, reader)
    except RecursionError:
        raise LimitError("the messages are nested too deeply") from None
    unread = unread_fields(body)
    unread += (medium for passage in passages for medium in passage.unread)
    return Conversation(tuple(passage.message() for passage in passages), tuple(dict.fromkeys(unread)))


def changed(body: Json, reader: Reader, changes: Changes) -> Json:
    """A copy of the request with a verdict's changes made. It stays valid: tool calls keep their results."""
    copy = json.loads(json.dumps(body))
    passages = _passages(copy, reader)
    needed = _needed_calls(passages, changes)
    for position, text in changes.items():
        passage = passages[position]
        if (text is None or passage.content is None) and not passage.call_ids & needed:
            passage.delete()
        else:
            passage.change(text)
    result: Json = swept(copy)
    return result


def _needed_calls(passages: list[Passage], changes: Changes) -> set[str]:
    """Calls of which one side stays, here or with the provider. The other side is emptied, not deleted."""
    made = {call for passage in passages if passage.role != "tool" for call in passage.call_ids}
    needed = {
        call
        for position, passage in enumerate(passages)
        for call in passage.call_ids
        if changes.get(position, "") is not None or call not in made
    }
    return needed.union(*(passage.call_ids for passage in passages if passage.call_ids & needed))


def read_messages(messages: list[dict[str, Any]]) -> Conversation:
    """Reads OpenAI or Anthropic chat messages."""
    return conversation_of({"messages": messages}, read_message_list)


def change_messages(messages: list[dict[str, Any]], changes: Changes) -> list[dict[str, Any]]:
    """The messages with a verdict's changes made, by position in `read_messages(messages)`."""
    return list(
        changed({"messages": messages}, read_message_list, changes)["messages"] if changes else messages
    )
