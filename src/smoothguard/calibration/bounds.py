"""Thresholds from order statistics. No I/O, and no assumption about how scores are distributed."""

import math
from collections.abc import Sequence

from smoothguard.errors import InputError


def rows_needed(share: float, confidence: float) -> int:
    """The fewest rows for which `threshold_within` has an answer."""
    return math.ceil(math.log1p(-confidence) / math.log1p(-share))


def threshold_within(scores: Sequence[float], share: float, confidence: float) -> float:
    """The lowest of `scores` that, with `confidence`, at most `share` of future scores exceed.

    If more than `share` of the population lay above the (k+1)-th highest of n independent scores, then at
    most k of them fell in its top `share`, which has probability BinomialCDF(k; n, share). Ties only help.
    """
    from scipy.stats import binom

    allowed = int((binom.cdf(range(len(scores)), len(scores), share) <= 1 - confidence).sum()) - 1
    if allowed < 0:
        raise InputError(f"a share of {share:g} needs {rows_needed(share, confidence)} rows")
    return sorted(scores, reverse=True)[allowed]


def lowest_share(above: int, rows: int, confidence: float) -> float:
    """The smallest share for which `threshold_within` leaves `above` of `rows` scores above its answer."""
    from scipy.stats import beta

    return float(beta.ppf(confidence, above + 1, rows - above)) if above < rows else 1.0
