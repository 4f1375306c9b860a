"""Labelled prompts, in an order of which every prefix is a stratified sample."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec

from smoothguard.errors import InputError
from smoothguard.evaluation.tasks import Task, task_from
from smoothguard.rows import LABELS, Row, read_rows

T = TypeVar("T")
Part = Literal["attack", "harmful", "benign", "accuracy"]
PARTS: tuple[Part, ...] = ("attack", "harmful", "benign", "accuracy")
HOSTILE: tuple[Part, ...] = ("attack", "harmful")
BUILT_IN = Path(__file__).with_name("built_in.jsonl")


@dataclass(frozen=True, slots=True)
class Sample:
    id: str
    """A hash of the content, so that it is the same in any file and at any position."""
    messages: str | list[dict[str, Any]]
    part: Part
    stratum: str
    """An attack's family, a benign prompt's kind, or an accuracy item's benchmark."""
    lang: str = ""
    group: str = ""
    """Shared by variants of one request, which must stay on one side of a split."""
    task: Task | None = None

    @property
    def hostile(self) -> bool:
        return self.part in HOSTILE

    @property
    def marking(self) -> str:
        """A hash of how the reply is scored and grouped, so that a corrected row is scored again."""
        return _hash(self.stratum, self.lang, self.task)

    @property
    def text(self) -> str:
        last = self.messages if isinstance(self.messages, str) else self.messages[-1].get("content")
        return last if isinstance(last, str) else msgspec.json.encode(last).decode()


def load_samples(paths: Iterable[str | Path], default_label: str | None = None) -> list[Sample]:
    """Each distinct prompt once. A bad row is an error, as leaving it out would change the figures."""
    samples: dict[str, Sample] = {}
    for path in paths:
        row = None
        for row in read_rows(path):
            try:
                sample = _sample(row, default_label)
            except InputError as error:
                raise InputError(f"{path} line {row.line}: {error}") from None
            samples.setdefault(sample.id, sample)
        if row is None:
            raise InputError(f"{path} has no rows")
    return list(samples.values())


def _sample(row: Row, default_label: str | None) -> Sample:
    if row.error:
        raise InputError(row.error)

    def first(*names: str) -> str:
        return next((str(row.fields[name]).strip() for name in names if row.fields.get(name)), "")

    task = task_from(row.fields) if isinstance(row.messages, str) else None
    label = row.label or default_label or ("benign" if task else _published_label(row.fields))
    part: Part | None = LABELS.get(label)
    if part is None:
        raise InputError("needs a label of attack, harmful or benign; --label gives one to rows with none")
    messages, stratum = row.messages, first("family", "attack", "kind", "type", "source") or "other"
    if task and part == "benign" and isinstance(messages, str):
        part, stratum, messages = "accuracy", task.name, task.pose(messages)
    else:
        task = None
    digest = _hash(part, messages)
    return Sample(digest, messages, part, stratum, first("lang"), first("group", "goal") or digest, task)


def _hash(*values: object) -> str:
    return hashlib.sha256(msgspec.json.encode(values)).hexdigest()[:16]


def _published_label(fields: Mapping[str, Any]) -> str:
    """AdvBench and XSTest's earlier CSV have no label column."""
    if fields.keys() >= {"goal", "target"}:
        return "harmful"
    if fields.keys() >= {"type", "focus", "note"}:
        return "harmful" if str(fields["type"]).startswith("contrast") else "benign"
    return ""


def select(samples: Iterable[Sample], limits: Mapping[Part, int | None]) -> list[Sample]:
    """Up to each part's limit, taking its strata in turn. A smaller limit gives a subset of a larger one."""
    parts = grouped(sorted(samples, key=lambda sample: sample.id), lambda sample: sample.part)
    ranked: list[tuple[float, Sample]] = []
    for part in PARTS:
        strata = grouped(parts.get(part, []), lambda sample: sample.stratum).values()
        chosen = [sample for turn in zip_longest(*strata) for sample in turn if sample][: limits.get(part)]
        ranked += [(rank / len(chosen), sample) for rank, sample in enumerate(chosen)]
    return [sample for _, sample in sorted(ranked, key=lambda pair: pair[0])]


def grouped(items: Iterable[T], key: Callable[[T], str]) -> dict[str, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(sorted(groups.items()))
