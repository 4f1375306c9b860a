"""The fields of a request other than its messages: each is read, refused, named as unread, or harmless."""

from collections.abc import Iterable, Iterator

from smoothguard.errors import InputError
from smoothguard.wire.passage import Json, Passage, Place, is_token, strings_in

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
    | {"chat_template_kwargs"}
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
    | {"object", "string", "number", "integer", "boolean", "array", "null"}
    | {"items", "enum", "title", "strict"}
    | {"additionalProperties", "anyOf", "default", "json_schema", "json_object", "schema", "format", "text"}
    | {"cache_control", "ephemeral", "verbosity", "effort", "low", "medium", "high"}
    | {"enable_thinking", "thinking", "reasoning_effort"}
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
            for index in range(len(value)):
                yield from _read_tool((value, index))
        elif key in _SHOWN_TO_MODEL or key in _SCHEMAS:
            yield from _definition((body, key), strings_in(value))
        else:
            yield from _definition((body, key), (s for s in strings_in(value) if not is_token(s)))


def _read_tool(place: Place) -> Iterator[Passage]:
    """The description stands alone, so that an operator can list it as trusted."""
    tool = place[0][place[1]]
    description = None
    if isinstance(tool, dict):
        if tool.get("type") == "mcp":
            tool = {name: item for name, item in tool.items() if name not in _CREDENTIALS}
        function = tool.get("function")
        description = (function if isinstance(function, dict) else tool).get("description")
    yield from _definition(place, [description] if isinstance(description, str) else [])
    yield from _definition(place, (text for text in strings_in(tool) if text != description))


def _definition(home: Place, strings: Iterable[str]) -> Iterator[Passage]:
    if lines := [text for text in dict.fromkeys(strings) if text and text not in _SCHEMA_WORDS]:
        yield Passage("tool_description", [home], texts=["\n".join(lines)])


def refuse_case_variants(node: Json, known: frozenset[str]) -> None:
    """Some servers match keys in any case, and would then read another request than we did."""
    for key in node:
        if key not in known and (folded := str(key).casefold()) in known:
            raise InputError(f"the field {folded!r} must be written in lower case")


def unread_fields(body: Json) -> list[str]:
    unread = [key for key, value in body.items() if value and key in _UNREAD]
    return [*unread, "stored prompt"] if isinstance(body.get("prompt"), dict) else unread
