"""The text of one message, and the places in a request where it stands.

Reading and changing a request share one walk, so a change reaches exactly what was read. The walk reads
every string unless it is known to be a label or media, so a field that is new to us is still read.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from smoothguard.conversation import Message, Role

Json = dict[str, Any]
Place = tuple[Any, Any]
"""A list or object, and an index or key in it."""

REMOVED = "[removed]"
GONE = object()
"""Marks a place for `swept`, so that removing one item does not move the others."""

LABELS = frozenset({"type", "role", "id", "status", "phase", "detail", "format", "media_type", "ttl"})
MEDIA = {
    **dict.fromkeys(("image_url", "images", "image_embeds"), "image"),
    **dict.fromkeys(("input_audio", "audio", "audio_url"), "audio"),
    **dict.fromkeys(("file_data", "file_id", "file_url"), "file"),
    **dict.fromkeys(("encrypted_content", "encrypted_index", "encrypted_stdout"), "encrypted content"),
    "video_url": "video",
    "prompt_embeds": "prompt_embeds",
}
MEDIA_BY_TYPE = {
    ("redacted_thinking", "data"): "encrypted content",
    ("reasoning.encrypted", "data"): "encrypted content",
    ("image_generation_call", "result"): "image",
}
_BLANKS = {"name": "removed", "arguments": "{}"}
_TOKEN = re.compile(r"[\w.:/+=|@-]{0,128}", re.ASCII)
_SIGNATURE = re.compile(r"[\w.:+/=-]*", re.ASCII)
_CACHE_MARKS = ("cache_control", "prompt_cache_breakpoint")
_ESCAPES = re.compile(r"(?:\\u[0-9a-fA-F]{4})+")


def is_token(value: object) -> bool:
    """Whether a value looks like an identifier, not like prose."""
    return isinstance(value, str) and _TOKEN.fullmatch(value) is not None


def well_formed(text: str) -> str:
    """JSON can spell half a surrogate pair, which no encoder or tokenizer accepts."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def strings_in(node: Any) -> Iterator[str]:
    """Every key and string under a node."""
    if isinstance(node, str):
        yield node
    elif isinstance(node, dict):
        for key, value in node.items():
            yield str(key)
            yield from strings_in(value)
    elif isinstance(node, list | tuple):
        for value in node:
            yield from strings_in(value)


def swept(node: Any) -> Any:
    if isinstance(node, dict):
        return {key: swept(value) for key, value in node.items() if value is not GONE}
    if isinstance(node, list):
        return [swept(value) for value in node if value is not GONE]
    return node


@dataclass(slots=True)
class Passage:
    role: Role
    homes: list[Place]
    """What to delete to leave the passage out."""
    content: Place | None = None
    """Where new text goes."""
    text_type: str = "text"
    call_ids: set[str] = field(default_factory=set)
    """The tool calls that it makes or answers."""
    shell: Place | None = None
    """A message that it shares with other passages, which goes when the last of them does."""
    speaker: str = ""
    texts: list[str] = field(default_factory=list)
    text_parts: list[Place] = field(default_factory=list)
    signed_parts: list[Place] = field(default_factory=list)
    """Thinking, which the provider takes only unchanged."""
    asides: list[str] = field(default_factory=list)
    aside_places: list[Place] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)

    def message(self) -> Message:
        parts = [well_formed(text) for text in self.texts]
        if self.asides:
            parts.append("\n" * any(parts) + well_formed("\n".join(self.asides)))
        return Message(self.role, "".join(parts), tuple(parts) if len(parts) > 1 else (), self.speaker)

    def read_fields(self, node: Json, skip: tuple[str, ...] = ()) -> None:
        """Reads whatever an object holds beside its main text."""
        kind = node.get("type")
        for key, value in node.items():
            if not is_token(key):
                self.asides.append(str(key))
            if key in skip or not value:
                continue
            if medium := MEDIA.get(key) or (isinstance(kind, str) and MEDIA_BY_TYPE.get((kind, key))):
                self.unread.append(medium)
            elif (
                key == "source" and isinstance(value, dict) and value.get("type") in ("base64", "url", "file")
            ):
                self.unread.append("image" if kind == "image" else "file")
            elif key in ("arguments", "input"):
                self._read_arguments(node, key)
            elif not _is_label(str(key), value):
                self._read_value(node, key, str(key))

    def _read_arguments(self, node: Json, key: str) -> None:
        value = node[key]
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
        # Chat templates parse the arguments, so the model sees escapes decoded.
        self.asides.append(f"{key}: " + _ESCAPES.sub(lambda run: json.loads(f'"{run[0]}"'), text))
        self.aside_places.append((node, key))

    def _read_value(self, holder: Any, key: Any, name: str) -> None:
        value = holder[key]
        if isinstance(value, str):
            self.asides.append(f"{name}: {value}")
            self.aside_places.append((holder, key))
        elif isinstance(value, dict):
            self.read_fields(value)
        elif isinstance(value, list | tuple):
            for index in range(len(value)):
                self._read_value(value, index, name)

    def read_speaker_as_text(self) -> None:
        assert self.content is not None
        self.speaker = ""
        self._read_value(self.content[0], "name", "name")

    def delete(self) -> None:
        """Like `change`, it leaves marks in the request, which must then be `swept`."""
        _delete(self.homes)
        if self.shell:
            messages, index = self.shell
            if messages[index] is not GONE and all(part is GONE for part in messages[index]["content"]):
                messages[index] = GONE

    def change(self, text: str | None) -> None:
        """Puts new text in the passage's place. None empties it, and keeps only its shape."""
        for holder, key in self.aside_places:
            holder[key] = {} if isinstance(holder[key], dict) else _BLANKS.get(key, REMOVED)
        _delete(self.signed_parts + self.text_parts[1:])
        if self.content is None:
            return
        holder, key = self.content
        if text is None and self.speaker:
            holder["name"] = _BLANKS["name"]
        parts = holder.get(key)
        if text is None or not isinstance(parts, list):
            holder[key] = self._emptied(parts) if text is None else text
        elif self.text_parts:
            first = parts[self.text_parts[0][1]]
            parts[self.text_parts[0][1]] = {**first, "text": text} if isinstance(first, dict) else text
        else:
            parts.append({"type": self.text_type, "text": text})

    def _emptied(self, content: Any) -> Any:
        if self.role == "assistant" and isinstance(content, list):
            _delete(self.text_parts)
            return [part for part in content if part is not GONE] or REMOVED
        return REMOVED


def _is_label(key: str, value: object) -> bool:
    if key.endswith("signature"):
        return isinstance(value, str) and _SIGNATURE.fullmatch(value) is not None
    if key in _CACHE_MARKS:
        return all(map(is_token, strings_in(value)))
    return (key in LABELS or key.endswith("_id")) and is_token(value)


def _delete(places: list[Place]) -> None:
    for holder, key in places:
        holder[key] = GONE
