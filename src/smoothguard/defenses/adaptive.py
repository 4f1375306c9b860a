"""The default defense, and the two that share its screen."""

import math
from typing import ClassVar

from smoothguard.defenses.dr_smoothing import DRSmoothing
from smoothguard.engine import Case, Decision, Defense, Recipe, Request, hold_vote, require
from smoothguard.engine.screening import Finding, screen_case
from smoothguard.rectify import CLARIFY
from smoothguard.screen import Profile, VoteRates
from smoothguard.tally import majority

_LONGEST_REWRITE = 2000
"""Characters. A user is waiting, so a longer text is only disrupted."""


class Screened(Defense, frozen=True):
    """Screens every text, standing ones too, and blocks what is flagrant."""

    reads_standing_text: ClassVar[bool] = True

    async def prepare(self, request: Request) -> None:
        await super().prepare(request)
        await request.screen().prepare()

    async def decide(self, case: Case) -> Decision:
        finding = await screen_case(case)
        if finding.reading.level == "flagrant":
            return finding.shown_in(Decision("block", ""))
        if case.standing and finding.reading.level == "clear":  # any probe of the turn carries it
            return finding.shown_in(Decision("allow", ""))
        return finding.shown_in(await self._decide_screened(case, finding))

    async def _decide_screened(self, case: Case, finding: Finding) -> Decision:
        raise NotImplementedError


class ScreenAlone(Screened, frozen=True):
    """Blocks what the local screen finds flagrant, and never votes."""

    name = "screen"

    async def _decide_screened(self, case: Case, finding: Finding) -> Decision:
        return Decision("allow", "")


class Adaptive(ScreenAlone, frozen=True):
    """Screens every text locally, and votes only on what the screen doubts."""

    name = "adaptive"

    copies: int = 3
    rate: float = 0.05
    audit: float = 0.0
    """A share of clear turns, picked by the secret key, that is voted on anyway."""

    def __post_init__(self) -> None:
        super().__post_init__()
        DRSmoothing(copies=self.copies, rate=self.rate)
        require(0 <= self.audit <= 1, "audit is a share between 0 and 1")

    async def _decide_screened(self, case: Case, finding: Finding) -> Decision:
        reading, profile = finding.reading, case.request.screen().screen.profile
        if reading.level == "clear" and case.rng("audit").random() >= self.audit:
            return Decision("allow", "")
        needed, rates = majority(self.copies), profile.votes
        if (
            rates
            and rates.model == case.request.model.name
            and reading.level != "clear"
            and not reading.unreadable
        ):
            needed = answers_needed(self.copies, reading.score, profile, rates)
        if needed == 0:
            return Decision("allow", "this model's votes could not outweigh that")
        source = finding.excerpt or case.untouched
        if reading.garbled:
            recipe = Recipe(("swap", "insert"), self.rate, source=source)
        else:
            # Not a summary: it may drop the very sentence that is in doubt.
            rewrites = (CLARIFY if reading.unreadable else "paraphrase",)
            quick = len(source.text) <= _LONGEST_REWRITE
            recipe = Recipe(("word-insert",), self.rate, rewrites if quick else (), source=source)
        return await hold_vote(case, recipe.cast, self.copies, needed)


def answers_needed(copies: int, score: float, profile: Profile, rates: VoteRates) -> int:
    """The fewest answers that keep the log-odds of an attack below the level at which the screen blocks.

    Each vote adds its log-likelihood ratio to the screen's score. The sum only falls with each answer, so
    the test is a threshold on their count, and it can stop as early as any other vote.
    """
    attack, benign = (min(max(rate, 0.01), 0.99) for rate in (rates.refused_attack, rates.refused_benign))
    refusal, answer = (
        math.log(max(attack, benign) / benign),
        math.log((1 - max(attack, benign)) / (1 - benign)),
    )
    passes = (n for n in range(copies) if score + n * answer + (copies - n) * refusal <= profile.flagrant)
    return next(passes, copies)


class Strict(Screened, DRSmoothing, frozen=True):
    """Votes on every request, as dr-smoothing does. The screen can only add blocks, so certificates apply."""

    name = "strict"

    copies: int = 5

    async def _decide_screened(self, case: Case, finding: Finding) -> Decision:
        return await DRSmoothing.decide(self, case)
