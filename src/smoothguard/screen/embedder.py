"""Sentence embeddings from the tagger's encoder without its adapter."""

import numpy as np

from smoothguard.local.store import prepared
from smoothguard.screen.network import Network
from smoothguard.screen.tagger import Vocabulary, convert, framed
from smoothguard.screen.windows import WINDOW, Floats, window_starts


class Embedder:
    def __init__(self) -> None:
        folder = prepared("embedder-v1", lambda target: convert(target, {}))
        self._vocabulary, self._network = Vocabulary(folder), Network(folder)

    def embed(self, text: str) -> Floats:
        """A unit vector for a text of any length: the mean of its windows' first states."""
        tokens, _ = self._vocabulary.tokenize(text.encode(errors="replace").decode())
        windows = [framed(tokens[start : start + WINDOW]) for start in window_starts(len(tokens), 0) or [0]]
        mean = np.mean(self._network.run(windows, lambda states: states[0].copy()), axis=0)
        unit: Floats = mean / np.linalg.norm(mean)
        return unit
