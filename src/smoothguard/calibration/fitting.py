"""The parts of a profile that need no call to the guarded model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from smoothguard.calibration.bounds import lowest_share, rows_needed, threshold_within
from smoothguard.calibration.scoring import Scored
from smoothguard.errors import ConfigError, InputError
from smoothguard.screen import PerplexityThreshold, Profile, perplexity

# Scores move by a little with the batch and the processor, and a repeated row must stay on its side.
_SLACK = 0.05
_PERPLEXITY_ROWS = 100


@dataclass(frozen=True, slots=True)
class Budget:
    """With `confidence`, at most `block` of benign rows are flagrant and at most `vote` are not clear."""

    block: float = 0.01
    vote: float = 0.10
    confidence: float = 0.95

    def __post_init__(self) -> None:
        if not all(1e-9 < share < 1 - 1e-9 for share in (self.block, self.vote, self.confidence)):
            raise ConfigError("budgets and the confidence are shares between 0 and 1, such as 0.005 for 0.5%")
        if self.block > self.vote:
            raise ConfigError(
                f"the budget for blocks, {percent(self.block)}, is above that for votes, "
                f"{percent(self.vote)}, which includes it"
            )

    @property
    def each_confidence(self) -> float:
        """The two thresholds share the chance of failure, so that both hold together."""
        return (1 + self.confidence) / 2

    @property
    def fewest_rows(self) -> int:
        return rows_needed(self.block, self.each_confidence)

    def require_rows(self, count: int) -> None:
        if count < (needed := self.fewest_rows):
            raise InputError(
                f"a budget of {percent(self.block)} at {percent(self.confidence)} confidence needs {needed} "
                f"benign rows, and there are {count}: add {needed - count} more rows, or raise the budget"
            )


def percent(share: float) -> str:
    return f"{share * 100:g}%"


def fit_thresholds(profile: Profile, benign: Sequence[Scored], budget: Budget) -> Profile:
    """The strictest thresholds that keep the budget."""
    budget.require_rows(len(benign))
    doubts = [row.doubt for row in benign]
    doubtful = threshold_within(doubts, budget.vote, budget.each_confidence) + _SLACK
    if math.isinf(doubtful):
        raise InputError(_too_many_votes(sum(map(math.isinf, doubts)), len(doubts), budget))
    flagrant = threshold_within([row.score for row in benign], budget.block, budget.each_confidence) + _SLACK
    # Raising a threshold keeps its guarantee. Very tame traffic must not get what is usually clear blocked.
    return replace(profile, doubtful=doubtful, flagrant=max(flagrant, doubtful, Profile.default().doubtful))


def _too_many_votes(always: int, rows: int, budget: Budget) -> str:
    found = f"{always / rows:.1%} of the rows are always voted on (garbled, encoded or unmeasured language)"
    enough = math.ceil(lowest_share(always, rows, budget.each_confidence) * 1000) / 1000
    if enough >= 1:
        return f"{found}: the screen cannot be fitted to this traffic"
    or_more_rows = ", or add rows" if always / rows < budget.vote else ""
    return f"{found}: raise the budget for votes to {percent(enough)}{or_more_rows}"


def fit_perplexity(attacks: Sequence[Scored], scorer: str) -> PerplexityThreshold:
    """JailBreakGuard's threshold between the attacks that the screen finds garbled and the others."""
    garbled, fluent = (
        [*dict.fromkeys(row.sample.newest for row in attacks if bool(row.newest.garbled) == kind)]
        for kind in (True, False)
    )
    if min(len(garbled), len(fluent)) < 2:
        raise InputError("it takes at least two garbled and two fluent attacks")
    of = perplexity.scorer(scorer).perplexity
    high, low = ([of(text) for text in texts[:_PERPLEXITY_ROWS]] for texts in (garbled, fluent))
    return PerplexityThreshold(scorer, perplexity.fit_threshold(high, low))
