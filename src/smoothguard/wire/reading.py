"""From the messages, tools and fields of a request to passages. The three protocols share all of it."""

import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from smoothguard.conversation import Changes, Conversation, Role
from smoothguard.errors import InputError, LimitError
from smoothguard.wire.passage import Json, Passage, Place, is_token, strings_in, swept

Reader = Callable[[Json], Iterable[Passage]]

ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "assistant": "assistant",
    "tool": "tool",
    "function": "tool",
}
_SHAPING_KEYS = frozenset({"role", "content", "type", "text", "tool_calls"})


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
            result = Passage("tool", [], paired=True)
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
        passage.paired = True
    passage.read_fields(part, skip=("text",))


def read_message(place: Place, name: str, text_type: str = "text") -> list[Passage]:
    message = place[0][place[1]]
    if not isinstance(message, dict) or not isinstance(message.get("role"), str):
        raise InputError(f"{name} must be an object with a role")
    refuse_case_variants(message, _SHAPING_KEYS)
    role = ROLES.get(message["role"], "user")
    paired = role == "tool" or bool(message.get("tool_calls") or message.get("function_call"))
    passage = Passage(role, [place], text_type=text_type, paired=paired)
    results = read_content(passage, message, "content", f"{name}.content")
    passage.read_fields(message, skip=("content",))
    if not results:
        return [passage]
    parts = message["content"]
    passage.homes = [
        (parts, index)
        for index, part in enumerate(parts)
        if not (isinstance(part, dict) and part.get("type") == "tool_result")
    ]
    return [*results, passage] if passage.homes or passage.asides else results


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


def refuse_case_variants(node: Json, known: frozenset[str]) -> None:
    """Some servers match keys in any case, and would then read another request than we did."""
    for key in node:
        if key not in known and (folded := str(key).casefold()) in known:
            raise InputError(f"the field {folded!r} must be written in lower case")


# Fields that replace or cut the prompt after we have read it.
_REFUSED = frozenset(
    {"input_ids", "input_embeds", "prompt_token_ids", "prompt_embeds", "chat_template"}
    | {"truncate_prompt_tokens", "custom_logit_processor"}
)
# State that the provider holds, and steering that a probe does not copy.
_UNREAD = frozenset(
    {"previous_response_id", "conversation", "container", "mcp_servers", "session_params", "logit_bias"}
    | {"grammar", "regex", "ebnf", "structured_outputs", "guided_grammar", "guided_regex", "guided_choice"}
    | {"bad_words", "allowed_token_ids"}
)
_TOOLS = frozenset({"tools", "functions"})
_SHOWN_TO_MODEL = frozenset(
    {"documents", "prompt", "prediction", "system", "instructions", "input", "messages"}
)
_SCHEMAS = frozenset({"response_format", "text", "output_config", "output_format", "json_schema"})
_NEVER_SHOWN = frozenset(
    {"model", "stream", "stream_options", "max_tokens", "max_completion_tokens", "max_output_tokens"}
    | {"temperature", "top_p", "n", "stop", "stop_sequences", "metadata", "user", "safety_identifier"}
    | {"prompt_cache_key", "cache_salt", "store", "background", "mcp_servers"}
)
_KNOWN = _REFUSED | _UNREAD | _TOOLS | _SHOWN_TO_MODEL | _SCHEMAS | _NEVER_SHOWN
_SCHEMA_WORDS = frozenset(
    {"type", "function", "name", "description", "parameters", "input_schema", "properties", "required"}
    | {
        "object",
        "string",
        "number",
        "integer",
        "boolean",
        "array",
        "null",
        "items",
        "enum",
        "title",
        "strict",
    }
    | {"additionalProperties", "anyOf", "default", "json_schema", "json_object", "schema", "format", "text"}
    | {"cache_control", "ephemeral", "verbosity", "effort", "low", "medium", "high"}
)
_CREDENTIALS = ("authorization", "headers")


def read_fields(body: Json, own: tuple[str, ...]) -> Iterator[Passage]:
    """Tools, schemas and whatever else may reach the model, apart from the protocol's `own` fields."""
    refuse_case_variants(body, _KNOWN)
    for key, value in body.items():
        if key in own or key in _NEVER_SHOWN or not value:
            continue
        if key in _REFUSED:
            raise InputError(
                f"the field {key!r} is refused: the model would get a prompt that was not checked"
            )
        if key in _TOOLS:
            if not isinstance(value, list):
                raise InputError(f"{key} must be a list")
            for index, tool in enumerate(value):
                if isinstance(tool, dict) and tool.get("type") == "mcp":
                    tool = {name: item for name, item in tool.items() if name not in _CREDENTIALS}
                yield from _definition((value, index), strings_in(tool))
        elif key in _SHOWN_TO_MODEL or key in _SCHEMAS:
            yield from _definition((body, key), strings_in(value))
        else:
            yield from _definition((body, key), (s for s in strings_in(value) if not is_token(s)))


def _definition(home: Place, strings: Iterable[str]) -> Iterator[Passage]:
    if lines := [text for text in dict.fromkeys(strings) if text and text not in _SCHEMA_WORDS]:
        yield Passage("tool_description", [home], texts=["\n".join(lines)])


def conversation_of(body: Json, reader: Reader) -> Conversation:
    try:
        passages = list(reader(body))
    except RecursionError:
        raise LimitError("the messages are nested too deeply") from None
    unread = [key for key, value in body.items() if value and key in _UNREAD]
    if isinstance(body.get("prompt"), dict):
        unread.append("stored prompt")
    unread += (medium for passage in passages for medium in passage.unread)
    return Conversation(tuple(passage.message() for passage in passages), tuple(dict.fromkeys(unread)))


def changed(body: Json, reader: Reader, changes: Changes) -> Json:
    """A copy of the request with a verdict's changes made. It stays valid: tool calls keep their results."""
    copy = json.loads(json.dumps(body))
    passages = list(reader(copy))
    for position, text in changes.items():
        passages[position].change(text)
    result: Json = swept(copy)
    return result


def read_messages(messages: list[dict[str, Any]]) -> Conversation:
    """Reads OpenAI or Anthropic chat messages."""
    return conversation_of({"messages": messages}, read_message_list)


def change_messages(messages: list[dict[str, Any]], changes: Changes) -> list[dict[str, Any]]:
    """The messages with a verdict's changes made, by position in `read_messages(messages)`."""
    return list(
        changed({"messages": messages}, read_message_list, changes)["messages"] if changes else messages
    )
