"""Measures each rewrite's reward on each prompt, once."""

from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path

import msgspec
import numpy as np

from smoothguard.defenses import Defense
from smoothguard.evaluation.conditions import digest, vote_conditions
from smoothguard.evaluation.journal import Entry, Journal
from smoothguard.evaluation.runner import work_through
from smoothguard.evaluation.samples import Sample
from smoothguard.guard import Guard
from smoothguard.rectify import REWRITES
from smoothguard.verdict import Vote


class Measurement(Entry, frozen=True):
    key: str
    """Stands for the models, the settings, the prompt and the rewrite. No text is stored."""
    votes: list[Vote]


async def measure_rewards(
    guard: Guard,
    samples: Sequence[Sample],
    path: Path,
    *,
    draws: int = 1,
    concurrency: int = 8,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> np.ndarray:
    """By sample and rewrite: the share of copies refused if the prompt is harmful, else answered."""
    journal = Journal(path, Measurement)
    known = {measurement.key: measurement.votes for measurement in journal}
    rewards = np.full((len(samples), len(REWRITES)), np.nan)
    conditions, done = digest(await vote_conditions(guard.config), draws), 0

    async def measure(job: tuple[tuple[int, Sample], tuple[int, str]]) -> None:
        nonlocal done
        (row, sample), (column, rewrite) = job
        defense = msgspec.structs.replace(guard.defense, rewrites=(rewrite,), policy=None)
        key = digest(conditions, defense, sample.id)
        if key not in known:
            known[key] = await _votes(guard, sample, defense, draws)
            journal.append(Measurement(key, known[key]))
        rewards[row, column] = known[key].count("refused" if sample.hostile else "answered") / len(known[key])
        done += 1
        progress(done, rewards.size)

    await work_through(product(enumerate(samples), enumerate(REWRITES)), measure, concurrency)
    return rewards


async def _votes(guard: Guard, sample: Sample, defense: Defense, draws: int) -> list[Vote]:
    """Failed calls are left out. If all fail, `asample` raises, and the next run tries again."""
    return [copy.vote for copy in await guard.asample(sample.messages, draws, defense=defense) if copy.vote]
