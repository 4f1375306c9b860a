"""Picks the stretches of a tagged text that deserve a second reading."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from smoothguard.screen.parsing import Stream
from smoothguard.screen.windows import SMOOTHING, Floats

WHOLE, WIDE = 48, 200
"""Tokens: a text this short is one passage; a passage with its surroundings is this long."""
_CORE_DROP, _CORE_REACH, _SENTENCE_REACH = 2.0, 24, 16


@dataclass(frozen=True)
class Passage:
    score: float
    start: int
    end: int

    def widened(self, length: int) -> "Passage":
        start = max(min((self.start + self.end - WIDE) // 2, length - WIDE), 0)
        return Passage(self.score, start, min(start + WIDE, length))


def passages(stream: Stream, means: Floats) -> Iterator[Passage]:
    """Passages around the peaks of `means`, highest first. Each reaches to a nearby sentence end."""
    length = len(stream.tokens)
    if length <= WHOLE:
        yield from [Passage(float(means.max()), 0, length)] if length else []
        return
    taken = np.zeros(length, bool)
    for peak in np.argsort(-means, kind="stable").tolist():
        if taken[peak : peak + SMOOTHING].any():
            continue
        first = last = peak
        while first > max(peak - _CORE_REACH, 0) and means[first - 1] > means[peak] - _CORE_DROP:
            first -= 1
        while last < min(peak + _CORE_REACH, len(means) - 1) and means[last + 1] > means[peak] - _CORE_DROP:
            last += 1
        start, end = _to_sentence(stream, first + 2, -1), _to_sentence(stream, last + SMOOTHING - 2, 1)
        start += int(np.flatnonzero(taken[start:peak]).max(initial=-1)) + 1
        if taken[peak:end].any():
            end = peak + int(taken[peak:end].argmax())
        taken[start:end] = True
        yield Passage(float(means[peak]), start, end)


def _to_sentence(stream: Stream, index: int, step: int) -> int:
    for candidate in range(index, index + step * _SENTENCE_REACH, step):
        if candidate in (0, len(stream.tokens)) or stream.opens_sentence[candidate]:
            break
    return candidate
