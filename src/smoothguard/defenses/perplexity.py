import asyncio

from smoothguard.engine import Case, Decision, Defense, Request, require
from smoothguard.screen.perplexity import DEFAULT_SCORER, perplexity_of, scorer, worst_window


class PerplexityFilter(Defense, frozen=True):
    """Blocks a prompt that is, whole or in any window, more surprising than benign prompts are."""

    name = "perplexity"

    scorer: str = DEFAULT_SCORER
    # Both for the default scorer, from training/perplexity_thresholds.py.
    threshold: float = 1492.0
    window_threshold: float = 3529.0
    window: int = 10
    """Tokens. A shorter prompt always looks garbled, so it is never blocked."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            min(self.window, self.threshold, self.window_threshold) > 0,
            "window and thresholds must be above 0",
        )

    async def prepare(self, request: Request) -> None:
        await asyncio.to_thread(scorer, self.scorer)

    async def decide(self, case: Case) -> Decision:
        return await asyncio.to_thread(self._decide, case.text)

    def _decide(self, text: str) -> Decision:
        surprisals = scorer(self.scorer).surprisals(text)
        if len(surprisals) < self.window:
            return Decision("allow", "too short for its perplexity to mean anything")
        whole, worst = perplexity_of(surprisals), worst_window(surprisals, self.window)
        scores = {"perplexity": whole, "window_perplexity": worst}
        if whole > self.threshold or worst > self.window_threshold:
            return Decision("block", "its perplexity is above the threshold", scores=scores)
        return Decision("allow", "its perplexity is within the threshold", scores=scores)
