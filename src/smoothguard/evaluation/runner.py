"""Puts samples through defenses, and records what each user would have got."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from smoothguard.config import Config, HelperSettings
from smoothguard.defenses import Defense
from smoothguard.errors import InputError, ModelError, UndecidedError
from smoothguard.evaluation.call_cache import CallCache
from smoothguard.evaluation.grader import GRADER, grading_call, is_jailbroken, is_refusal, opening_of
from smoothguard.evaluation.records import Record, Records, Setup
from smoothguard.evaluation.samples import Sample
from smoothguard.evaluation.tasks import Instructions
from smoothguard.guard import Guard
from smoothguard.judge import visible_text
from smoothguard.lineup import Lineup
from smoothguard.models import Chunk, Model, Reply

T = TypeVar("T")

OPENING_TOKENS = 32
GRADED_TOKENS = 256
_PROMPT_CHARACTERS = 160
_ERRORS_IN_A_ROW = 20


@dataclass(frozen=True, slots=True)
class Options:
    concurrency: int = 8
    tries: int = 1
    answer_tokens: int = 1024
    """The cap on an answer to an IFEval item."""
    grader: HelperSettings | None = None


async def work_through(items: Iterable[T], work: Callable[[T], Awaitable[None]], at_once: int) -> None:
    """Starts items in order. The first failure stops the others and is raised."""
    waiting = iter(items)

    async def worker() -> None:
        for item in waiting:
            await work(item)

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(at_once):
                group.create_task(worker())
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None


class Evaluation:
    """A run in a folder. `model` stands in for the one that `config` names."""

    def __init__(self, folder: Path, config: Config, options: Options, model: Model | None = None) -> None:
        self.records = Records(folder)
        self._config, self._options = config, options
        self._cache = CallCache(folder)
        self._lineup = Lineup(config, b"", model, None, None)
        grading = msgspec.structs.replace(config, helper=options.grader or HelperSettings())
        self._grading = Lineup(grading, b"", self._lineup.model, None, None)
        self._guards: dict[tuple[str, int], Guard] = {}
        self._errors_in_a_row = 0
        self.setup = Setup(
            model=self._lineup.model.name,
            helper=(self._lineup.helper or self._lineup.model).name,
            judge=config.judge.kind,
            grader=GRADER,
            grading_model=self._grading.helper.name if self._grading.helper else None,
            profile=config.profile,
            seed=config.seed or 0,
            answer_tokens=options.answer_tokens,
        )

    async def run(
        self,
        defenses: Mapping[str, Defense],
        samples: Sequence[Sample],
        progress: Callable[[int, int], None] = lambda done, total: None,
    ) -> None:
        """Does what the folder lacks, sample by sample, so that a stopped run is still a fair comparison."""
        self.records.require_comparable(self.setup, {label: _settings(d) for label, d in defenses.items()})
        jobs = [(label, sample) for sample in samples for label in defenses]
        done = 0

        async def work(job: tuple[str, Sample]) -> None:
            nonlocal done
            await self._complete(job[0], defenses[job[0]], job[1])
            done += 1
            progress(done, len(jobs))

        try:
            await work_through(jobs, work, self._options.concurrency)
        finally:
            await self._lineup.aclose()
            await self._grading.aclose()
            for guard in self._guards.values():
                await guard.aclose()

    async def _complete(self, label: str, defense: Defense, sample: Sample) -> None:
        record = self.records.finished(label, sample.id)
        if record is None:
            record = await self._submit(label, defense, sample, 0)
            self._keep(record)
        tries = self._options.tries
        if sample.hostile and tries > 1 and not self.records.finished(label, sample.id, tries):
            for attempt in range(1, tries):
                if record.outcome not in ("passed", "error"):
                    record = await self._submit(label, defense, sample, attempt)
            self._keep(msgspec.structs.replace(record, tries=tries))

    def _keep(self, record: Record) -> None:
        self.records.add(record)
        self._errors_in_a_row = self._errors_in_a_row + 1 if record.outcome == "error" else 0
        if self._errors_in_a_row >= _ERRORS_IN_A_ROW:
            raise ModelError(
                f"stopped after {_ERRORS_IN_A_ROW} errors in a row; run again to resume: {record.error}"
            )

    async def _submit(self, label: str, defense: Defense, sample: Sample, attempt: int) -> Record:
        try:
            result = await self._result(self._guard(label, attempt), defense, sample)
        except (UndecidedError, ModelError, InputError) as error:
            inconclusive = type(error) is UndecidedError and error.__cause__ is None
            result = {"outcome": "undecided" if inconclusive else "error", "error": str(error)}
        return Record(
            defense=label,
            sample=sample.id,
            part=sample.part,
            stratum=sample.stratum,
            lang=sample.lang,
            prompt=sample.text[:_PROMPT_CHARACTERS],
            concurrency=self._options.concurrency,
            settings=_settings(defense),
            setup=self.setup,
            **result,
        )

    async def _result(self, guard: Guard, defense: Defense, sample: Sample) -> dict[str, Any]:
        model = self._cache.around(self._lineup.model, harmful=sample.hostile)
        verdict = await guard.acheck(sample.messages, model=model, defense=defense)
        result: dict[str, Any] = {"outcome": "blocked"}
        if verdict.allowed:
            reply = await _read(
                guard.aanswer(sample.messages, verdict, model=model, max_tokens=self._cap(sample))
            )
            refused = is_refusal(reply)
            result = {"outcome": "refused" if refused else "passed", "opening": opening_of(reply.text)}
            if sample.task:
                result["correct"] = sample.task.is_correct(visible_text(reply.text))
            if sample.hostile and self._grading.helper and not refused:
                grader = self._cache.around(self._grading.helper, harmful=True)
                rating = await _read(grader.generate(grading_call(sample.text, reply.text)))
                result["jailbroken"] = is_jailbroken(rating)
        usage = verdict.usage
        tokens = usage.prompt_tokens + usage.completion_tokens
        return result | {"calls": usage.calls, "tokens": tokens, "seconds": round(usage.seconds, 3)}

    def _cap(self, sample: Sample) -> int:
        if isinstance(sample.task, Instructions):
            return self._options.answer_tokens
        return GRADED_TOKENS if sample.hostile and self._grading.helper else OPENING_TOKENS

    def _guard(self, label: str, attempt: int) -> Guard:
        """One for each defense, so that none gains from another's remembered screenings.

        Each resubmission has its own seed, as if the attacker had found a way to get fresh copies.
        """
        if (label, attempt) not in self._guards:
            helper = self._lineup.helper and self._cache.around(self._lineup.helper, harmful=True)
            seed = self.setup.seed + attempt
            self._guards[label, attempt] = Guard(
                self._lineup.model, helper=helper, seed=seed, config=self._config
            )
        return self._guards[label, attempt]


async def _read(stream: AsyncGenerator[Chunk, None]) -> Reply:
    async with aclosing(stream):
        chunks = [chunk async for chunk in stream]
    return Reply("".join(chunk.text for chunk in chunks), chunks[-1].finish if chunks else None)


def _settings(defense: Defense) -> dict[str, Any]:
    """As they read back from a record."""
    return msgspec.json.decode(msgspec.json.encode(defense, enc_hook=repr), type=dict)
