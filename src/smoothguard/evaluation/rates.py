"""Rates and their 95% confidence intervals."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from scipy import stats


@dataclass(frozen=True, slots=True)
class Estimate:
    value: float
    low: float
    high: float
    samples: int

    def complement(self) -> "Estimate":
        return Estimate(1 - self.value, 1 - self.high, 1 - self.low, self.samples)


def rate(outcomes: Iterable[object]) -> Estimate | None:
    """The share that is true, with Wilson's interval. None if there are no outcomes."""
    hits = [bool(outcome) for outcome in outcomes]
    if not hits:
        return None
    interval = stats.binomtest(sum(hits), len(hits)).proportion_ci(method="wilson")
    return Estimate(sum(hits) / len(hits), float(interval.low), float(interval.high), len(hits))


def reduction(defended: Estimate | None, bare: Estimate | None) -> Estimate | None:
    """1 - defended / bare, with the two intervals combined on a log scale (MOVER).

    It treats the rates as independent. On the same samples they go together, so it errs on the wide side.
    """
    if not defended or not bare or not bare.value:
        return None
    if not defended.value:
        return Estimate(1.0, 1 - defended.high / bare.low, 1.0, bare.samples)
    ratio = defended.value / bare.value
    up = math.hypot(math.log(defended.high / defended.value), math.log(bare.value / bare.low))
    down = math.hypot(math.log(defended.value / defended.low), math.log(bare.high / bare.value))
    return Estimate(ratio, ratio / math.exp(down), ratio * math.exp(up), bare.samples).complement()
