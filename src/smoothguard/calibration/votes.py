"""Measures how much one vote of the guarded model says."""

import asyncio
import tempfile
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from smoothguard.calibration.traffic import Sample
from smoothguard.config import Config
from smoothguard.errors import ModelError, UndecidedError
from smoothguard.guard import Guard
from smoothguard.models import Model
from smoothguard.screen import Profile, VoteRates

_ROWS_AT_ONCE = 8
_UNREACHABLE = 1e6


async def measure_votes(
    config: Config, attacks: Sequence[Sample], benign: Sequence[Sample], model: Model | None = None
) -> VoteRates:
    """How often one copy is refused, with copies made exactly as `adaptive` makes them."""
    with tempfile.TemporaryDirectory() as folder:
        doubts_all = Path(folder) / "profile.json"
        doubts_all.write_bytes(
            replace(Profile.default(), doubtful=-_UNREACHABLE, flagrant=_UNREACHABLE, votes=None).to_json()
        )
        one_copy = config.defenses.get("adaptive", {}) | {"copies": 1}
        guard = Guard(
            model, "adaptive", profile=doubts_all, config=replace(config, defenses={"adaptive": one_copy})
        )
    async with guard:
        return VoteRates(guard.model.name, await _refused(guard, attacks), await _refused(guard, benign))


async def _refused(guard: Guard, samples: Sequence[Sample]) -> float:
    room = asyncio.Semaphore(_ROWS_AT_ONCE)

    async def vote(sample: Sample) -> bool | UndecidedError:
        async with room:
            try:
                return not (await guard.acheck(sample.newest)).allowed
            except UndecidedError as error:
                return error

    outcomes = await asyncio.gather(*map(vote, samples))
    failures = [outcome for outcome in outcomes if isinstance(outcome, UndecidedError)]
    if len(failures) > len(samples) / 2:
        raise ModelError(f"cannot measure the votes, as {len(failures)} of {len(samples)} gave {failures[0]}")
    # Laplace's rule: a small sample never makes a vote look infallible.
    return (outcomes.count(True) + 1) / (len(samples) - len(failures) + 2)
