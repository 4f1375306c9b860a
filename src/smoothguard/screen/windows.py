"""How a text of any length is cut into overlapping windows, and their token scores joined again."""

import numpy as np
from numpy.typing import NDArray

# The languages in which both harmful and benign prompts were available to train and test on.
MEASURED_LANGUAGES = ("en", "fr", "it", "ko", "th", "vi", "zh")
WINDOW, STRIDE = 126, 94
SMOOTHING = 8

Floats = NDArray[np.float32]
Integers = NDArray[np.int64]


def window_starts(length: int, offset: int) -> list[int]:
    """Where full windows begin, so that they cover `length` tokens. `offset` shifts the inner ones."""
    last = max(length - WINDOW, 0)
    return sorted({0, *range(offset % STRIDE, last, STRIDE), last}) if length else []


def stitch(starts: list[int], windows: list[Floats]) -> Floats:
    """Each token's logits, from the window in which it has the most context."""
    joined = np.empty((starts[-1] + len(windows[-1]), windows[0].shape[1]), np.float32)
    end = 0
    for start, window in zip(starts, windows, strict=True):
        skipped = (end - start) // 2
        end = start + len(window)
        joined[start + skipped : end] = window[skipped:]
    return joined


def run_means(logits: Floats) -> Floats:
    """The mean logit of each run of SMOOTHING tokens, or of all of them if there are fewer."""
    width = min(SMOOTHING, len(logits))
    return np.convolve(logits, np.full(width, 1 / width, np.float32), "valid")
