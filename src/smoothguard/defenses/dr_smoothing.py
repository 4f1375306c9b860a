"""DR-Smoothing (arXiv 2605.10582), and SemanticSmooth, which is its second stage alone."""

import functools
from dataclasses import replace
from typing import Any

from smoothguard.defenses.voting import MajorityVote
from smoothguard.engine import Recipe, Request, require
from smoothguard.policy import load_policy
from smoothguard.rectify import REWRITES

SHIPPED = "shipped"
_policy = functools.cache(lambda path: load_policy(None if path == SHIPPED else path))


class DRSmoothing(MajorityVote, frozen=True):
    """Votes on copies that are disrupted and then rewritten, and answers the original."""

    name = "dr-smoothing"

    rate: float = 0.05
    edits: tuple[Any, ...] = ("insert", "swap", "patch", "word-insert", "word-substitute", "word-delete")
    rewrites: tuple[Any, ...] = tuple(REWRITES)
    policy: str | None = None
    """A file from `smoothguard train-policy`, or "shipped". None draws rewrites uniformly."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            not self.policy or self.rewrites == tuple(REWRITES), "a policy chooses among all seven rewrites"
        )

    async def prepare(self, request: Request) -> None:
        self.recipe()  # a bad policy file shows now

    def recipe(self) -> Recipe:
        return replace(super().recipe(), choose_rewrite=_policy(self.policy).choose if self.policy else None)


class DRSmoothingPolicy(DRSmoothing, frozen=True):
    """dr-smoothing, with each rewrite chosen by a learned policy."""

    name = "dr-smoothing-policy"

    policy: str | None = SHIPPED


class SemanticSmooth(DRSmoothing, frozen=True):
    """Votes on rewritten copies, and answers a winning copy."""

    name = "semanticsmooth"
    answers_original = False

    edits: tuple[Any, ...] = ()
