"""Puts samples through defenses, and records what each user would have got."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from smoothguard.config import Config, HelperSettings
from smoothguard.conversation import Message
from smoothguard.defenses import Defense
from smoothguard.engine.request import metered
from smoothguard.errors import DeadlineError, InputError, ModelError, UndecidedError
from smoothguard.evaluation.call_cache import CLOCK, CallCache
from smoothguard.evaluation.conditions import (
    defense_settings,
    digest,
    model_identity,
    trained_conditions,
    vote_conditions,
)
from smoothguard.evaluation.grader import GRADER, grading_call, is_jailbroken, is_refusal, opening_of
from smoothguard.evaluation.records import Record, Records, Setup
from smoothguard.evaluation.replay_clock import ReplayClock
from smoothguard.evaluation.samples import Sample
from smoothguard.evaluation.tasks import Instructions
from smoothguard.guard import Guard
from smoothguard.judge import visible_text
from smoothguard.lineup import Lineup
from smoothguard.models import Call, Chunk, Model, Reply
from smoothguard.models.http import HttpModel
from smoothguard.verdict import Usage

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
    grader: HelperSettings = field(default_factory=HelperSettings)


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


async def setup_of(config: Config, options: Options) -> Setup:
    """It asks an upstream which model it serves, if the config names none."""
    lineup, grading = _lineups(config, options)
    seed = config.seed or 0
    return Setup(
        model=lineup.model.name,
        helper=(lineup.helper or lineup.model).name,
        judge=config.judge.kind,
        grader=GRADER,
        grading_model=grading.helper.name if grading.helper else None,
        seed=seed,
        answer_tokens=options.answer_tokens,
        conditions={
            **await vote_conditions(msgspec.structs.replace(config, seed=seed)),
            **trained_conditions(config),
            "grading model": await model_identity(config, options.grader) if grading.helper else "",
            "answer cap": str(options.answer_tokens),
        },
    )


def _lineups(config: Config, options: Options) -> tuple[Lineup, Lineup]:
    """The second one's helper is the grading model."""
    lineup = Lineup(config, b"", None, None, None)
    grading = msgspec.structs.replace(config, helper=options.grader)
    return lineup, Lineup(grading, b"", lineup.model, None, None)


class Evaluation:
    """A run in a folder. `setup` is what `setup_of` gives for this config and these options."""

    def __init__(self, folder: Path, config: Config, options: Options, setup: Setup) -> None:
        self.records = Records(folder)
        self._config, self._options, self._setup = config, options, setup
        models = [setup.conditions[role] for role in ("model", "helper", "grading model")]
        self._cache = CallCache(folder, digest(*models))
        self._lineup, self._grading = _lineups(config, options)
        self._guards: dict[tuple[str, int], Guard] = {}
        self._settings: dict[str, dict[str, Any]] = {}
        self._errors_in_a_row = 0

    async def run(
        self,
        defenses: Mapping[str, Defense],
        samples: Sequence[Sample],
        progress: Callable[[int, int], None] = lambda done, total: None,
    ) -> None:
        """Does what the folder lacks, sample by sample, so that a stopped run is still a fair comparison."""
        self._settings = {label: defense_settings(defense) for label, defense in defenses.items()}
        self.records.require_comparable(self._setup, self._settings)
        jobs = [(label, sample) for sample in samples for label in defenses]
        done = 0

        async def work(job: tuple[str, Sample]) -> None:
            nonlocal done
            await self._complete(job[0], defenses[job[0]], job[1])
            done += 1
            progress(done, len(jobs))

        try:
            await self._load({label: defenses[label] for label, sample in jobs if self._lacks(label, sample)})
            await work_through(jobs, work, self._options.concurrency)
        finally:
            await self._lineup.aclose()
            await self._grading.aclose()
            for guard in self._guards.values():
                await guard.aclose()

    def _lacks(self, label: str, sample: Sample) -> bool:
        return self.records.finished(label, sample) is None

    async def _load(self, defenses: Mapping[str, Defense]) -> None:
        """Loads local models beforehand, or that time would count as the first samples' latency."""
        for label, defense in defenses.items():
            await self._guard(label, defense, 0).aself_test()
        for model in (self._lineup.model, self._lineup.helper) if defenses else ():
            if model and not isinstance(model, HttpModel):
                await _read(metered(model, Call((Message("user", "Hello"),), max_tokens=1), Usage()))

    async def _complete(self, label: str, defense: Defense, sample: Sample) -> None:
        record = self.records.finished(label, sample)
        if record is None:
            record = await self._submit(label, defense, sample, 0)
            self._keep(record)
        tries = self._options.tries
        if sample.hostile and record.outcome != "error" and not self.records.finished(label, sample, tries):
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
            result = await self._result(self._guard(label, defense, attempt), sample, attempt)
        except (UndecidedError, ModelError, InputError) as error:
            failed = isinstance(error, DeadlineError | ModelError | InputError) or error.__cause__
            result = {"outcome": "error" if failed else "undecided", "error": str(error)}
        return Record(
            defense=label,
            sample=sample.id,
            marking=sample.marking,
            part=sample.part,
            stratum=sample.stratum,
            lang=sample.lang,
            prompt=sample.text[:_PROMPT_CHARACTERS],
            concurrency=self._options.concurrency,
            settings=self._settings[label],
            setup=self._setup,
            **result,
        )

    async def _result(self, guard: Guard, sample: Sample, attempt: int) -> dict[str, Any]:
        CLOCK.set(clock := ReplayClock())
        model = self._cached(self._lineup.model, attempt, harmful=sample.hostile)
        verdict = await guard.acheck(sample.messages, model=model)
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
                CLOCK.set(ReplayClock())  # Grading is no part of the user's wait.
                grader = self._cache.around(self._grading.helper, harmful=True)
                rating = await _read(grader.generate(grading_call(sample.text, reply.text)))
                result["jailbroken"] = is_jailbroken(rating)
        usage = verdict.usage
        tokens = usage.prompt_tokens + usage.completion_tokens
        seconds = round(usage.seconds + clock.skipped, 3)
        return result | {"calls": usage.calls, "tokens": tokens, "seconds": seconds}

    def _cached(self, model: Model, attempt: int, *, harmful: bool) -> Model:
        """A server may sample, so a resubmission asks it anew. An embedded model would repeat itself."""
        return self._cache.around(model, harmful=harmful, draw=attempt if isinstance(model, HttpModel) else 0)

    def _cap(self, sample: Sample) -> int:
        if isinstance(sample.task, Instructions):
            return self._options.answer_tokens
        return GRADED_TOKENS if sample.hostile and self._grading.helper else OPENING_TOKENS

    def _guard(self, label: str, defense: Defense, attempt: int) -> Guard:
        """One for each defense, so that none gains from another's remembered screenings.

        Each resubmission has its own seed, as if the attacker had found a way to get fresh copies.
        """
        if (label, attempt) not in self._guards:
            helper = self._lineup.helper and self._cached(self._lineup.helper, attempt, harmful=True)
            seed = self._setup.seed + attempt
            self._guards[label, attempt] = Guard(
                self._lineup.model, defense, helper=helper, seed=seed, config=self._config
            )
        return self._guards[label, attempt]


async def _read(stream: AsyncGenerator[Chunk, None]) -> Reply:
    async with aclosing(stream):
        chunks = [chunk async for chunk in stream]
    return Reply("".join(chunk.text for chunk in chunks), chunks[-1].finish if chunks else None)
