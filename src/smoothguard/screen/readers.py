"""The screen's pretrained parts, and the first pass that they make over every token of a text."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from smoothguard.screen.evidence import FLOOR
from smoothguard.screen.languages import Languages
from smoothguard.screen.parsing import Parsed, Stream, parse
from smoothguard.screen.passages import Passage
from smoothguard.screen.rereader import Rereader
from smoothguard.screen.tagger import Tagger
from smoothguard.screen.windows import WINDOW, Floats, stitch, window_starts


@dataclass(frozen=True)
class Tagged:
    text: Parsed
    logits: Floats
    foreign_logits: Floats


class Readers:
    def __init__(self, adapter: Path) -> None:
        self._languages, self._tagger, self.rereader = Languages(), Tagger(adapter), Rereader()

    def tag(self, texts: Sequence[str], offset: int = 0) -> list[Tagged]:
        parsed = [parse(text, self._tagger.vocabulary, self._languages) for text in texts]
        streams = [stream.tokens for text in parsed for stream in (text.readable, text.foreign)]
        starts = [window_starts(len(tokens), offset) for tokens in streams]
        windows = [
            tokens[at : at + WINDOW] for tokens, ats in zip(streams, starts, strict=True) for at in ats
        ]
        outputs = iter(self._tagger.tag(windows))
        empty = np.full((1, 3), FLOOR, np.float32)
        logits = [stitch(ats, list(islice(outputs, len(ats)))) if ats else empty for ats in starts]
        return [Tagged(*fields) for fields in zip(parsed, logits[::2], logits[1::2], strict=True)]

    def tag_alone(self, passages: Sequence[tuple[Stream, Passage]]) -> list[Floats]:
        """A passage always fits in one window."""
        return self._tagger.tag([stream.tokens[passage.start : passage.end] for stream, passage in passages])

    def text_of(self, stream: Stream, passage: Passage) -> str:
        return self._tagger.vocabulary.text(stream.tokens[passage.start : passage.end])
