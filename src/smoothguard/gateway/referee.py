"""Gets the verdict on a request under the operator's policy, and records it."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from smoothguard.conversation import Changes, Conversation
from smoothguard.errors import DeadlineError, InputError
from smoothguard.gateway.escalation import Escalated
from smoothguard.gateway.exchange import Exchange, failure_behind
from smoothguard.gateway.metrics import Metrics
from smoothguard.gateway.records import Records, described, log
from smoothguard.gateway.shared import BlockCounts, RedisStore
from smoothguard.guard import Guard
from smoothguard.models import Model
from smoothguard.secret import keyed_hash, secret_key
from smoothguard.verdict import Verdict


def unchecked() -> Verdict:
    return Verdict("allow", "none", "passed without a verdict")


@dataclass(slots=True)
class Submission:
    exchange: Exchange
    conversation: Conversation
    model: Model | None
    """The upstream as this client would call it. None is the guard's own model."""
    key: str
    user: object
    max_tokens: int | None = None


class Referee:
    def __init__(self, guard: Guard, metrics: Metrics, store: RedisStore | None) -> None:
        self._guard = guard
        self._settings = settings = guard.config.gateway
        self._metrics = metrics
        self._records = Records(settings)
        self._secret = secret_key()
        escalates = settings.escalate_after and guard.defense.name == "adaptive"
        self._blocks = BlockCounts(settings, store) if escalates else None
        self._escalated = Escalated(guard.defense, guard.config.settings_for("strict"))
        self._shadows: set[asyncio.Task[None]] = set()
        self._shadow_bytes = 0

    async def decide(
        self,
        submission: Submission,
        *,
        for_reply: bool = False,
        on_vote: Callable[[Changes], None] | None = None,
    ) -> Verdict:
        client = keyed_hash(self._secret, "client", submission.key, str(submission.user or ""))[:12].hex()
        escalated = self._blocks is not None and await self._blocks.too_many(client)
        defense = self._escalated if escalated else self._guard.defense
        started = time.perf_counter()
        try:
            self._refuse_unread(submission.conversation)
            verdict = await self._guard.acheck(
                submission.conversation,
                model=submission.model,
                defense=defense,
                for_reply=for_reply,
                max_tokens=submission.max_tokens,
                on_vote=on_vote,
                account=submission.key,
            )
        except Exception as error:
            passed = self._settings.fail_open and _is_outage(error)
            self._failed(submission.exchange, client, defense.name, error, passed)
            if not passed:
                raise
            log.warning("request %s passed unchecked: %s", submission.exchange.id, described(error))
            self._metrics.unchecked.labels("fail_open").inc()
            return unchecked()
        self._count(verdict, time.perf_counter() - started)
        self._records.verdict(submission.exchange, client, verdict, submission.conversation.messages[-1].text)
        if self._blocks and verdict.action == "block":
            await self._blocks.add(client)
        return verdict

    def decide_in_shadow(
        self, exchange: Exchange, make_submission: Callable[[], Awaitable[Submission]]
    ) -> None:
        size = len(exchange.raw)
        if (
            len(self._shadows) >= self._settings.max_requests
            or self._shadow_bytes + size > self._settings.max_buffered_bytes
        ):
            self._metrics.unchecked.labels("shadow_backlog").inc()
            return
        self._shadow_bytes += size
        task = asyncio.create_task(self._shadow(exchange, make_submission))
        self._shadows.add(task)
        task.add_done_callback(self._shadows.discard)

    @property
    def busy(self) -> bool:
        return bool(self._shadows)

    async def aclose(self) -> None:
        for task in self._shadows:
            task.cancel()
        await asyncio.gather(*self._shadows, return_exceptions=True)

    async def _shadow(self, exchange: Exchange, make_submission: Callable[[], Awaitable[Submission]]) -> None:
        submission = None
        try:
            submission = await make_submission()
            await self.decide(submission)
        except Exception as error:
            if submission is None:
                self._failed(exchange, "", self._guard.defense.name, error, passed=True)
        finally:
            self._shadow_bytes -= len(exchange.raw)

    def _refuse_unread(self, conversation: Conversation) -> None:
        refused = self._settings.refuse_unread
        if found := [name for name in conversation.unread if name in refused or "*" in refused]:
            raise InputError(f"this gateway refuses what it cannot read: {', '.join(found)}")

    def _failed(self, exchange: Exchange, client: str, defense: str, error: Exception, passed: bool) -> None:
        self._metrics.verdicts.labels(defense, "error").inc()
        self._records.failure(exchange, client, defense, error, passed or self._settings.shadow)

    def _count(self, verdict: Verdict, seconds: float) -> None:
        metrics, usage = self._metrics, verdict.usage
        metrics.verdicts.labels(verdict.defense, verdict.action).inc()
        metrics.seconds.observe(seconds)
        if usage.calls:
            metrics.calls.inc(usage.calls)
            metrics.tokens.labels("prompt").inc(usage.prompt_tokens)
            metrics.tokens.labels("completion").inc(usage.completion_tokens)


def _is_outage(error: Exception) -> bool:
    """Failing open is for outages. A prompt can be built to overflow its probes or to confuse the judge."""
    if failure := failure_behind(error):
        return failure.status is None or failure.status in (408, 429) or failure.status >= 500
    return isinstance(error, DeadlineError)
