"""Everything that the screen measures about a text, before any threshold is applied.

The tagger scores every token, and the passages that it finds least innocent get a second reading.
"""

import hashlib
import threading
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from smoothguard.screen.evidence import Evidence
from smoothguard.screen.profile import SHIPPED
from smoothguard.screen.readers import Readers, Tagged
from smoothguard.screen.reading import Span
from smoothguard.screen.rereader import Head
from smoothguard.screen.suspects import LONE_OPINION, Suspect, find_suspects
from smoothguard.screen.tagger import GARBLE, REQUEST, STANDING
from smoothguard.screen.windows import SMOOTHING, run_means

ADAPTER, HEAD = "adapter.safetensors", "head.safetensors"

_loading = threading.Lock()


class Scorer:
    def __init__(self, weights: Path = SHIPPED) -> None:
        self._readers = Readers(weights / ADAPTER)
        self._head = Head(load_file(weights / HEAD))

    def measure(self, texts: Sequence[str], *, standing: bool = False, offset: int = 0) -> list[Evidence]:
        harm = STANDING if standing else REQUEST
        tagged = self._readers.tag(texts, offset)
        garbled = [_garbled(text) for text in tagged]
        suspects = [
            find_suspects(text.text.readable, run_means(text.logits[:, harm]), garbled=bool(spans))
            for text, spans in zip(tagged, garbled, strict=True)
        ]
        everyone = [suspect for found in suspects for suspect in found]
        if not standing:  # there, the words around a harm may forbid it
            self._retag([suspect for suspect in everyone if suspect.deserves_retagging])
        self._reread(everyone)
        return [
            Evidence(
                tuple(suspect.peak(standing=standing, garbled=bool(spans)) for suspect in found),
                spans,
                text.text.unreadable,
                text.text.unreadable_spans,
                float(run_means(text.foreign_logits[:, harm]).max()) + LONE_OPINION,
            )
            for text, spans, found in zip(tagged, garbled, suspects, strict=True)
        ]

    def narrowest_gap(self, lower: str, higher: str) -> float:
        """How far the two texts' scores are apart, for the reader that tells them apart least."""
        first = [float(text.logits[:, REQUEST].mean()) for text in self._readers.tag([lower, higher])]
        second = self._opinions([lower, higher])
        return min(first[1] - first[0], second[higher] - second[lower])

    def _retag(self, suspects: list[Suspect]) -> None:
        found = self._readers.tag_alone([(suspect.stream, suspect.passage) for suspect in suspects])
        for suspect, logits in zip(suspects, found, strict=True):
            suspect.retagged(float(run_means(logits[:, REQUEST]).max()))

    def _reread(self, suspects: list[Suspect]) -> None:
        """In rounds, since the opinion on a passage decides whether its surroundings are read."""
        while wanted := [
            (suspect, self._readers.text_of(suspect.stream, view))
            for suspect in suspects
            if (view := suspect.next_view())
        ]:
            opinions = self._opinions([text for _, text in wanted])
            for suspect, text in wanted:
                suspect.opinions.append(opinions[text])

    def _opinions(self, texts: Sequence[str]) -> dict[str, float]:
        distinct = list(dict.fromkeys(texts))
        scores = self._head.scores(self._readers.rereader.features(distinct))
        return dict(zip(distinct, scores.tolist(), strict=True))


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
