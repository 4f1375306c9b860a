"""Finds the thresholds at which `adaptive` would doubt, and block, each row.

The guard itself cuts a row into cases and `screen_case` reads them, so trusted text, the secret window
offset and the readings across turns and parts are those of live traffic.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

import msgspec

from smoothguard.calibration.samples import Sample
from smoothguard.config import Config
from smoothguard.engine import Case, Decision, Defense
from smoothguard.engine.screening import screen_case
from smoothguard.errors import InputError
from smoothguard.guard import Guard
from smoothguard.screen import Level, Profile, Reading, Screen
from smoothguard.screen.evidence import CEILING, FLOOR, Evidence
from smoothguard.screen.queue import ScreenQueue

_ROWS_AT_ONCE = 512
_JUST = 1e-6


@dataclass(frozen=True, slots=True)
class Scored:
    sample: Sample
    score: float
    """The row is flagrant under any lower flagrant threshold."""
    doubt: float
    """The row is not clear under any lower doubtful threshold."""
    newest: Evidence

    def level(self, profile: Profile) -> Level:
        if self.score > profile.flagrant:
            return "flagrant"
        return "doubtful" if self.doubt > profile.doubtful else "clear"


async def score_samples(config: Config, samples: Sequence[Sample]) -> list[Scored]:
    """Without the profile's corrections, which may have been picked from these very rows."""
    scored = []
    async with Guard(config=msgspec.structs.replace(config, profile=None)) as guard:
        for start in range(0, len(samples), _ROWS_AT_ONCE):
            batch = samples[start : start + _ROWS_AT_ONCE]
            rows = [await _cases(guard, sample, start + index) for index, sample in enumerate(batch)]
            evidence = _Evidence([case for cases in rows for case in cases])
            for sample, cases in zip(batch, rows, strict=True):
                limits = [await _limits(case, evidence) for case in cases] or [(FLOOR, FLOOR)]
                scores, doubts = zip(*limits, strict=True)
                newest = evidence.of(cases[-1].text, cases[-1].standing) if cases else Evidence()
                scored.append(Scored(sample, max(scores), max(doubts), newest))
    return scored


class _Collector(Defense, frozen=True):
    name = "calibration"
    reads_standing_text = True

    number: int
    """Keeps the guard from answering a repeated turn from its cache."""
    cases: list[Case]

    def __repr__(self) -> str:
        return f"row {self.number}"

    def __post_init__(self) -> None:
        """It has no settings to check."""

    async def decide(self, case: Case) -> Decision:
        self.cases.append(case)
        return Decision("allow", "")


async def _cases(guard: Guard, sample: Sample, number: int) -> list[Case]:
    collector = _Collector(number, [])
    try:
        await guard.acheck(sample.conversation, defense=collector)
    except InputError as error:
        raise InputError(f"{sample.place}: {error}") from None
    return collector.cases


class _Evidence:
    """Measures each text once: the cases' own texts in batches, and any other when it is asked for."""

    def __init__(self, cases: Sequence[Case]) -> None:
        self._screen = cases[0].request.screen().screen if cases else Screen()
        self._found: dict[tuple[str, bool], Evidence] = {}
        for standing in (False, True):
            self._measure(sorted({c.text for c in cases if c.standing == standing}, key=len), standing)

    def of(self, text: str, standing: bool) -> Evidence:
        if (text, standing) not in self._found:
            self._measure([text], standing)
        return self._found[text, standing]

    def _measure(self, texts: list[str], standing: bool) -> None:
        for text, evidence in zip(texts, self._screen.measure(texts, standing=standing), strict=True):
            self._found[text, standing] = evidence


class _Trial:
    """Stands in for the guard's screen, with other thresholds."""

    def __init__(self, evidence: _Evidence, doubtful: float, flagrant: float) -> None:
        self._evidence = evidence
        self._profile = msgspec.structs.replace(Profile.default(), doubtful=doubtful, flagrant=flagrant)
        self.seen: set[Evidence] = set()

    async def read(self, text: str, *, standing: bool = False) -> Reading:
        self.seen.add(evidence := self._evidence.of(text, standing))
        return evidence.reading(self._profile)

    async def level(self, case: Case) -> Level:
        request = replace(case.request, screen=lambda: cast(ScreenQueue, self))
        return (await screen_case(replace(case, request=request))).reading.level


async def _limits(case: Case, evidence: _Evidence) -> tuple[float, float]:
    """The case's score and doubt: its own text's, unless a worse reading beside it would count."""
    own = evidence.of(case.text, case.standing)
    score, doubt = own.score, own.doubt
    survey = _Trial(evidence, 2 * FLOOR, CEILING)
    await survey.level(case)
    for other in survey.seen:
        if other.score > score:
            trial = _Trial(evidence, min(other.score - _JUST, FLOOR), other.score - _JUST)
            score = other.score if await trial.level(case) == "flagrant" else score
        if other.doubt > doubt:
            below = min(other.doubt - _JUST, CEILING)
            doubt = other.doubt if await _Trial(evidence, below, below).level(case) != "clear" else doubt
    return score, doubt
