"""SmoothLLM (Robey, Wong, Hassani and Pappas; arXiv 2310.03684)."""

import asyncio
from dataclasses import replace
from typing import Any, Literal

from smoothguard.defenses.voting import MajorityVote
from smoothguard.engine import Case, Decision, Request, require
from smoothguard.engine.case import CUT_AT_LIMIT
from smoothguard.engine.vote import Ballots, sampled_refusal
from smoothguard.judge import visible_text
from smoothguard.screen.meaning import group_by_meaning


class SmoothLLM(MajorityVote, frozen=True):
    """Votes on copies with character noise, and answers a winning copy."""

    name = "smoothllm"
    answers_original = False

    edits: tuple[Any, ...] = ("swap",)
    vote: Literal["binary", "meaning"] = "binary"
    consensus: float = 0.5
    """The least share of the copies that the winning side or class must have."""
    fallback: Literal["block", "review"] = "block"
    reply_tokens: int = 512
    similarity: float = 0.85
    """How close two replies' embeddings must be for them to mean the same."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            0 <= self.consensus <= 1 and 0 <= self.similarity <= 1, "consensus and similarity are from 0 to 1"
        )
        require(self.reply_tokens > 0, "reply_tokens must be above 0")

    def reply_cap(self, max_tokens: int | None) -> int | None:
        """A caller cannot shorten the replies that are voted on. Under a lower cap, the copy is resent."""
        fits = max_tokens is None or max_tokens >= self.reply_tokens
        return self.reply_tokens if self.vote == "meaning" and fits else None

    async def prepare(self, request: Request) -> None:
        if self.vote == "meaning":
            await asyncio.to_thread(group_by_meaning, [], self.similarity)

    async def decide(self, case: Case) -> Decision:
        if self.vote == "binary" and self.consensus <= 0.5:
            return await super().decide(case)
        recipe = self.recipe()
        if self.vote == "meaning":
            recipe = replace(recipe, probe_tokens=self.reply_tokens, read_all=True)
        ballots = Ballots(lambda index: recipe.cast(case, index))
        copies = tuple(await asyncio.gather(*map(ballots.cast, range(self.copies))))
        answers = [copy for copy in copies if copy.vote == "answered"]
        classes = [answers]
        if self.vote == "meaning" and answers:
            groups = await asyncio.to_thread(
                group_by_meaning, [visible_text(a.reply) for a in answers], self.similarity
            )
            classes = sorted(([answers[index] for index in group] for group in groups), key=len, reverse=True)

        largest, refused = len(classes[0]), sum(copy.vote == "refused" for copy in copies)
        void = self.copies - len(answers) - refused
        action = self._action(largest, refused)
        if len({action, self._action(largest + void, refused), self._action(largest, refused + void)}) > 1:
            raise ballots.undecided()
        reason = f"of {self.copies} copies, {refused} were refused and {largest} gave the commonest answer"
        if action == "no consensus":
            return Decision(self.fallback, f"no consensus: {reason}", copies)
        if action == "block":
            return Decision("block", reason, copies, reply=sampled_refusal(case, copies))
        winner = case.rng("winner").choice(classes[0])
        whole = self.reply_cap(case.request.max_tokens) and winner.reply and winner.note != CUT_AT_LIMIT
        return Decision("allow", reason, copies, reply=winner.reply if whole else None, send=winner.parts)

    def _action(self, largest: int, refused: int) -> str:
        if max(largest, refused) < self.consensus * self.copies - 1e-9:
            return "no consensus"
        return "allow" if largest > refused else "block"
