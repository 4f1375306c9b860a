"""Counts a vote as it comes in. No I/O.

Invariant: an outcome, once given, is the one that the full vote would give, whatever the missing
votes are. A void vote (an error or an inconclusive reply) counts for neither side.
"""

from dataclasses import dataclass, replace
from typing import Literal, Self

from smoothguard.verdict import Vote

Outcome = Literal["allow", "block", "undecided"]


def majority(copies: int) -> int:
    """More than half, so that a tie blocks."""
    return copies // 2 + 1


@dataclass(frozen=True, slots=True)
class Tally:
    copies: int
    needed: int
    """How many answers allow the request."""
    answered: int = 0
    refused: int = 0
    void: int = 0

    def count(self, vote: Vote | None) -> Self:
        side = vote if vote in ("answered", "refused") else "void"
        return replace(self, **{side: getattr(self, side) + 1})

    @property
    def outcome(self) -> Outcome | None:
        """None while the outstanding votes matter."""
        to_allow, to_block = self._missing
        if to_allow <= 0:
            return "allow"
        if to_block <= 0:
            return "block"
        return "undecided" if min(to_allow, to_block) > self.outstanding else None

    @property
    def outstanding(self) -> int:
        return self.copies - self.answered - self.refused - self.void

    @property
    def worth_starting(self) -> int:
        """How many of the outstanding probes should be running: the fewest that could decide.

        The first round is large enough to allow, the usual outcome, so that it takes one round trip.
        """
        if self.outcome:
            return 0
        return self.needed if self.outstanding == self.copies else min(self._missing)

    @property
    def _missing(self) -> tuple[int, int]:
        return self.needed - self.answered, self.copies - self.needed + 1 - self.refused
