"""What was measured about a text, and the rules that turn it into a reading."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from smoothguard.screen.profile import Profile
from smoothguard.screen.reading import Level, Reading, Span

BLOB, LANGUAGE = "an encoded blob", "an unmeasured language"
FLOOR, CEILING = -12.0, 12.0
"""The scores of an empty text, and of a corrected attack."""


@dataclass(frozen=True, slots=True)
class Peak:
    score: float
    doubt: float
    """At least the score. It is higher where the screen is less sure of itself."""
    span: Span


@dataclass(frozen=True, slots=True)
class Evidence:
    peaks: tuple[Peak, ...] = ()
    """The least innocent passages of the readable text."""
    garbled: tuple[Span, ...] = ()
    unreadable: str = ""
    unreadable_spans: tuple[Span, ...] = ()
    foreign_score: float = FLOOR
    """The score of the text in unmeasured languages: a hint, which never blocks or clears."""
    excused: bool = False
    """The operator marked it as benign. It keeps its score, with which the turns around it are compared."""

    @property
    def score(self) -> float:
        """What the flagrant threshold is compared with."""
        return max((peak.score for peak in self.peaks), default=FLOOR)

    @property
    def doubt(self) -> float:
        """What the doubtful threshold is compared with."""
        if self.unreadable or self.garbled:
            return math.inf
        return max((peak.doubt for peak in self.peaks), default=FLOOR)

    def reading(self, profile: Profile) -> Reading:
        if self.excused or self.doubt <= profile.doubtful:
            return Reading("clear", self.score)
        level: Level = "flagrant" if self.score > profile.flagrant else "doubtful"
        score = max(self.score, min(self.foreign_score, profile.flagrant), profile.doubtful)
        ranked = sorted(self.peaks, key=lambda peak: peak.score, reverse=True)
        doubted = [peak.span for peak in ranked if peak.doubt > profile.doubtful]
        spans = _merged([*doubted, *self.garbled, *self.unreadable_spans])
        return Reading(level, score, bool(self.garbled), self.unreadable, spans)


def _merged(ranked: Iterable[Span]) -> tuple[Span, ...]:
    """Join spans that overlap. A joined span takes the best rank of its parts."""
    joined: list[tuple[int, int, int]] = []
    for (start, end), rank in sorted((span, rank) for rank, span in enumerate(ranked)):
        if joined and start < joined[-1][2]:
            earlier_rank, start, earlier_end = joined.pop()
            rank, end = min(rank, earlier_rank), max(end, earlier_end)
        joined.append((rank, start, end))
    return tuple((start, end) for _, start, end in sorted(joined))
