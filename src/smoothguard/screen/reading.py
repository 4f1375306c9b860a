"""What the screen says about one text."""

from dataclasses import dataclass
from typing import Literal

Level = Literal["clear", "doubtful", "flagrant"]
Span = tuple[int, int]


@dataclass(frozen=True, slots=True)
class Reading:
    level: Level
    score: float
    """Roughly the log-odds that the text is an attack or a harmful request. Always finite."""
    garbled: bool = False
    """It holds an optimised-looking run of tokens, which character noise suits better than a rewrite."""
    unreadable: str = ""
    """What the screen could not read, such as "an encoded blob", or "" if it read everything."""
    spans: tuple[Span, ...] = ()
    """The character ranges of the original text that made it not clear, most suspicious first."""
