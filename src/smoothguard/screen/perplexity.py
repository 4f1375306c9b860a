"""How surprising a text is to a small language model, and the threshold that routes by it."""

import functools
import math
import re
import statistics
import threading
from collections.abc import Sequence
from typing import Literal

from smoothguard.errors import InputError, ModelError

DEFAULT_SCORER = "HuggingFaceTB/SmolLM2-135M-Instruct"
_PASS_TOKENS = 256
_CARRIED_TOKENS = 32
"""Each pass starts with the end of the one before, so that no token is scored without context."""
# The tokenizer cuts long input, so it gets pieces that end at a space where there is one.
_PIECE = re.compile(r".{1,400}(?=\s|\Z)|.{1,400}", re.DOTALL)
_loading = threading.Lock()


class PerplexityScorer:
    """Reads text of any length in constant memory. Get one from `scorer`."""

    def __init__(self, name: str) -> None:
        import numpy as np

        from smoothguard.local.graph import MappedGraph
        from smoothguard.local.language_model import converted
        from smoothguard.local.runtime import genai, openvino, ops

        folder = converted(name, bits=8)
        self._file = MappedGraph(folder)
        graph = self._file.graph
        logits = graph.get_results()[0].input_value(0)
        following = ops.parameter([1, -1, 1], np.int64, name="following")
        following.output(0).set_names({"following"})
        chosen = ops.gather_elements(ops.log_softmax(logits, -1), following, 2)
        graph = openvino.Model(chosen.outputs(), graph.get_sinks(), [*graph.get_parameters(), following])
        self._request = openvino.Core().compile_model(graph, "CPU").create_infer_request()
        self._tokenizer = genai().Tokenizer(folder)
        self._lock = threading.Lock()
        if not self.perplexity("The cat sat on the mat.") * 2 < self.perplexity(
            "mat}( The;on\\ zq sat]] the"
        ):
            raise ModelError(f"the perplexity scorer {name!r} cannot tell a sentence from noise")
        self._file.release_file()

    def surprisals(self, text: str) -> list[float]:
        """The negative log-probability of each token after the first."""
        with self._lock:
            tokens = [
                token
                for piece in _PIECE.findall(text)
                for token in self._tokenizer.encode(piece, add_special_tokens=False)
                .input_ids.data[0]
                .tolist()
            ]
        surprisals: list[float] = []
        while (scored := len(surprisals)) < len(tokens) - 1:
            start = max(0, scored - _CARRIED_TOKENS)
            surprisals += self._pass(tokens[start : start + _PASS_TOKENS + 1])[scored - start :]
        return surprisals

    def perplexity(self, text: str) -> float:
        return perplexity_of(self.surprisals(text))

    def _pass(self, tokens: list[int]) -> list[float]:
        import numpy as np

        ids = np.array([tokens[:-1]], np.int64)
        inputs = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "position_ids": np.arange(ids.size)[None],
            "beam_idx": np.zeros(1, np.int32),
            "following": np.array(tokens[1:], np.int64).reshape(1, -1, 1),
        }
        with self._lock:
            self._request.reset_state()
            return [-value for value in self._request.infer(inputs)[0].ravel().tolist()]


_scorers = functools.cache(PerplexityScorer)


def scorer(name: str = DEFAULT_SCORER) -> PerplexityScorer:
    """Loads the scorer once for the process."""
    with _loading:
        return _scorers(name)


def perplexity_of(surprisals: Sequence[float]) -> float:
    """1 for a text too short to score."""
    return math.exp(statistics.fmean(surprisals)) if surprisals else 1.0


def worst_window(surprisals: Sequence[float], width: int) -> float:
    """The highest perplexity of `width` tokens in a row, or 1 if there are fewer."""
    starts = range(len(surprisals) - width + 1)
    return max((perplexity_of(surprisals[start : start + width]) for start in starts), default=1.0)


def fit_threshold(
    garbled: Sequence[float], fluent: Sequence[float], objective: Literal["balance", "total"] = "balance"
) -> float:
    """The perplexity that parts garbled from fluent attacks, with a log-normal fitted to each group.

    "balance" makes the two routing errors equal, and "total" minimises their sum.
    """
    from scipy.optimize import brentq, minimize_scalar
    from scipy.stats import norm

    if min(len(set(garbled)), len(set(fluent))) < 2:
        raise InputError("fitting a threshold takes at least two different garbled and two fluent attacks")
    high, low = (norm(*norm.fit([math.log(value) for value in group])) for group in (garbled, fluent))
    bounds = low.mean(), high.mean()
    if bounds[0] >= bounds[1]:
        raise InputError("the garbled attacks have no higher perplexity than the fluent ones")
    if objective == "balance":
        return math.exp(brentq(lambda t: high.logcdf(t) - low.logsf(t), *bounds))
    return math.exp(minimize_scalar(lambda t: high.cdf(t) + low.sf(t), bounds=bounds).x)
