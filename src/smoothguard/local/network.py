"""A converted language model, compiled to read many sequences in one pass over a paged attention cache."""

from itertools import accumulate
from pathlib import Path

import numpy as np

from smoothguard.local.graph import MappedGraph
from smoothguard.local.pages import Sequence, pages_for
from smoothguard.local.runtime import openvino, ops, use_paged_attention


class Network:
    def __init__(self, folder: Path, pages: int) -> None:
        self._file = MappedGraph(folder)
        graph = self._file.graph
        use_paged_attention(graph)
        # Only each sequence's last position needs logits, and they are the dearest product.
        head = graph.get_results()[0].input_value(0).get_node()
        last = ops.parameter([-1], np.int32, name="last")
        last.output(0).set_names({"last"})
        head.input(0).replace_source_output(ops.gather(head.input_value(0), last, 0).output(0))
        graph.add_parameters([last])
        graph.validate_nodes_and_infer_types()
        compiled = openvino.Core().compile_model(graph, "CPU", {"ENABLE_CPU_PINNING": False})
        self._request = compiled.create_infer_request()
        self._cache = []
        for port in compiled.inputs:
            if port.any_name.startswith(("key_cache", "value_cache")):
                page_shape = [size.get_length() for size in list(port.partial_shape)[1:]]
                tensor = openvino.Tensor(port.element_type, [pages, *page_shape])
                self._request.set_tensor(port, tensor)
                self._cache.append(tensor.data)
        self.read([(Sequence([0], pages=[0]), 1)])
        self._file.release_file()

    def copy_page(self, source: int, target: int) -> None:
        for layer in self._cache:
            layer[target] = layer[source]

    def read(self, batch: list[tuple[Sequence, int]]) -> list[int]:
        """Reads each sequence up to the given length, and returns the likeliest token to follow each."""
        tables = [sequence.pages[: pages_for(end)] for sequence, end in batch]
        starts = np.array([0, *accumulate(end - sequence.read for sequence, end in batch)], np.int32)
        inputs = {
            "input_ids": np.array([t for s, end in batch for t in s.tokens[s.read : end]], np.int64),
            "position_ids": np.array([p for s, end in batch for p in range(s.read, end)], np.int64),
            "past_lens": np.array([sequence.read for sequence, _ in batch], np.int32),
            "subsequence_begins": starts,
            "last": starts[1:] - 1,
            "block_indices": np.array([page for table in tables for page in table], np.int32),
            "block_indices_begins": np.array([0, *accumulate(map(len, tables))], np.int32),
            "max_context_len": np.array(max(end for _, end in batch), np.int32),
        }
        logits = self._request.infer(inputs, share_outputs=True)[0]
        for sequence, end in batch:
            sequence.read = end
        return list(logits.argmax(-1).ravel().tolist())
