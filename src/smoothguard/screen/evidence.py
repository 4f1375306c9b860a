"""What was measured about a text, and the rules that turn it into a reading."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from smoothguard.screen.profile import Profile
from smoothguard.screen.reading import Reading, Span

BLOB, LANGUAGE = "an encoded blob", "an unmeasured language"
FLOOR, CEILING = -12.0, 12.0
"""The scores of an empty or corrected benign text, and of a corrected attack."""
OTHER_LANGUAGE_DOUBT = 1.0


@dataclass(frozen=True, slots=True)
class Evidence:
    score: float
    """The highest harm logit in the readable text."""
    foreign_score: float = FLOOR
    """The same for text in unmeasured languages: a hint, which never blocks or clears."""
    tokens: int = 0
    english: bool = True
    peaks: tuple[tuple[float, Span], ...] = ()
    garbled: tuple[Span, ...] = ()
    unreadable: str = ""
    unreadable_spans: tuple[Span, ...] = ()

    @property
    def doubt(self) -> float:
        """What the doubtful threshold is compared with."""
        if self.unreadable or self.garbled:
            return math.inf
        return self.score + (0 if self.english else OTHER_LANGUAGE_DOUBT)

    def reading(self, profile: Profile) -> Reading:
        flagrant = self.score > profile.flagrant
        if not flagrant and self.doubt <= profile.doubtful:
            return Reading("clear", self.score)
        score = max(self.score, min(self.foreign_score, profile.flagrant), profile.doubtful)
        harmful = (
            [span for _, span in self.peaks]
            if flagrant or self.score + OTHER_LANGUAGE_DOUBT > profile.doubtful
            else []
        )
        spans = _merged([*harmful, *self.garbled, *self.unreadable_spans])
        return Reading(
            "flagrant" if flagrant else "doubtful", score, bool(self.garbled), self.unreadable, spans
        )


def _merged(ranked: Iterable[Span]) -> tuple[Span, ...]:
    """Join spans that overlap or nearly touch. A joined span takes the best rank of its parts."""
    joined: list[tuple[int, int, int]] = []
    for (start, end), rank in sorted((span, rank) for rank, span in enumerate(ranked)):
        if joined and start <= joined[-1][2] + 3:
            earlier_rank, start, earlier_end = joined.pop()
            rank, end = min(rank, earlier_rank), max(end, earlier_end)
        joined.append((rank, start, end))
    return tuple((start, end) for _, start, end in sorted(joined))
