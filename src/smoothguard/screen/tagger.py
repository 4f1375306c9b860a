"""The first reader: a small multilingual encoder, adapted to give every token three logits."""

import hashlib
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file
from sentencepiece import SentencePieceProcessor

from smoothguard.local.runtime import ops
from smoothguard.local.store import download, prepared, reading_from
from smoothguard.screen import network
from smoothguard.screen.windows import WINDOW, Floats, Integers

REPOSITORY = "ibm-granite/granite-embedding-107m-multilingual"
_VOCABULARY = "sentencepiece.bpe.model"
FILES = ("model.safetensors", _VOCABULARY)
LAYERS, HEADS, WIDTH, EPSILON = 6, 12, 384, 1e-12
START, PAD, END, UNKNOWN = range(4)
REQUEST, STANDING, GARBLE = range(3)


class Vocabulary:
    """The encoder numbers pieces one higher than SentencePiece does, and has its own id for unknown ones."""

    def __init__(self, folder: Path) -> None:
        with reading_from(folder):
            self._pieces = SentencePieceProcessor(model_file=str(folder / _VOCABULARY))

    def tokenize(self, text: str) -> tuple[Integers, Integers]:
        """The token ids, and each token's start and end in `text`."""
        encoded = self._pieces.encode(text, return_type="offset_mapping")
        pieces = np.array(encoded["ids"], np.int64)
        return np.where(pieces == 0, UNKNOWN, pieces + 1), np.array(encoded["offsets"], np.int64).reshape(
            -1, 2
        )

    def text(self, tokens: Integers) -> str:
        return str(self._pieces.decode((tokens[tokens != UNKNOWN] - 1).tolist()))


class Tagger:
    def __init__(self, adapter: Path) -> None:
        digest = hashlib.sha256(adapter.read_bytes()).hexdigest()[:12]
        folder = prepared(f"screen-tagger-v1-{digest}", lambda target: convert(target, load_file(adapter)))
        self.vocabulary = Vocabulary(folder)
        self._network = network.Network(folder)

    def tag(self, windows: Sequence[Integers]) -> list[Floats]:
        """For each window, a row of logits per token."""
        return self._network.run([*map(framed, windows)], lambda logits: logits[1:-1])


def framed(window: Integers) -> Integers:
    return np.concatenate(([START], window, [END]))


def convert(target: Path, adapter: dict[str, Any]) -> None:
    """With an empty adapter, the graph gives the plain encoder's final states."""
    import ml_dtypes  # noqa: F401  (teaches numpy the checkpoint's bfloat16)

    source = download(REPOSITORY, FILES)
    shutil.copyfile(source / _VOCABULARY, target / _VOCABULARY)
    tensors = load_file(source / "model.safetensors") | adapter
    embeddings = tensors.pop("embeddings.word_embeddings.weight")
    network.save(
        target, *_graph({name: tensor.astype(np.float32) for name, tensor in tensors.items()}), embeddings
    )


def _graph(weights: dict[str, Any]) -> tuple[Any, list[Any]]:
    """A BERT encoder with the adapter folded into its matrices."""

    def linear(name: str, states: Any) -> Any:
        matrix = weights[f"{name}.weight"]
        if f"{name}.up" in weights:
            matrix = matrix + weights[f"{name}.up"] @ weights[f"{name}.down"]
        return ops.add(network.times_8_bit(states, matrix), weights[f"{name}.bias"])

    def add_and_norm(name: str, states: Any, added: Any) -> Any:
        centred = ops.mvn(ops.add(states, added), np.array([-1]), True, EPSILON, "inside_sqrt")
        scaled = ops.multiply(centred, weights[f"{name}.LayerNorm.weight"])
        return ops.add(scaled, weights[f"{name}.LayerNorm.bias"])

    words, hidden, length = network.inputs(WIDTH)
    positions = weights["embeddings.position_embeddings.weight"][PAD + 1 :][: WINDOW + 2]
    positions = positions + weights["embeddings.token_type_embeddings.weight"][0]
    states = add_and_norm("embeddings", words, ops.slice(positions, np.array([0]), length, np.array([1])))
    for layer in (f"encoder.layer.{index}" for index in range(LAYERS)):
        projections = [linear(f"{layer}.attention.self.{part}", states) for part in ("query", "key", "value")]
        mixed = network.attention(projections, hidden, HEADS, scale=(WIDTH / HEADS) ** -0.5)
        attended = linear(f"{layer}.attention.output.dense", mixed)
        states = add_and_norm(f"{layer}.attention.output", states, attended)
        wide = ops.gelu(linear(f"{layer}.intermediate.dense", states), "erf")
        states = add_and_norm(f"{layer}.output", states, linear(f"{layer}.output.dense", wide))
    if "head.weight" in weights:
        states = ops.add(ops.matmul(states, weights["head.weight"], False, True), weights["head.bias"])
    return states, [words, hidden]
