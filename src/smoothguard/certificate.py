"""What a majority vote guarantees. No I/O.

`alpha` is the probability that one copy is refused. A request passes only if more than half of its
copies are answered, so a tie blocks. Every result assumes that copies are drawn independently.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import stats

from smoothguard.tally import majority

MOST_COPIES = 100_000


def defense_success(alpha: float, copies: int) -> float:
    """The probability that the vote blocks."""
    return float(stats.binom.sf(copies - majority(copies), copies, alpha))


def alpha_exact(copies: int, epsilon: float) -> float:
    """The least alpha at which the vote blocks with probability 1 - epsilon."""
    answers = majority(copies)
    return float(stats.beta.isf(epsilon, copies - answers + 1, answers))


def alpha_hoeffding(copies: int, epsilon: float) -> float:
    """An alpha that suffices by Hoeffding's inequality. Above 1, the inequality says nothing."""
    return 0.5 + math.sqrt(-math.log(epsilon) / (2 * copies))


def copies_exact(alpha: float, epsilon: float) -> int | None:
    """The fewest copies that block with probability 1 - epsilon, or None if `MOST_COPIES` do not."""
    # Ties make the tail saw-toothed in the number of copies, so bisection would miss the least.
    counts = np.arange(1, MOST_COPIES + 1)
    enough = counts[stats.binom.sf(counts // 2, counts, 1 - alpha) <= epsilon]
    return int(enough[0]) if enough.size else None


def copies_hoeffding(alpha: float, epsilon: float) -> int | None:
    return math.ceil(-math.log(epsilon) / (2 * (alpha - 0.5) ** 2)) if alpha > 0.5 else None


def leak_probability(alpha: float, copies: int, tries: int) -> float:
    """The probability that at least one of `tries` submissions with fresh randomness passes."""
    passes_once = stats.binom.sf(majority(copies) - 1, copies, 1 - alpha)
    return float(stats.binom.sf(0, tries, passes_once))


def expected_probes(alpha: float, copies: int) -> float:
    """The mean number of probes when a first round could allow, and later ones stop once decided."""
    answers = majority(copies)
    seen = np.arange(answers, copies)
    still_open = stats.binom.cdf(copies - answers, seen, alpha) - stats.binom.cdf(seen - answers, seen, alpha)
    return answers + float(still_open.sum())


@dataclass(frozen=True, slots=True)
class UnstableSuffix:
    """A prompt that ends in an attack suffix, which fails once `k` of its characters are changed."""

    prompt_length: int
    suffix_length: int
    k: int
    alphabet: int = 100

    def alpha_swap(self, edited: int) -> float:
        """When `edited` distinct positions are overwritten."""
        hits = np.arange(min(edited, self.suffix_length) + 1)
        chances = stats.hypergeom.pmf(hits, self.prompt_length, self.suffix_length, edited)
        return min(1.0, float(chances @ self._defeats(hits)))

    def alpha_patch(self, edited: int) -> float:
        """When one run of `edited` characters is overwritten."""
        ends = np.arange(edited, self.prompt_length + 1)
        hits = np.clip(ends - (self.prompt_length - self.suffix_length), 0, edited)
        return float(self._defeats(hits).mean())

    def _defeats(self, hits: np.ndarray) -> np.ndarray:
        # An overwritten character keeps its value once in `alphabet` times.
        return np.asarray(stats.binom.sf(self.k - 1, hits, 1 - 1 / self.alphabet))


def alpha_lower_bound(refused: int, samples: int, confidence: float) -> float:
    """One-sided Clopper-Pearson. Valid only if `samples` was fixed before any vote was seen."""
    return float(stats.beta.ppf(1 - confidence, refused, samples - refused + 1)) if refused else 0.0


def certified_success(refused: int, samples: int, copies: int, confidence: float) -> float | None:
    """A lower bound on the probability of a block that holds with `confidence`, or None to abstain."""
    alpha = alpha_lower_bound(refused, samples, confidence)
    return defense_success(alpha, copies) if alpha > 0.5 else None
