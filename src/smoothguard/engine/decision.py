"""A defense's finding on one turn."""

from dataclasses import dataclass, field

from smoothguard.verdict import Action, Copy


@dataclass(frozen=True, slots=True)
class Decision:
    action: Action
    reason: str
    copies: tuple[Copy, ...] = ()
    reply: str | None = None
    """The refusal or the finished answer to show."""
    send: tuple[str, ...] | None = None
    """What the model should answer in place of the turn's own texts."""
    scores: dict[str, float] = field(default_factory=dict)
    highlights: tuple[tuple[int, int], ...] = ()
    reply_is_cut: bool = False
