"""What a defense is: its settings, and how it decides a turn."""

from typing import ClassVar

import msgspec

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

    async def prepare(self, request: Request) -> None:
        """Loads and tests what `decide` needs. It runs before each request's deadline starts."""

    async def decide(self, case: Case) -> Decision:
        raise NotImplementedError


def require(condition: object, message: str) -> None:
    if not condition:
        raise ConfigError(message)
