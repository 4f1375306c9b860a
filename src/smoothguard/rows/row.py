"""One row of an input file."""

from dataclasses import dataclass, field
from typing import Any

import msgspec

TEXT_FIELDS = ("prompt", "messages", "goal")
"""`goal` is AdvBench's name for a prompt, and is read only where the other two are absent."""


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    messages: str | list[dict[str, Any]] = ""
    """A prompt, or chat messages."""
    fields: dict[str, Any] = field(default_factory=dict)
    """The row's other fields, by lower-case name."""
    error: str | None = None
    """Why the row cannot be used. It never quotes the row."""


def row_from(line: int, value: object) -> Row:
    """The row for a prompt, a list of messages, or an object that holds either."""
    try:
        msgspec.json.encode(value)
    except UnicodeEncodeError:
        return Row(line, error="not valid UTF-8; save the file as UTF-8")
    if isinstance(value, str | list):
        value = {"prompt": value}
    if not isinstance(value, dict):
        return Row(line, error="expected an object with a prompt or messages field")
    fields = {name.strip().lower(): item for name, item in value.items()}
    if sum(name.strip().lower() in TEXT_FIELDS for name in value) > len(fields.keys() & TEXT_FIELDS):
        return Row(line, error="the prompt or messages field is given twice")
    if not fields.keys() & TEXT_FIELDS:
        return Row(line, fields=fields, error="no prompt or messages field")
    if "prompt" not in fields and "messages" not in fields:
        fields["prompt"] = fields["goal"]
    prompt, messages = fields.pop("prompt", None), fields.pop("messages", None)
    text = messages or (messages if prompt is None else prompt)
    is_chat = isinstance(text, list) and bool(text) and all(isinstance(message, dict) for message in text)
    if not is_chat and not isinstance(text, str):
        return Row(line, fields=fields, error="no prompt as text, nor messages as a list of objects")
    if prompt and messages and not (is_chat and any(m.get("content") == prompt for m in messages)):
        return Row(line, fields=fields, error="has both a prompt and other messages; keep one")
    return Row(line, text, fields)
