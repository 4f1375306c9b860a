"""What a defense is: its settings, and how it decides a turn."""

import functools
from collections.abc import Iterable
from typing import Any, ClassVar

import msgspec

from smoothguard.conversation import Message
from smoothguard.engine.case import Case
from smoothguard.engine.decision import Decision
from smoothguard.engine.request import Request
from smoothguard.errors import ConfigError


class Defense(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Subclasses declare their settings as fields. The first line of the docstring is shown to users."""

    name: ClassVar[str]
    answers_original: ClassVar[bool] = True
    """Whether an allowed request gets the answer to its own text."""
    reads_standing_text: ClassVar[bool] = False
    """Whether system prompts, tool descriptions and earlier replies are cases too, or only context."""
    reads_text: ClassVar[bool] = True

    def __post_init__(self) -> None:
        """Settings given in code get the checks that those from a file do."""
        for name, kind in _field_types(type(self)):
            try:
                msgspec.convert(getattr(self, name), kind)
            except msgspec.ValidationError as error:
                raise ConfigError(f"{name}: {error}") from error

    def as_copied(self, turn: Iterable[Message]) -> tuple[Message, ...]:
        """An attack could hide in text that no edit touches, so a name is spared only if a copy is sent."""
        return tuple(message.name_in_text() if self.answers_original else message for message in turn)

    def reply_cap(self, max_tokens: int | None) -> int | None:
        """The cap on an answer that `decide` returns itself, given the caller's. None if it returns none."""
        return None

    async def prepare(self, request: Request) -> None:
        """Loads and tests what `decide` needs. It runs before each request's deadline starts."""

    async def decide(self, case: Case) -> Decision:
        raise NotImplementedError


@functools.cache
def _field_types(defense: type[Defense]) -> list[tuple[str, Any]]:
    return [(field.name, field.type) for field in msgspec.structs.fields(defense)]


def require(condition: object, message: str) -> None:
    if not condition:
        raise ConfigError(message)
