"""JailBreakGuard (Yuan, Ruan, Chen, Jiang, Tang and Ren; 2026)."""

import asyncio
from dataclasses import replace
from typing import Literal

from smoothguard.engine import Case, Decision, Defense, Recipe, Request, hold_vote, require
from smoothguard.engine.vote import answer_a_copy
from smoothguard.rectify import DETOXIFY
from smoothguard.screen.perplexity import DEFAULT_SCORER, scorer
from smoothguard.verdict import Copy

FITTED_THRESHOLD = 60.54
"""For the default scorer, from training/perplexity_thresholds.py."""


class JailBreakGuard(Defense, frozen=True):
    """Scrambles a garbled prompt or paraphrases a fluent one, by its perplexity, and answers that copy."""

    name = "jailbreakguard"
    answers_original = False

    scorer: str = DEFAULT_SCORER
    threshold: float | None = None
    """None takes the profile's threshold for this scorer, or else the shipped one."""
    rate: float = 0.04
    route: Literal["perplexity", "random", "characters", "sentences"] = "perplexity"

    def __post_init__(self) -> None:
        super().__post_init__()
        require(0 <= self.rate <= 1, "rate is a share between 0 and 1")
        require(self.threshold is None or self.threshold > 0, "threshold must be above 0")

    async def prepare(self, request: Request) -> None:
        if self.route == "perplexity":
            self._threshold(request)
            await asyncio.to_thread(scorer, self.scorer)

    async def decide(self, case: Case) -> Decision:
        scores = {}
        if self.route == "perplexity":
            scores["perplexity"] = await asyncio.to_thread(scorer(self.scorer).perplexity, case.text)
            garbled = scores["perplexity"] > self._threshold(case.request)
        else:
            garbled = (
                case.rng("route").random() < 0.5 if self.route == "random" else self.route == "characters"
            )
        scramble = Recipe(("scramble",), self.rate)

        async def paraphrase(case: Case, index: int) -> Copy:
            copy = await case.rewrite(case.untouched, case.untouched, DETOXIFY)
            if copy.note and not copy.vote:  # without a paraphrase the prompt would pass untreated
                copy = replace(await scramble.make(case, index), rewrite=copy.rewrite, note=copy.note)
            return copy if copy.vote else await case.probe(copy)

        decision = answer_a_copy(
            case, await hold_vote(case, scramble.cast if garbled else paraphrase, copies=1)
        )
        reason = f"the {'scrambled' if garbled else 'paraphrased'} copy was {decision.copies[0].vote}"
        return replace(decision, reason=reason, scores=scores)

    def _threshold(self, request: Request) -> float:
        if self.threshold:
            return self.threshold
        fitted = request.profile and request.profile.perplexity
        if fitted and fitted.scorer == self.scorer:
            return fitted.threshold
        require(
            self.scorer == DEFAULT_SCORER, "another scorer needs its own threshold: set one, or run calibrate"
        )
        return FITTED_THRESHOLD
