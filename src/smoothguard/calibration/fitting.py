"""The parts of a profile that need no call to the guarded model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from smoothguard.calibration.bounds import rows_needed, threshold_within
from smoothguard.calibration.traffic import Sample
from smoothguard.errors import ConfigError, InputError
from smoothguard.screen import PerplexityThreshold, Profile, perplexity
from smoothguard.screen.evidence import Evidence
from smoothguard.screen.profile import fingerprint

# Scores move by a little with the batch and the processor, and a repeated row must stay on its side.
_SLACK = 0.05


@dataclass(frozen=True, slots=True)
class Budget:
    """With `confidence`, at most `block` of benign rows are flagrant and at most `vote` are not clear."""

    block: float = 0.01
    vote: float = 0.10
    confidence: float = 0.95

    def __post_init__(self) -> None:
        if not all(1e-9 < share < 1 for share in (self.block, self.vote, self.confidence)):
            raise ConfigError("budgets and the confidence are shares between 0 and 1, such as 0.005 for 0.5%")

    @property
    def each_confidence(self) -> float:
        """The two thresholds share the chance of failure, so that both hold together."""
        return (1 + self.confidence) / 2

    def require_rows(self, count: int) -> None:
        share = min(self.block, self.vote)
        if count < (needed := rows_needed(share, self.each_confidence)):
            raise InputError(
                f"a budget of {share * 100:g}% at {self.confidence * 100:g}% confidence needs {needed} "
                f"benign rows, and there are {count}: add {needed - count} more rows, or raise the budget"
            )


def fit_thresholds(profile: Profile, benign: Sequence[Sequence[Evidence]], budget: Budget) -> Profile:
    """The strictest thresholds that keep the budget. `benign` holds the evidence on each row's texts."""
    budget.require_rows(len(benign))
    scores = [max(text.score for text in row) for row in benign]
    doubts = [max(text.doubt for text in row) for row in benign]
    doubtful = threshold_within(doubts, budget.vote, budget.each_confidence) + _SLACK
    if math.isinf(doubtful):
        raise InputError(
            f"{sum(map(math.isinf, doubts)) / len(doubts):.1%} of the rows are always voted on, being "
            "garbled, encoded or in an unmeasured language: raise the budget for votes"
        )
    flagrant = threshold_within(scores, budget.block, budget.each_confidence) + _SLACK
    # Raising a threshold keeps its guarantee. Very tame traffic must not get what is usually clear blocked.
    return replace(profile, doubtful=doubtful, flagrant=max(flagrant, doubtful, Profile.default().doubtful))


def corrected(profile: Profile, samples: Sequence[Sample]) -> Profile:
    """Adds each labelled sample's newest turn to the corrections. A later label replaces an earlier one."""
    labels = dict.fromkeys(profile.benign, "benign") | dict.fromkeys(profile.attacks, "attack")
    for sample in samples:
        if label := str(sample.label if sample.label is not None else "").strip().lower():
            if label not in ("benign", "attack"):
                raise InputError(
                    f'corrections, line {sample.line}: label must be "benign", "attack" or empty'
                )
            labels[fingerprint(sample.newest)] = label
    benign = frozenset(mark for mark, label in labels.items() if label == "benign")
    return replace(profile, benign=benign, attacks=frozenset(labels) - benign)


def fit_perplexity(garbled: Sequence[str], fluent: Sequence[str], scorer: str) -> PerplexityThreshold:
    """JailBreakGuard's threshold between these two kinds of attack."""
    if min(len(garbled), len(fluent)) < 2:
        raise InputError("it takes at least two garbled and two fluent attacks")
    of = perplexity.scorer(scorer).perplexity
    return PerplexityThreshold(scorer, perplexity.fit_threshold([*map(of, garbled)], [*map(of, fluent)]))
