"""The screen's pretrained parts, and the first pass that they make over every token of a text."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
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
        with ThreadPoolExecutor(1) as pool:
            languages = pool.submit(Languages)
            self._tagger, self.rereader = Tagger(adapter), Rereader()
            self._languages = languages.result()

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

    def views(self, stream: Stream, passage: Passage, *, widen: bool) -> list[str]:
        """What the rereader is shown: the passage, and if asked its surroundings. It reads only English."""
        if not stream.is_partly_english(passage.start, passage.end):
            return []
        shown = [passage, passage.widened(len(stream.tokens))] if widen else [passage]
        return [self._tagger.vocabulary.text(stream.tokens[view.start : view.end]) for view in shown]
