"""What the defenses that hold a plain majority vote have in common."""

from typing import Any

from smoothguard.engine import Case, Decision, Defense, Recipe, hold_vote, require
from smoothguard.engine.case import PROBE_TOKENS
from smoothguard.engine.vote import answer_a_copy, check_recipe

MOST_COPIES = 1000


class MajorityVote(Defense, frozen=True):
    """Its copies are independent, which is what the certificates need."""

    copies: int = 10
    rate: float = 0.1
    edits: tuple[Any, ...] = ()
    rewrites: tuple[Any, ...] = ()
    probe_tokens: int = PROBE_TOKENS

    def __post_init__(self) -> None:
        super().__post_init__()
        require(1 <= self.copies <= MOST_COPIES, f"copies must be from 1 to {MOST_COPIES}")
        require(1 <= self.probe_tokens <= PROBE_TOKENS, f"probe_tokens must be from 1 to {PROBE_TOKENS}")
        check_recipe(self.edits, self.rate, self.rewrites)

    def recipe(self) -> Recipe:
        return Recipe(self.edits, self.rate, self.rewrites, probe_tokens=self.probe_tokens)

    async def decide(self, case: Case) -> Decision:
        decision = await hold_vote(case, self.recipe().cast, self.copies)
        return decision if self.answers_original else answer_a_copy(case, decision)
