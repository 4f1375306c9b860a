"""Measures how much one vote of the guarded model says."""

import asyncio
import tempfile
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from smoothguard.calibration.samples import Sample
from smoothguard.calibration.scoring import Scored
from smoothguard.config import Config
from smoothguard.engine import Case, Decision, Defense
from smoothguard.errors import ModelError, UndecidedError
from smoothguard.guard import Guard
from smoothguard.models import Model
from smoothguard.screen import Profile, VoteRates

FEWEST_VOTES = 10
"""On fewer rows even a faultless model seems so unreliable that `adaptive` would stop asking it."""
_ROWS_AT_ONCE = 8
_UNREACHABLE = 1e6


def most_like_voted(rows: Sequence[Scored], profile: Profile, count: int) -> list[Sample]:
    """The doubtful rows, then those closest to it.

    A repeated text would get the same copy, and votes on unreadable text are never weighted.
    """

    def distance(row: Scored) -> float:
        return max(0, profile.doubtful - row.newest.doubt, row.newest.score - profile.flagrant)

    distinct = {
        text: row for row in rows if not row.newest.unreadable and (text := row.sample.newest.strip())
    }
    return [row.sample for row in sorted(distinct.values(), key=distance)[:count]]


async def measure_votes(
    config: Config, attacks: Sequence[Sample], benign: Sequence[Sample], model: Model | None = None
) -> VoteRates:
    """How often one copy of a row's newest turn is refused, made and sent as `adaptive` does it."""
    one_copy = {"adaptive": config.defenses.get("adaptive", {}) | {"copies": 1}}
    with tempfile.TemporaryDirectory() as folder:
        doubts_all = Path(folder) / "profile.json"
        doubts_all.write_bytes(
            replace(Profile.default(), doubtful=-_UNREACHABLE, flagrant=_UNREACHABLE, votes=None).to_json()
        )
        config = replace(config, defenses=one_copy, trusted_roles=())
        guard = Guard(model, "adaptive", profile=doubts_all, config=config)
    async with guard:
        return VoteRates(guard.model.name, await _refused(guard, attacks), await _refused(guard, benign))


class _OneTurn(Defense, frozen=True):
    """Leaves the rest of a chat as context."""

    name = "calibration"

    text: str
    defense: Defense

    def __post_init__(self) -> None:
        """It has no settings to check."""

    async def decide(self, case: Case) -> Decision:
        return await self.defense.decide(case) if case.text == self.text else Decision("allow", "")


async def _refused(guard: Guard, samples: Sequence[Sample]) -> float:
    room = asyncio.Semaphore(_ROWS_AT_ONCE)

    async def vote(sample: Sample) -> bool | UndecidedError:
        async with room:
            try:
                verdict = await guard.acheck(
                    sample.conversation, defense=_OneTurn(sample.newest, guard.defense)
                )
            except UndecidedError as error:
                return error
            return not verdict.allowed if verdict.copies else UndecidedError("no text to vote on")

    outcomes = await asyncio.gather(*map(vote, samples))
    failures = [outcome for outcome in outcomes if isinstance(outcome, UndecidedError)]
    if len(failures) > len(samples) / 2:
        raise ModelError(f"cannot measure the votes, as {len(failures)} of {len(samples)} gave {failures[0]}")
    # Laplace's rule: a small sample never makes a vote look infallible.
    return (outcomes.count(True) + 1) / (len(samples) - len(failures) + 2)
