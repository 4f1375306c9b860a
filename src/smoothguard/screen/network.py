"""Runs a converted text encoder on OpenVINO. Its word embeddings stay on disk, outside the graph."""

import functools
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from smoothguard.errors import ModelError
from smoothguard.local.runtime import openvino, ops
from smoothguard.local.store import reading_from
from smoothguard.screen.windows import Floats, Integers

_BATCH_TOKENS = 256
_GROUP = 128
_COMMON_WORDS = 4096
# 8-bit products with 32-bit sums, which gives nearly the same scores on every processor.
_SETTINGS = {
    "INFERENCE_PRECISION_HINT": "f32",
    "DYNAMIC_QUANTIZATION_GROUP_SIZE": _GROUP,
    "ENABLE_CPU_PINNING": False,
    "CPU_RUNTIME_CACHE_CAPACITY": 100,  # or kernels for every shape seen pile up
}
_GRAPH, _EMBEDDINGS = "graph.xml", "embeddings.bf16"


class Network:
    def __init__(self, folder: Path) -> None:
        self._folder, self._table = folder, folder / _EMBEDDINGS
        self._vector = functools.lru_cache(_COMMON_WORDS)(self._read_vector)
        with reading_from(folder):
            compiled = openvino.Core().compile_model(folder / _GRAPH, "CPU", _SETTINGS)
        self._width = compiled.input(0).partial_shape[2].get_length()
        self._request = compiled.create_infer_request()
        self._lock = threading.Lock()

    def run(self, rows: Sequence[Integers], keep: Callable[[Floats], Floats]) -> list[Floats]:
        """What `keep` makes of the outputs for each row of tokens. Rows of like length share a batch."""
        order = sorted(range(len(rows)), key=lambda index: len(rows[index]), reverse=True)
        outputs: dict[int, Floats] = {}
        while (done := len(outputs)) < len(rows):
            # Few distinct shapes keep the runtime's kernels cached.
            length = -(-len(rows[order[done]]) // 4) * 4
            batch = [
                index
                for index in order[done : done + _BATCH_TOKENS // length]
                if len(rows[index]) > length * 0.8 - 4
            ]
            for index, output in zip(
                batch, self._infer([rows[index] for index in batch], length), strict=True
            ):
                outputs[index] = keep(output[: len(rows[index])])
        return [outputs[index] for index in range(len(rows))]

    def _infer(self, rows: list[Integers], length: int) -> Floats:
        used = np.arange(length) < np.array([[len(row)] for row in rows])
        words = np.zeros((len(rows), length, self._width), np.float32)
        words[used] = self._look_up(np.concatenate(rows))
        hidden = np.where(used, np.float32(0), np.float32(-1e4))[:, None, None, :]
        # Held for one batch only, so that a long text does not keep short ones waiting.
        with self._lock:
            output: Floats = self._request.infer([words, hidden], share_inputs=True)[0]
        if not np.isfinite(output).all():
            raise ModelError("the screen's model returned a score that is not a number")
        return output

    def _look_up(self, tokens: Integers) -> Any:
        """Plain reads, since a mapped table would soon count whole towards the process's memory."""
        distinct, positions = np.unique(tokens, return_inverse=True)
        with reading_from(self._folder):
            vectors = b"".join(map(self._vector, distinct.tolist()))
            found = np.frombuffer(vectors, np.uint16).reshape(len(distinct), self._width)
        # A bfloat16 is the upper half of a float32. The library for it takes half a second to import.
        return (found.astype(np.uint32) << 16).view(np.float32)[positions]

    def _read_vector(self, token: int) -> bytes:
        size = self._width * 2
        with self._table.open("rb", buffering=0) as table:
            table.seek(token * size)
            return table.read(size)


def inputs(width: int) -> tuple[Any, Any, Any]:
    """A graph's word embeddings, its additive attention mask, and their length."""
    words = ops.parameter([-1, -1, width], np.float32)
    length = ops.gather(ops.shape_of(words), np.array([1]), np.array(0))
    return words, ops.parameter([-1, 1, 1, -1], np.float32), length


def times_8_bit(states: Any, matrix: Any) -> Any:
    """`states` times the transposed matrix, stored in 8 bits with a step for each group of columns."""
    groups = matrix.reshape(len(matrix), -1, _GROUP)
    step = np.maximum(np.abs(groups).max(2, keepdims=True), 1e-8) / 127
    stored, zero = (
        ops.convert(ops.constant(values.astype(np.uint8)), np.float32)
        for values in (np.rint(groups / step) + 128, np.full(step.shape, 128))
    )
    restored = ops.reshape(ops.multiply(ops.subtract(stored, zero), step), np.array(matrix.shape), False)
    return ops.matmul(states, restored, False, True)


def attention(projections: Sequence[Any], bias: Any, heads: int, scale: float) -> Any:
    """Multi-head attention over the queries, keys and values in `projections`."""
    width, swap = projections[0].get_output_partial_shape(0)[2].get_length(), np.array([0, 2, 1, 3])
    split = [
        ops.transpose(ops.reshape(part, np.array([0, 0, heads, width // heads]), True), swap)
        for part in projections
    ]
    mixed = ops.scaled_dot_product_attention(*split, bias, ops.constant(np.float32(scale)))
    return ops.reshape(ops.transpose(mixed, swap), np.array([0, 0, width]), True)


def save(folder: Path, output: Any, parameters: Sequence[Any], embeddings: Any) -> None:
    import ml_dtypes

    embeddings.astype(ml_dtypes.bfloat16, copy=False).tofile(folder / _EMBEDDINGS)
    openvino.save_model(openvino.Model([output], list(parameters)), folder / _GRAPH, compress_to_fp16=False)
