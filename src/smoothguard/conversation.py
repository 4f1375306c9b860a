"""One conversation type for every protocol."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

Role = Literal["system", "user", "assistant", "tool", "tool_description"]

Changes = Mapping[int, str | None]
"""By position in `Conversation.messages`: the text to send instead, or None to leave the message out."""


@dataclass(frozen=True, slots=True)
class Message:
    """All the text of one message. An assistant's tool calls are part of its text."""

    role: Role
    text: str
    parts: tuple[str, ...] = ()
    """The pieces that were joined, with nothing between them, into `text`, if there were several."""
    name: str = ""
    """The speaker's. It is read with the text, but kept apart so that a copy can be sent under it."""

    @property
    def with_name(self) -> str:
        return f"{self.text}\nname: {self.name}" if self.name else self.text

    def name_in_text(self) -> Self:
        """The same to a reader, but edits reach the name too."""
        parts = (*self.parts, self.with_name[len(self.text) :]) if self.parts and self.name else self.parts
        return replace(self, text=self.with_name, parts=parts, name="")

    def saying(self, text: str) -> Self:
        return replace(self, text=text, parts=())


@dataclass(frozen=True, slots=True)
class Conversation:
    messages: tuple[Message, ...]
    unread: tuple[str, ...] = ()
    """What the model gets but no defense can read, such as "image" or "previous_response_id"."""

    def changed(self, changes: Changes) -> tuple[Message, ...]:
        """The messages to send to the model."""
        return with_changes(self.messages, changes)


def with_changes(messages: Sequence[Message], changes: Changes) -> tuple[Message, ...]:
    changed = list(messages)
    for position in sorted((position for position in changes if position < len(changed)), reverse=True):
        text = changes[position]
        changed[position : position + 1] = [] if text is None else [changed[position].saying(text)]
    return tuple(changed)
