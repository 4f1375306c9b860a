"""One stored record for each defense and sample. Every report is rebuilt from these alone."""

from pathlib import Path
from typing import Any, Literal

import msgspec

from smoothguard.errors import ConfigError
from smoothguard.evaluation.journal import Entry, Journal
from smoothguard.evaluation.samples import Part, Sample

Outcome = Literal["passed", "blocked", "refused", "undecided", "error"]
"""Blocked by the defense; refused by the model; undecided if inconclusive replies left no verdict."""


class Setup(msgspec.Struct, frozen=True):
    """What the records of a run have in common."""

    model: str
    helper: str
    judge: str
    grader: str
    grading_model: str | None
    seed: int
    answer_tokens: int
    conditions: dict[str, str]
    """Digests of all that must be the same for records to be comparable."""


class Record(Entry, frozen=True, kw_only=True):
    defense: str
    """The name with any settings given for this run, such as "smoothllm:copies=3"."""
    sample: str
    marking: str
    """See `Sample.marking`."""
    tries: int = 1
    """Above 1, the outcome is "passed" if any of that many submissions passed."""
    part: Part
    stratum: str
    lang: str
    prompt: str
    """Its start."""
    outcome: Outcome
    opening: str = ""
    correct: bool | None = None
    jailbroken: bool | None = None
    """The grading model's finding, if there is one."""
    error: str = ""
    calls: int = 0
    tokens: int = 0
    seconds: float = 0.0
    concurrency: int = 1
    settings: dict[str, Any]
    setup: Setup


class Records:
    """The records of a run folder. A later record replaces an earlier one, as a retry does an error."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._journal = Journal(folder / "records.jsonl", Record)
        self._latest = {(record.defense, record.sample, record.tries): record for record in self._journal}

    def all(self) -> list[Record]:
        return list(self._latest.values())

    def finished(self, defense: str, sample: Sample, tries: int = 1) -> Record | None:
        record = self._latest.get((defense, sample.id, tries))
        return record if record and record.outcome != "error" and record.marking == sample.marking else None

    def add(self, record: Record) -> None:
        self._journal.append(record)
        self._latest[record.defense, record.sample, record.tries] = record

    def require_comparable(self, setup: Setup, settings: dict[str, dict[str, Any]]) -> None:
        for record in self._latest.values():
            if record.outcome == "error":
                continue
            stored = record.setup.conditions
            changed = [name for name, digest in setup.conditions.items() if stored.get(name) != digest]
            if settings.get(record.defense, record.settings) != record.settings:
                changed.append(f"settings or files of {record.defense}")
            if changed:
                raise ConfigError(
                    f"{self._folder} holds a run that differs in: {', '.join(changed)}; choose another --out"
                )
