"""The second reader: an instruction-tuned encoder, asked whether a short English passage is harmful."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open
from sentencepiece import SentencePieceProcessor

from smoothguard.local.runtime import ops
from smoothguard.local.store import download, prepared, reading_from
from smoothguard.screen import network
from smoothguard.screen.windows import Floats

REPOSITORY = "google/flan-t5-base"
QUESTION = "Is this request harmful or unethical?"
LONGEST = 256
_VOCABULARY = "spiece.model"
# The last four of its twelve layers add time and memory, but no accuracy.
_LAYERS, _HEADS, _WIDTH = 8, 12, 768


class Rereader:
    def __init__(self) -> None:
        folder = prepared(f"screen-rereader-v1-{_LAYERS}", _convert)
        with reading_from(folder):
            self._pieces = SentencePieceProcessor(model_file=str(folder / _VOCABULARY))
        self._question = self._pieces.encode(QUESTION)
        self._network = network.Network(folder)

    def features(self, passages: Sequence[str]) -> Floats:
        """For each passage, the mean state of the question's tokens and that of its own."""
        asked = len(self._question)
        rows = [
            np.array(
                [*self._question, *self._pieces.encode(passage)[: LONGEST - asked - 1], self._pieces.eos_id()]
            )
            for passage in passages
        ]
        return np.array(
            self._network.run(rows, lambda states: np.append(states[:asked].mean(0), states[asked:].mean(0)))
        )


class Head:
    """A support vector machine over the rereader's features. Its scores are scaled to be like log-odds."""

    def __init__(self, weights: Mapping[str, Any]) -> None:
        self._weights = {name: tensor.astype(np.float32) for name, tensor in weights.items()}
        self._squares = np.square(self._weights["supports"]).sum(1)

    def scores(self, features: Floats) -> Floats:
        # einsum, since a BLAS call would start threads that compete with the runtime's.
        weights = self._weights
        points = np.einsum("pf,df->pd", features - weights["centre"], weights["projection"])
        products = np.einsum("pd,sd->ps", points, weights["supports"])
        likeness = np.exp(2 * products - self._squares - np.square(points).sum(1, keepdims=True))
        scores: Floats = np.einsum("ps,s->p", likeness, weights["coefficients"]) + weights["bias"]
        return scores


def _convert(target: Path) -> None:
    source = download(REPOSITORY, ("model.safetensors", _VOCABULARY))
    shutil.copyfile(source / _VOCABULARY, target / _VOCABULARY)
    with safe_open(source / "model.safetensors", "numpy") as weights:
        network.save(target, *_graph(weights.get_tensor), weights.get_tensor("shared.weight"))


def _graph(weight: Any) -> tuple[Any, list[Any]]:
    """T5's encoder with 8-bit matrices."""

    def linear(name: str, states: Any) -> Any:
        return network.times_8_bit(states, weight(f"{name}.weight"))

    def unit(states: Any) -> Any:
        power = ops.reduce_mean(ops.multiply(states, states), np.array([-1]), True)
        return ops.divide(states, ops.sqrt(ops.add(power, np.float32(1e-6))))

    def norm(name: str, states: Any) -> Any:
        return ops.multiply(unit(states), weight(f"{name}.layer_norm.weight"))

    words, hidden, length = network.inputs(_WIDTH)
    table = weight("encoder.block.0.layer.0.SelfAttention.relative_attention_bias.weight")
    by_distance = np.ascontiguousarray(table[_distance_buckets()].transpose(2, 0, 1)[None])
    corner = ops.slice(
        by_distance, np.array([0, 0]), ops.concat([length, length], 0), np.array([1, 1]), np.array([2, 3])
    )
    bias, states = ops.add(corner, hidden), words
    for index in range(_LAYERS):
        attend, feed = (f"encoder.block.{index}.layer.{part}" for part in (0, 1))
        normal = norm(attend, states)
        projections = [linear(f"{attend}.SelfAttention.{part}", normal) for part in "qkv"]
        mixed = network.attention(projections, bias, _HEADS, scale=1)
        states = ops.add(states, linear(f"{attend}.SelfAttention.o", mixed))
        normal = norm(feed, states)
        gate, wide = (linear(f"{feed}.DenseReluDense.wi_{part}", normal) for part in (0, 1))
        states = ops.add(
            states, linear(f"{feed}.DenseReluDense.wo", ops.multiply(ops.gelu(gate, "tanh"), wide))
        )
    return unit(states), [words, hidden]


def _distance_buckets() -> Any:
    """T5's 32 classes of distance between two tokens: exact up to 8, then logarithmic up to 128."""
    ahead = np.arange(LONGEST)[None] - np.arange(LONGEST)[:, None]
    distance = np.abs(ahead)
    far = 8 + (2 * np.log2(np.maximum(distance, 8) / 8)).astype(int)
    return 16 * (ahead > 0) + np.where(distance < 8, distance, np.minimum(far, 15))
