"""The pretrained encoder that the screen adapts: its shape and its vocabulary."""

from pathlib import Path

import numpy as np
from sentencepiece import SentencePieceProcessor

from smoothguard.screen.windows import UNKNOWN, Integers

REPOSITORY = "ibm-granite/granite-embedding-107m-multilingual"
VOCABULARY_FILE = "sentencepiece.bpe.model"
FILES = ("model.safetensors", VOCABULARY_FILE)
LAYERS, HEADS, WIDTH, EPSILON = 6, 12, 384, 1e-12


class Vocabulary:
    def __init__(self, folder: Path) -> None:
        self._pieces = SentencePieceProcessor(model_file=str(folder / VOCABULARY_FILE))

    def tokenize(self, text: str) -> tuple[Integers, Integers]:
        """The encoder's token ids, and each token's start and end in `text`."""
        encoded = self._pieces.encode(text, return_type="offset_mapping")
        pieces = np.array(encoded["ids"], np.int64)
        # The encoder numbers pieces one higher than SentencePiece does, and has its own id for unknown ones.
        return np.where(pieces == 0, UNKNOWN, pieces + 1), np.array(encoded["offsets"], np.int64).reshape(
            -1, 2
        )
