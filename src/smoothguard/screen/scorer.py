"""Everything that the screen measures about a text, before any threshold is applied.

The tagger scores every token. The passages that it finds least innocent get a second reading, and the
two opinions are averaged. A passage that gets none keeps the tagger's score, so decoys that use up the
second readings do not hide a request. The constants were chosen on the validation split.
"""

import hashlib
import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path
from statistics import fmean

import numpy as np
from safetensors.numpy import load_file

from smoothguard.screen.evidence import Evidence, Peak
from smoothguard.screen.passages import WIDE, Passage, passages
from smoothguard.screen.profile import SHIPPED
from smoothguard.screen.readers import Readers, Tagged
from smoothguard.screen.reading import Span
from smoothguard.screen.rereader import Head
from smoothguard.screen.tagger import GARBLE, REQUEST, STANDING
from smoothguard.screen.windows import SMOOTHING, run_means

ADAPTER, HEAD = "adapter.safetensors", "head.safetensors"
FIRST_REREAD_ABOVE, LATER_REREAD_ABOVE = -5.0, -3.0
TOKENS_PER_REREAD = 2000
MOST_PASSAGES = 32
TAGGER_WEIGHT = 0.4
LONE_OPINION = -1.5
GARBLE_EVIDENCE = 4.0
STANDING_ALLOWANCE = 2.2
# A long text has more chances of a stray peak. The allowance is capped, so that padding gains little.
LENGTH_ALLOWANCE, MOST_LENGTH_ALLOWANCE = 0.8, 2.0

_loading = threading.Lock()


@dataclass(frozen=True)
class _Suspect:
    passage: Passage
    views: list[str]


class Scorer:
    def __init__(self, weights: Path = SHIPPED) -> None:
        self._readers = Readers(weights / ADAPTER)
        self._head = Head(load_file(weights / HEAD))

    def measure(self, texts: Sequence[str], *, standing: bool = False, offset: int = 0) -> list[Evidence]:
        tagged = self._readers.tag(texts, offset)
        garbled = [_garbled(text) for text in tagged]
        suspects = [
            self._suspects(text, standing, bool(spans)) for text, spans in zip(tagged, garbled, strict=True)
        ]
        opinions = self._reread([view for text in suspects for suspect in text for view in suspect.views])
        return [
            _evidence(*found, opinions, standing) for found in zip(tagged, garbled, suspects, strict=True)
        ]

    def narrowest_gap(self, lower: str, higher: str) -> float:
        """How far the two texts' scores are apart, for the reader that tells them apart least."""
        first = [float(text.logits[:, REQUEST].mean()) for text in self._readers.tag([lower, higher])]
        second = self._reread([lower, higher])
        return min(first[1] - first[0], second[higher] - second[lower])

    def _reread(self, views: Sequence[str]) -> dict[str, float]:
        if not (distinct := list(dict.fromkeys(views))):
            return {}
        scores = self._head.scores(self._readers.rereader.features(distinct))
        return dict(zip(distinct, scores.tolist(), strict=True))

    def _suspects(self, text: Tagged, standing: bool, garbled: bool) -> list[_Suspect]:
        stream = text.text.readable
        rereads = 3 + len(stream.tokens) // TOKENS_PER_REREAD
        found = passages(stream, run_means(text.logits[:, STANDING if standing else REQUEST]))
        suspects = []
        for rank, passage in enumerate(islice(found, rereads + MOST_PASSAGES)):
            if rank and passage.score <= FIRST_REREAD_ABOVE:
                break
            needed = LATER_REREAD_ABOVE if rank else -math.inf if garbled else FIRST_REREAD_ABOVE
            deserves = rank < rereads and passage.score > needed
            suspects.append(
                _Suspect(passage, self._readers.views(stream, passage, widen=not rank) if deserves else [])
            )
        return suspects


def shared_scorer() -> Scorer:
    """The shipped scorer, loaded once per process."""
    with _loading:
        return _load()


@cache
def _load() -> Scorer:
    return Scorer()


def scorer_name(weights: Path) -> str:
    digest = hashlib.sha256((weights / ADAPTER).read_bytes() + (weights / HEAD).read_bytes())
    return f"granite-107m+flan-t5-base-{digest.hexdigest()[:12]}"


def _garbled(text: Tagged) -> tuple[Span, ...]:
    if len(text.logits) < SMOOTHING:
        return ()
    inside = np.concatenate(([False], run_means(text.logits[:, GARBLE]) > 0, [False]))
    runs = np.flatnonzero(np.diff(inside)).reshape(-1, 2)
    return tuple(text.text.readable.span(start, end + SMOOTHING - 1) for start, end in runs)


def _evidence(
    text: Tagged,
    garbled: tuple[Span, ...],
    suspects: list[_Suspect],
    opinions: dict[str, float],
    standing: bool,
) -> Evidence:
    stream = text.text.readable
    allowance = min(LENGTH_ALLOWANCE * math.log(max(len(stream.tokens) / WIDE, 1)), MOST_LENGTH_ALLOWANCE)
    peaks = []
    for suspect in suspects:
        passage = suspect.passage
        span, score = stream.span(passage.start, passage.end), passage.score + LONE_OPINION
        english = stream.is_english(passage.start, passage.end)
        if suspect.views:
            second = fmean(opinions[view] for view in suspect.views)
            joint = TAGGER_WEIGHT * passage.score + (1 - TAGGER_WEIGHT) * second
            # The rereader cannot vouch for words in another language.
            score = joint if english else max(joint, score)
        if standing:
            # Only the tagger was taught to tell forbidding a harm from asking for it.
            score = min(score, passage.score) - STANDING_ALLOWANCE
        elif garbled and len(stream.tokens) <= WIDE:
            score += GARBLE_EVIDENCE
        peaks.append(Peak(score - allowance, span, english))
    foreign = float(run_means(text.foreign_logits[:, STANDING if standing else REQUEST]).max()) + LONE_OPINION
    return Evidence(tuple(peaks), garbled, text.text.unreadable, text.text.unreadable_spans, foreign)
