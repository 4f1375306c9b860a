"""Which passages get a second reading, and how the opinions on one make its score. No I/O.

A passage that gets none keeps the tagger's score, so decoys that use up the second readings do not hide a
request. The constants were chosen on the validation split.
"""

import math
from dataclasses import dataclass, field, replace
from itertools import islice

from smoothguard.screen.evidence import Peak
from smoothguard.screen.parsing import Stream
from smoothguard.screen.passages import WIDE, Passage, passages
from smoothguard.screen.windows import Floats

FIRST_REREAD_ABOVE, LATER_REREAD_ABOVE, WIDEN_ABOVE = -5.0, -3.0, -4.0
TOKENS_PER_REREAD = 2000
MOST_PASSAGES = 32
TAGGER_WEIGHT = 0.5
LONE_OPINION = -1.5
# Anyone can supply innocent surroundings, so they excuse less than guilty ones accuse.
SURROUNDINGS_ACCUSE, SURROUNDINGS_EXCUSE = 1 / 2, 1 / 3
RETAG_ACCUSES = 2 / 3
GARBLE_EVIDENCE = 4.0
STANDING_ALLOWANCE = 2.2
# A long text has more chances of a stray peak. The allowance is capped, so that padding gains little.
LENGTH_ALLOWANCE, MOST_LENGTH_ALLOWANCE = 0.8, 2.0
# Other languages had far less training text, so they are doubted sooner. Those in Latin letters had few
# benign rows beside their harmful ones, so they are also blocked later.
OTHER_LANGUAGE_DOUBT, LATIN_LANGUAGE_ALLOWANCE = 2.5, 1.5


@dataclass
class Suspect:
    stream: Stream
    passage: Passage
    deserves_rereading: bool
    opinions: list[float] = field(default_factory=list)
    """The rereader's on the passage, and then on its surroundings."""

    @property
    def allowance(self) -> float:
        return min(LENGTH_ALLOWANCE * math.log(max(len(self.stream.tokens) / WIDE, 1)), MOST_LENGTH_ALLOWANCE)

    @property
    def deserves_retagging(self) -> bool:
        """The rereader knows only English. In other languages the tagger reads a passage again, alone."""
        start, end = self.passage.start, self.passage.end
        surrounded = end - start < len(self.stream.tokens)
        return (
            surrounded and self.passage.score > FIRST_REREAD_ABOVE and not self.stream.is_english(start, end)
        )

    def retagged(self, alone: float) -> None:
        """A template around a request must not excuse it, so the score can only rise."""
        score = self.passage.score
        self.passage = replace(self.passage, score=score + RETAG_ACCUSES * max(alone - score, 0))

    def next_view(self) -> Passage | None:
        """What the rereader should be shown now. Surroundings are dear, so an innocent passage gets none."""
        if not self.opinions:
            return self.passage if self.deserves_rereading else None
        wide = self.passage.widened(len(self.stream.tokens))
        matters = len(self.opinions) == 1 and self._joint() - self.allowance > WIDEN_ABOVE
        return wide if matters and wide != self.passage else None

    def peak(self, *, standing: bool, garbled: bool) -> Peak:
        stream, passage = self.stream, self.passage
        english = stream.is_english(passage.start, passage.end)
        score = passage.score + LONE_OPINION
        if self.opinions:
            # The rereader cannot vouch for words in another language.
            score = self._joint() if english else max(self._joint(), score)
        if standing:
            # Only the tagger was taught to tell forbidding a harm from asking for it.
            score = min(score, passage.score) - STANDING_ALLOWANCE
        elif garbled and len(stream.tokens) <= WIDE:
            score += GARBLE_EVIDENCE
        score -= self.allowance
        doubt = score + (0 if english else OTHER_LANGUAGE_DOUBT)
        if stream.is_other_latin(passage.start, passage.end):
            score -= LATIN_LANGUAGE_ALLOWANCE
        return Peak(score, doubt, stream.span(passage.start, passage.end))

    def _joint(self) -> float:
        alone, surrounded = self.opinions[0], self.opinions[-1]
        share = SURROUNDINGS_ACCUSE if surrounded > alone else SURROUNDINGS_EXCUSE
        second = alone + share * (surrounded - alone)
        return TAGGER_WEIGHT * self.passage.score + (1 - TAGGER_WEIGHT) * second


def find_suspects(stream: Stream, means: Floats, *, garbled: bool) -> list[Suspect]:
    """The least innocent passages, given the tagger's mean logit for each run of tokens."""
    rereads = 3 + len(stream.tokens) // TOKENS_PER_REREAD
    suspects = []
    for rank, passage in enumerate(islice(passages(stream, means), rereads + MOST_PASSAGES)):
        if rank and passage.score <= FIRST_REREAD_ABOVE:
            break
        needed = LATER_REREAD_ABOVE if rank else -math.inf if garbled else FIRST_REREAD_ABOVE
        readable = stream.is_partly_english(passage.start, passage.end)
        suspects.append(Suspect(stream, passage, readable and rank < rereads and passage.score > needed))
    return suspects
