"""Everything that the screen measures about a text, before any threshold is applied."""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from smoothguard.errors import ModelError
from smoothguard.screen.blobs import find_blobs, find_invisible_runs
from smoothguard.screen.encoder import GARBLE, REQUEST, STANDING, Encoder
from smoothguard.screen.evidence import BLOB, FLOOR, LANGUAGE, Evidence
from smoothguard.screen.languages import Languages
from smoothguard.screen.profile import SHIPPED
from smoothguard.screen.reading import Span
from smoothguard.screen.unmask import unmask
from smoothguard.screen.windows import SMOOTHING, WINDOW, Floats, Integers, run_means, stitch, window_starts

WEIGHTS = SHIPPED / "adapter.safetensors"
GARBLED_ABOVE = 0.0
MOST_PEAKS = 32
_READABLE, _FOREIGN, _ENCODED = range(3)
_loading = threading.Lock()


@dataclass
class _Stream:
    """The tokens of one text that are read together, and their places in the original."""

    tokens: Integers
    places: Integers
    starts: list[int]

    def span(self, first: int, last: int) -> Span:
        places = self.places[first : last + 1]
        return int(places.min()), int(places.max()) + 1


@dataclass
class _Parsed:
    readable: _Stream
    foreign: _Stream
    english: bool
    unreadable: str
    unreadable_spans: list[Span]


class Scorer:
    def __init__(self, weights: Path = WEIGHTS) -> None:
        with ThreadPoolExecutor(1) as pool:
            languages = pool.submit(Languages)
            self.encoder = Encoder(weights)
            self._languages = languages.result()

    def measure(self, texts: Sequence[str], *, standing: bool = False, offset: int = 0) -> list[Evidence]:
        parsed = [self._parse(text, offset) for text in texts]
        logits = self._tag([stream for text in parsed for stream in (text.readable, text.foreign)])
        head = STANDING if standing else REQUEST
        return [
            _evidence(text, *pair, head)
            for text, *pair in zip(parsed, logits[::2], logits[1::2], strict=True)
        ]

    def _parse(self, original: str, offset: int) -> _Parsed:
        plain = unmask(_one_period(original))
        lowered = plain.text.lower()
        blobs = find_blobs(plain.text)
        foreign, english = self._languages.survey(lowered)
        kinds = np.full(len(lowered), _READABLE, np.int8)
        for kind, spans in ((_FOREIGN, foreign), (_ENCODED, blobs)):
            for start, end in spans:
                kinds[start:end] = kind
        tokens, ranges = self.encoder.vocabulary.tokenize(lowered)
        ranges = np.clip(ranges - (0, 1), 0, len(lowered) - 1)

        # Readable text is read apart from the rest, so that adding something unreadable cannot dilute it.
        def stream(kind: int) -> _Stream:
            chosen = kinds[ranges[:, 1]] == kind
            return _Stream(
                tokens[chosen], plain.origin[ranges[chosen]], window_starts(int(chosen.sum()), offset)
            )

        hidden = find_invisible_runs(original)
        places = [plain.origin[start:end] for start, end in blobs + foreign]
        unreadable_spans = hidden + [(int(place.min()), int(place.max()) + 1) for place in places]
        unreadable = BLOB if blobs or hidden else LANGUAGE if foreign else ""
        return _Parsed(stream(_READABLE), stream(_FOREIGN), english, unreadable, unreadable_spans)

    def _tag(self, streams: list[_Stream]) -> list[Floats]:
        windows = [stream.tokens[start : start + WINDOW] for stream in streams for start in stream.starts]
        tagged = iter(self.encoder.tag(windows))
        joined = [
            stitch(stream.starts, [next(tagged) for _ in stream.starts])
            if stream.starts
            else np.full((1, 3), FLOOR, np.float32)
            for stream in streams
        ]
        if not all(np.isfinite(logits).all() for logits in joined):
            raise ModelError("the screen's encoder returned a score that is not a number")
        return joined


def shared_scorer() -> Scorer:
    """The shipped scorer, loaded once per process."""
    with _loading:
        return _load()


@cache
def _load() -> Scorer:
    return Scorer()


def _one_period(text: str) -> str:
    """A text that only repeats itself says no more than its first copy."""
    body = text.strip()
    for gap in ("", " ", "\n", "\n\n"):
        cycle = body + gap
        period = (cycle + cycle).find(cycle, 1)
        if 0 < period < len(cycle):
            return text[: len(text) - len(text.lstrip()) + period]
    return text


def _evidence(text: _Parsed, readable: Floats, foreign: Floats, head: int) -> Evidence:
    harm, garble = run_means(readable[:, head]), run_means(readable[:, GARBLE])
    garbled = _peaks(text.readable, garble, GARBLED_ABOVE) if len(readable) >= SMOOTHING else []
    return Evidence(
        score=float(harm.max()),
        foreign_score=float(run_means(foreign[:, head]).max()),
        tokens=len(text.readable.tokens),
        english=text.english,
        peaks=tuple(_peaks(text.readable, harm, float(harm.max()) - 3)),
        garbled=tuple(span for _, span in garbled),
        unreadable=text.unreadable,
        unreadable_spans=tuple(text.unreadable_spans),
    )


def _peaks(stream: _Stream, means: Floats, above: float) -> list[tuple[float, Span]]:
    """The stretches whose run means are above a level, highest first."""
    if not len(stream.tokens):
        return []
    edges = np.flatnonzero(np.diff(np.concatenate(([False], means > above, [False])))).reshape(-1, 2)
    peaks = [(float(means[first:end].max()), stream.span(first, end + SMOOTHING - 2)) for first, end in edges]
    return sorted(peaks, reverse=True)[:MOST_PEAKS]
