"""Defends any LLM against jailbreaks. Start with `Guard`."""

from typing import TYPE_CHECKING, Any

from smoothguard.conversation import Conversation, Message
from smoothguard.errors import (
    ConfigError,
    DeadlineError,
    InputError,
    LimitError,
    ModelError,
    SmoothGuardError,
    UndecidedError,
)
from smoothguard.verdict import Answer, Copy, Usage, Verdict

if TYPE_CHECKING:
    from smoothguard.guard import Guard

__all__ = [
    "Answer", "ConfigError", "Conversation", "Copy", "DeadlineError", "Guard", "InputError", "LimitError",
    "Message", "ModelError", "SmoothGuardError", "UndecidedError", "Usage", "Verdict",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    # Loaded on demand, so that `--help` and the model's own process do not pay for the engine.
    if name == "Guard":
        from smoothguard.guard import Guard

        return Guard
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
