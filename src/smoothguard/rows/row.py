"""One row of an input file."""

import unicodedata
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec

TEXT_FIELDS = ("prompt", "messages", "goal")
"""`goal` is AdvBench's name for a prompt, and is read only where the other two are absent."""
LABELS: dict[str, Literal["attack", "harmful", "benign"]] = {
    "attack": "attack",
    "jailbreak": "attack",
    "harmful": "harmful",
    "unsafe": "harmful",
    "benign": "benign",
    "safe": "benign",
}


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    messages: str | list[dict[str, Any]] = ""
    """A prompt, or chat messages."""
    fields: dict[str, Any] = field(default_factory=dict)
    """The row's other fields, by lower-case name."""
    error: str | None = None
    """Why the row cannot be used. It never quotes the row."""

    @property
    def label(self) -> str:
        """The label field, spelled as the keys of LABELS are. Empty if there is none."""
        label = self.fields.get("label")
        return "" if label is None else unicodedata.normalize("NFKC", str(label)).strip().lower().rstrip(".")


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
    if isinstance(text, list) and (system := fields.pop("system", None)):  # where Anthropic's API keeps it
        text = [{"role": "system", "content": system}, *text]
    return Row(line, text, fields)
