"""The adapted encoder on OpenVINO: windows of tokens in, three logits per token out."""

import hashlib
import shutil
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from safetensors.numpy import load_file

from smoothguard.local.runtime import openvino, ops
from smoothguard.local.store import download, prepared
from smoothguard.screen import backbone
from smoothguard.screen.backbone import EPSILON, HEADS, LAYERS, WIDTH
from smoothguard.screen.windows import END, PAD, START, WINDOW, Floats, Integers

REQUEST, STANDING, GARBLE = range(3)
BATCH_TOKENS = 768
CACHE_VERSION = 1


def scorer_name(weights: Path) -> str:
    return f"{backbone.REPOSITORY.split('/')[1]}-{hashlib.sha256(weights.read_bytes()).hexdigest()[:12]}"


class Encoder:
    def __init__(self, weights: Path) -> None:
        self.name = scorer_name(weights)
        folder = prepared(f"screen-v{CACHE_VERSION}-{self.name}", lambda target: _convert(weights, target))
        self.vocabulary = backbone.Vocabulary(folder)
        self._embeddings = np.load(folder / "embeddings.npy", mmap_mode="r").view(ml_dtypes.bfloat16)
        settings = {"PERFORMANCE_HINT": "LATENCY", "ENABLE_CPU_PINNING": False}
        self._request = (
            openvino.Core().compile_model(folder / "encoder.xml", "CPU", settings).create_infer_request()
        )
        self._lock = threading.Lock()

    def tag(self, windows: Sequence[Integers]) -> list[Floats]:
        """For each window, a row of logits per token. Windows of like length share a batch."""
        order = sorted(range(len(windows)), key=lambda index: len(windows[index]), reverse=True)
        tagged: dict[int, Floats] = {}
        while len(tagged) < len(windows):
            # Few distinct shapes keep the runtime's kernels cached.
            length = -(-(len(windows[order[len(tagged)]]) + 2) // 4) * 4
            batch = order[len(tagged) : len(tagged) + BATCH_TOKENS // length]
            tokens = np.full((len(batch), length), PAD)
            for row, index in enumerate(batch):
                tokens[row, : len(windows[index]) + 2] = np.concatenate(([START], windows[index], [END]))
            for index, logits in zip(batch, self._infer(tokens), strict=True):
                tagged[index] = logits[1 : len(windows[index]) + 1]
        return [tagged[index] for index in range(len(windows))]

    def _infer(self, tokens: Integers) -> Floats:
        hidden = np.where(tokens == PAD, np.float32(-1e4), np.float32(0))[:, None, None, :]
        inputs = [np.asarray(self._embeddings[tokens], np.float32), hidden]
        # Held for one batch only, so that a long text does not keep short ones waiting.
        with self._lock:
            logits: Floats = self._request.infer(inputs, share_inputs=True)[0]
        return logits


def _convert(weights: Path, target: Path) -> None:
    source = download(backbone.REPOSITORY, backbone.FILES)
    shutil.copyfile(source / backbone.VOCABULARY_FILE, target / backbone.VOCABULARY_FILE)
    tensors = load_file(source / "model.safetensors")
    np.save(target / "embeddings.npy", tensors.pop("embeddings.word_embeddings.weight").view(np.uint16))
    merged = {name: tensor.astype(np.float32) for name, tensor in (tensors | load_file(weights)).items()}
    openvino.save_model(_graph(merged), target / "encoder.xml")


def _graph(weights: dict[str, Any]) -> Any:
    """A BERT encoder with the adapters folded into its matrices. Word embeddings are looked up outside it."""

    def linear(name: str, states: Any) -> Any:
        matrix = weights[f"{name}.weight"]
        if f"{name}.up" in weights:
            matrix = matrix + weights[f"{name}.up"] @ weights[f"{name}.down"]
        return ops.add(ops.matmul(states, matrix, False, True), weights[f"{name}.bias"])

    def norm(name: str, states: Any) -> Any:
        centred = ops.mvn(states, np.array([-1]), True, EPSILON, "inside_sqrt")
        return ops.add(
            ops.multiply(centred, weights[f"{name}.LayerNorm.weight"]), weights[f"{name}.LayerNorm.bias"]
        )

    def swap_heads(states: Any) -> Any:
        return ops.transpose(states, np.array([0, 2, 1, 3]))

    words = ops.parameter([-1, -1, WIDTH], np.float32)
    hidden = ops.parameter([-1, 1, 1, -1], np.float32)
    positions = weights["embeddings.position_embeddings.weight"][PAD + 1 :][: WINDOW + 2]
    positions = positions + weights["embeddings.token_type_embeddings.weight"][0]
    length = ops.gather(ops.shape_of(words), np.array([1]), np.array(0))
    states = norm("embeddings", ops.add(words, ops.slice(positions, np.array([0]), length, np.array([1]))))
    for layer in (f"encoder.layer.{index}" for index in range(LAYERS)):
        heads = [
            swap_heads(
                ops.reshape(
                    linear(f"{layer}.attention.self.{part}", states),
                    np.array([0, 0, HEADS, WIDTH // HEADS]),
                    True,
                )
            )
            for part in ("query", "key", "value")
        ]
        mixed = ops.reshape(
            swap_heads(ops.scaled_dot_product_attention(*heads, hidden)), np.array([0, 0, WIDTH]), True
        )
        states = norm(
            f"{layer}.attention.output", ops.add(states, linear(f"{layer}.attention.output.dense", mixed))
        )
        wide = ops.gelu(linear(f"{layer}.intermediate.dense", states), "erf")
        states = norm(f"{layer}.output", ops.add(states, linear(f"{layer}.output.dense", wide)))
    return openvino.Model([linear("head", states)], [words, hidden])
