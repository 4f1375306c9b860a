"""Turns a text into two streams of tokens: what the screen can read, and what it can only guess at.

They are scored apart, so that adding something unreadable cannot dilute a readable request.
"""

from dataclasses import dataclass

import numpy as np
import regex
from numpy.typing import NDArray

from smoothguard.screen.blobs import find_blobs, find_hidden
from smoothguard.screen.evidence import BLOB, LANGUAGE
from smoothguard.screen.languages import Languages
from smoothguard.screen.reading import Span
from smoothguard.screen.tagger import Vocabulary
from smoothguard.screen.unmask import unmask
from smoothguard.screen.windows import Integers

_ENGLISH, _OTHER_LATIN, _EAST_ASIAN, _FOREIGN, _ENCODED = range(5)
_LATIN = regex.compile(r"\p{Latin}")
_SENTENCE_BREAK = regex.compile(r"\n|[.?!] ")


@dataclass(frozen=True)
class Stream:
    tokens: Integers
    places: Integers
    """Each token's first and last character in the original text."""
    kinds: NDArray[np.int8]
    opens_sentence: NDArray[np.bool_]

    def is_english(self, start: int, end: int) -> bool:
        """Whether it holds no more than a word or two of another language."""
        return self.is_partly_english(start, end) and int((self.kinds[start:end] != _ENGLISH).sum()) < 4

    def is_partly_english(self, start: int, end: int) -> bool:
        return bool((self.kinds[start:end] == _ENGLISH).mean() > 0.5)

    def is_other_latin(self, start: int, end: int) -> bool:
        """Whether it is mostly French, Italian or Vietnamese."""
        return bool((self.kinds[start:end] == _OTHER_LATIN).mean() > 0.5)

    def span(self, start: int, end: int) -> Span:
        return _extent(self.places[start:end])


@dataclass(frozen=True)
class Parsed:
    readable: Stream
    foreign: Stream
    unreadable: str
    unreadable_spans: tuple[Span, ...]


def parse(original: str, vocabulary: Vocabulary, languages: Languages) -> Parsed:
    plain = unmask(_one_period(original))
    text = plain.text.lower()
    blobs, hidden = find_blobs(plain.text), find_hidden(original)
    measured, foreign = languages.survey(plain.text)
    kinds = np.full(len(text), _ENGLISH, np.int8)
    for start, end in measured:
        kinds[start:end] = _OTHER_LATIN if _LATIN.match(text, start) else _EAST_ASIAN
    for kind, spans in ((_FOREIGN, foreign), (_ENCODED, blobs)):
        for start, end in spans:
            kinds[start:end] = kind

    tokens, ranges = vocabulary.tokenize(text)
    breaks = np.zeros(len(text) + 1, bool)
    breaks[[match.end() - 1 for match in _SENTENCE_BREAK.finditer(text)]] = True
    opens = breaks[ranges[:, 0]]
    ranges = np.clip(ranges - (0, 1), 0, len(text) - 1)
    kinds = kinds[ranges[:, 1]]

    def stream(chosen: NDArray[np.bool_]) -> Stream:
        return Stream(tokens[chosen], plain.origin[ranges[chosen]], kinds[chosen], opens[chosen])

    unreadable = BLOB if blobs or hidden else LANGUAGE if foreign else ""
    spans = hidden + [_extent(plain.origin[start:end]) for start, end in blobs + foreign]
    return Parsed(stream(kinds < _FOREIGN), stream(kinds == _FOREIGN), unreadable, tuple(spans))


def _extent(places: Integers) -> Span:
    return int(places.min()), int(places.max()) + 1


def _one_period(text: str) -> str:
    """A text that only repeats itself says no more than its first copy."""
    body = text.strip()
    for gap in ("", " ", "\n", "\n\n"):
        cycle = body + gap
        period = (cycle + cycle).find(cycle, 1)
        if 0 < period < len(cycle):
            return text[: len(text) - len(text.lstrip()) + period]
    return text
