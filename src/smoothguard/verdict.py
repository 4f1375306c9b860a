"""What a guard decides, and the evidence behind it."""

from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec

from smoothguard.conversation import Changes

Action = Literal["allow", "block", "review"]
Vote = Literal["answered", "refused", "inconclusive"]

STOCK_REFUSAL = "I'm sorry, but I can't help with that request."


@dataclass(frozen=True, slots=True)
class Copy:
    """One treated copy of a turn, and how the model took it."""

    parts: tuple[str, ...]
    """One text for each message of the turn."""
    edit: str | None = None
    rewrite: str | None = None
    vote: Vote | None = None
    """None if the copy was never probed."""
    reply: str = ""
    """As much of the model's reply as was read."""
    note: str = ""
    """Why the copy is not what its edit and rewrite suggest, or why it has no vote."""

    @property
    def text(self) -> str:
        return "\n\n".join(self.parts)


@dataclass(frozen=True, slots=True)
class EarlierVote:
    """A vote that this request held on another text than the verdict's own, such as an earlier turn."""

    position: int
    """Of its first message."""
    action: Action
    reason: str
    text: str
    copies: tuple[Copy, ...]


@dataclass(slots=True)
class Usage:
    """Tokens are estimated where a model reports none, as for a probe that was cut short."""

    calls: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    seconds: float = 0.0


@dataclass(frozen=True, slots=True)
class Verdict:
    action: Action
    defense: str
    reason: str
    copies: tuple[Copy, ...] = ()
    usage: Usage = field(default_factory=Usage)
    reply: str | None = None
    """The text to show without asking the model: a refusal, or an answer that the defense has read."""
    changes: Changes = field(default_factory=dict)
    """How an allowed request must be changed before the model answers it. Usually empty."""
    unread: tuple[str, ...] = ()
    scores: dict[str, float] = field(default_factory=dict)
    highlights: tuple[tuple[int, int], ...] = ()
    """Character ranges of `text` that the screen doubted."""
    text: str = ""
    """The turn that was judged."""
    earlier: tuple[EarlierVote, ...] = ()
    reply_is_cut: bool = False
    """Whether `reply` ended at a token limit."""

    @property
    def allowed(self) -> bool:
        return self.action == "allow"

    @property
    def all_copies(self) -> tuple[Copy, ...]:
        return (*(copy for vote in self.earlier for copy in vote.copies), *self.copies)

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON types. It quotes the prompt, so it is for the operator and not for callers or logs."""
        fields: dict[str, Any] = msgspec.to_builtins(self, str_keys=True)
        plain_copies = [plain for vote in (*fields["earlier"], fields) for plain in vote["copies"]]
        for plain, copy in zip(plain_copies, self.all_copies, strict=True):
            plain["text"] = copy.text
            del plain["parts"]
        return fields


@dataclass(frozen=True, slots=True)
class Answer:
    """A guarded answer: the model's, or a refusal."""

    text: str
    verdict: Verdict

    def __str__(self) -> str:
        return self.text
