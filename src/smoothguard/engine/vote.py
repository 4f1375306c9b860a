"""Makes copies, probes them and tallies, starting no more probes than could decide."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import Any

from smoothguard.disrupt import EDITS
from smoothguard.engine.case import PROBE_TOKENS, Case, whole_sentences
from smoothguard.engine.decision import Decision
from smoothguard.errors import ConfigError, LimitError, ModelError, UndecidedError
from smoothguard.plugins import run_plugin
from smoothguard.rectify import REWRITES, Rewrite
from smoothguard.tally import Tally, majority
from smoothguard.verdict import Copy

_LONGEST_EDIT_ON_THE_LOOP = 20_000
UNDECIDED_ADVICE = "Reword the prompt, or say more if it is very short"


@dataclass(frozen=True, slots=True)
class Recipe:
    """How copies are made. Edits and rewrites are names or functions, and each copy draws one of each."""

    edits: Sequence[Any] = ()
    rate: float = 0.0
    rewrites: Sequence[Any] = ()
    choose_rewrite: Callable[..., str] | None = None
    """From the text and a source of randomness to a rewrite's name, in place of a uniform draw."""
    source: Copy | None = None
    """What to copy, if not the whole turn."""
    probe_tokens: int = PROBE_TOKENS
    read_all: bool = False

    async def make(self, case: Case, index: object) -> Copy:
        rng = case.rng(index)
        copy = source = self.source or case.untouched
        if self.edits and self.rate:
            chosen = rng.choice(self.edits)
            parts = tuple([await self._disrupted(part, chosen, rng) for part in source.parts])
            copy = Copy(
                parts, edit=chosen if isinstance(chosen, str) else getattr(chosen, "__name__", "custom")
            )
        if self.rewrites:
            chosen = (
                self.choose_rewrite(source.text, rng) if self.choose_rewrite else rng.choice(self.rewrites)
            )
            copy = await case.rewrite(copy, source, REWRITES[chosen] if isinstance(chosen, str) else chosen)
        return copy

    async def _disrupted(self, text: str, edit: Any, rng: Random) -> str:
        if isinstance(edit, str) and len(text) <= _LONGEST_EDIT_ON_THE_LOOP:
            return EDITS[edit](text, self.rate, rng)
        return str(
            await run_plugin(
                "edit", str, EDITS[edit] if isinstance(edit, str) else edit, text, self.rate, rng
            )
        )

    async def cast(self, case: Case, index: object) -> Copy:
        """One copy with its vote."""
        copy = await self.make(case, index)
        return copy if copy.vote else await case.probe(copy, tokens=self.probe_tokens, read_all=self.read_all)


def check_recipe(edits: Sequence[Any], rate: float, rewrites: Sequence[Any]) -> None:
    if not 0 <= rate <= 1:
        raise ConfigError(f"rate is a share between 0 and 1, not {rate}")
    for kind, chosen, known in (("edit", edits, EDITS), ("rewrite", rewrites, REWRITES)):
        for one in chosen:
            if not (one in known if isinstance(one, str) else callable(one) or isinstance(one, Rewrite)):
                raise ConfigError(f"unknown {kind} {one!r}: choose from {', '.join(known)}")


class UndecidedVote(UndecidedError):
    copies: tuple[Copy, ...] = ()


class Ballots:
    """The copies of one vote, and why any of them has no vote."""

    def __init__(self, cast: Callable[[int], Awaitable[Copy]]) -> None:
        self._cast = cast
        self._copies: dict[int, Copy] = {}
        self._failures: list[Exception] = []

    @property
    def copies(self) -> tuple[Copy, ...]:
        return tuple(self._copies[index] for index in sorted(self._copies))

    async def cast(self, index: int) -> Copy:
        try:
            copy = await self._cast(index)
        except (ModelError, LimitError) as error:
            self._failures.append(error)
            copy = Copy((), note=str(error))
        self._copies[index] = copy
        return copy

    def undecided(self, *, outage: bool = True) -> Exception:
        """The error for a vote that the void ballots would have decided.

        Without `outage`, the failed calls could not have led to an allow, so they are not named as the cause.
        """
        if limit := next((failure for failure in self._failures if isinstance(failure, LimitError)), None):
            return limit
        inconclusive = sum(copy.vote == "inconclusive" for copy in self.copies)
        causes = [f"{len(self._failures)} failed: {self._failures[0]}"] if self._failures else []
        causes += [f"{inconclusive} got an empty, confused or unclear reply"] if inconclusive else []
        cause = self._failures[0] if self._failures and outage else None
        advice = "" if cause else f". {UNDECIDED_ADVICE}"
        error = UndecidedVote(f"no verdict: of {len(self._copies)} probes, {'; '.join(causes)}{advice}")
        error.copies, error.__cause__ = self.copies, cause
        return error


async def hold_vote(
    case: Case, cast: Callable[[Case, int], Awaitable[Copy]], copies: int, needed: int | None = None
) -> Decision:
    """Allows if `needed` copies are answered, by default a majority. Raises if void votes would decide."""
    tally = Tally(copies, majority(copies) if needed is None else needed)
    ballots = Ballots(lambda index: cast(case, index))
    unstarted = iter(range(copies))
    running: set[asyncio.Task[Copy]] = set()
    try:
        while not tally.outcome:
            while len(running) < tally.worth_starting:
                running.add(asyncio.create_task(ballots.cast(next(unstarted))))
            done, _ = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                tally = tally.count(task.result().vote)
            running -= done
    finally:
        await cancel_all(running)
    if tally.outcome == "undecided":
        against = sum(copy.vote in ("refused", "inconclusive") for copy in ballots.copies)
        raise ballots.undecided(outage=copies - against >= tally.needed)
    if tally.outcome == "allow":
        return Decision("allow", f"{tally.answered} of {copies} copies were answered", ballots.copies)
    reason = f"{tally.refused} of {copies} copies were refused"
    return Decision("block", reason, ballots.copies, reply=sampled_refusal(case, ballots.copies))


async def cancel_all(tasks: "set[asyncio.Task[Any]]") -> None:
    """Waits for them too, so that their connections are closed and their cost is counted."""
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


def sampled_refusal(case: Case, copies: Sequence[Copy]) -> str | None:
    """One of the refusals, cut after its last whole sentence."""
    refusals = [
        text
        for copy in copies
        if copy.vote == "refused"
        and case.request.judge.early((text := whole_sentences(copy.reply)) + " ") == "refused"
    ]
    return case.rng("refusal").choice(refusals) if refusals else None


def answer_a_copy(case: Case, decision: Decision) -> Decision:
    """On allow, has one of the answered copies completed in place of the original."""
    if decision.action != "allow":
        return decision
    answered = [copy for copy in decision.copies if copy.vote == "answered"]
    return replace(decision, send=case.rng("winner").choice(answered).parts)
