"""A converted language model's graph, with weights that need not stay in memory twice."""

import mmap
from pathlib import Path

import numpy as np

from smoothguard.local.runtime import openvino


class MappedGraph:
    """It must outlive whatever is compiled from `graph`."""

    def __init__(self, folder: Path) -> None:
        with (folder / "openvino_model.bin").open("rb") as file:
            self._weights = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
        weights = openvino.Tensor(np.frombuffer(self._weights, np.uint8), shared_memory=True)
        self.graph = openvino.Core().read_model((folder / "openvino_model.xml").read_bytes(), weights)

    def release_file(self) -> None:
        """The first pass repacks the weights, after which the file's pages can go."""
        if hasattr(mmap, "MADV_DONTNEED"):
            self._weights.madvise(mmap.MADV_DONTNEED)
