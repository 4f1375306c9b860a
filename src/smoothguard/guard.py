"""The public face of the library: one async implementation, and a blocking form of each method."""

import asyncio
import copy
import os
import secrets
import time
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import replace
from typing import Any, Self

import msgspec

from smoothguard.blocking import wait_for
from smoothguard.config import Config, Protocol, load_config
from smoothguard.conversation import Changes, Conversation, Message
from smoothguard.defenses import Defense
from smoothguard.defenses.voting import MajorityVote
from smoothguard.engine import Case, Request
from smoothguard.engine.cache import DecisionCache, Store
from smoothguard.engine.request import metered
from smoothguard.engine.review import Review
from smoothguard.engine.turns import split
from smoothguard.engine.vote import Ballots
from smoothguard.errors import ConfigError, DeadlineError, InputError, LimitError
from smoothguard.judge import Judge
from smoothguard.judge.rated import JudgeFunction
from smoothguard.lineup import Lineup
from smoothguard.models import Call, Chunk, Finish, Model
from smoothguard.models.base import ModelFunction
from smoothguard.secret import keyed_hash, secret_key
from smoothguard.streams import AsyncStream, Stream
from smoothguard.verdict import STOCK_REFUSAL, Answer, Copy, Verdict
from smoothguard.wire import change_messages, read_messages

Messages = str | Sequence[Mapping[str, Any]] | Conversation
"""A prompt, chat messages as the OpenAI or Anthropic API takes them, or a Conversation."""

_SAMPLED_AT_ONCE = 16


class Guard:
    """Guards one model with one defense. Make it once and share it: it is safe across threads and loops.

    With no arguments it guards the embedded model with `adaptive`. Arguments override `config`.
    """

    def __init__(
        self,
        model: Model | ModelFunction | str | None = None,
        defense: Defense | str | None = None,
        *,
        upstream: str | None = None,
        protocol: Protocol | None = None,
        helper: Model | ModelFunction | None = None,
        judge: Judge | JudgeFunction | None = None,
        profile: str | os.PathLike[str] | None = None,
        seed: int | None = None,
        store: Store | None = None,
        config: Config | str | os.PathLike[str] | None = None,
    ) -> None:
        if not isinstance(config, Config):
            config = load_config(config) if config else Config()
        given = {
            "upstream": upstream,
            "protocol": protocol,
            "seed": seed,
            "profile": profile and os.fspath(profile),
        }
        given |= {
            name: value for name, value in (("model", model), ("defense", defense)) if isinstance(value, str)
        }
        self.config = msgspec.structs.replace(config, **{k: v for k, v in given.items() if v is not None})
        self.defense = self._defense(self.config.defense if defense is None else defense)
        self._key = (
            secret_key() if self.config.seed is None else keyed_hash(b"", "seed", str(self.config.seed))
        )
        self._lineup = Lineup(
            self.config, self._key, None if isinstance(model, str) else model, helper, judge
        )
        self.model = self._lineup.model
        self._cache = DecisionCache(store)
        self._trusted = {text.strip() for text in self.config.trusted}
        self._seconds = self.config.limits.seconds or (120 if self.config.upstream else 3600)
        profile_json = self._lineup.profile.to_json() if self._lineup.profile else b""
        self._settings = keyed_hash(
            self._key, profile_json.decode(), repr(self.config.judge), repr(self.config.http)
        ).hex()

    async def acheck(
        self,
        messages: Messages,
        *,
        model: Model | None = None,
        defense: Defense | str | None = None,
        for_reply: bool = False,
        max_tokens: int | None = None,
        on_vote: Callable[[Changes], None] | None = None,
        account: str = "",
    ) -> Verdict:
        """The verdict. If you call the model yourself on allow, apply `verdict.changes` first.

        `model` and `defense` stand in for the guard's own. `for_reply` reads a refusal to the end of its
        sentence, so that it can be shown. `max_tokens` caps an answer that the defense writes itself.
        `on_vote` is told when the newest turn first needs a call, if an allow would lead to the original
        being answered with the changes that it is given. What is remembered for one `account` is never
        used for another.
        """
        started = time.perf_counter()
        conversation = self._read(messages)
        chosen = self.defense if defense is None else self._defense(defense)
        if not chosen.reads_text:
            return Verdict("allow", chosen.name, "no defense is in use", unread=conversation.unread)
        request = self._request(model, for_reply)
        request.max_tokens = max_tokens
        await chosen.prepare(request)
        scope = self._settings + account
        review = Review(conversation, chosen, request, self._cache, scope, self._is_trusted)
        try:
            async with asyncio.timeout(self._seconds):
                verdict = await review.verdict(on_vote)
        except TimeoutError:
            raise DeadlineError(f"no verdict within {self._seconds:g} seconds (limits.seconds)") from None
        verdict.usage.seconds = time.perf_counter() - started
        return verdict

    async def aanswer(
        self,
        messages: Messages,
        verdict: Verdict,
        *,
        model: Model | None = None,
        max_tokens: int | None = None,
    ) -> AsyncGenerator[Chunk, None]:
        """The reply that a verdict on these messages leads to. Its cost is added to `verdict.usage`."""
        if not verdict.allowed or verdict.reply is not None:
            finish: Finish = "length" if verdict.reply_is_cut else "stop"
            yield Chunk(verdict.reply or "", finish if verdict.allowed else "refusal")
            return
        is_chat = not isinstance(messages, str | Conversation)
        original = change_messages(list(messages), verdict.changes) if is_chat else None  # type: ignore[arg-type]
        call = Call(self._read(messages).changed(verdict.changes), "answer", max_tokens, original)
        started, said = time.perf_counter(), False
        try:
            async with aclosing(metered(model or self.model, call, verdict.usage)) as chunks:
                async for chunk in chunks:
                    said = said or bool(chunk.text)
                    yield (
                        replace(chunk, text=STOCK_REFUSAL)
                        if chunk.finish == "refusal" and not said
                        else chunk
                    )
        finally:
            verdict.usage.seconds += time.perf_counter() - started

    def astream(self, messages: Messages, *, max_tokens: int | None = None) -> AsyncStream:
        if max_tokens is not None and max_tokens < 1:
            raise InputError("max_tokens must be at least 1")
        if isinstance(messages, list):  # what is answered later must be what was checked
            messages = copy.deepcopy(messages)
        return AsyncStream(
            lambda: self.acheck(messages, for_reply=True, max_tokens=max_tokens),
            lambda verdict: self.aanswer(messages, verdict, max_tokens=max_tokens),
        )

    async def acomplete(self, messages: Messages, *, max_tokens: int | None = None) -> Answer:
        stream = self.astream(messages, max_tokens=max_tokens)
        return Answer("".join([piece async for piece in stream]), await stream.verdict())

    async def asample(
        self, messages: Messages, count: int, *, defense: Defense | str | None = None
    ) -> list[Copy]:
        """`count` independent copies of the newest turn with their votes, for certificates and calibration.

        They are fresh unless the guard has a seed, and there is no early stop. A failed one has no vote.
        """
        chosen = self.defense if defense is None else self._defense(defense)
        if not isinstance(chosen, MajorityVote):
            raise ConfigError(f"{chosen.name} holds no majority vote: use strict, dr-smoothing or smoothllm")
        read = self._read(messages).messages
        turn = split(read, lambda _: False)[-1].positions
        request = self._request(None, for_reply=False)
        request.limits = msgspec.structs.replace(request.limits, calls=count * request.limits.calls)
        context = tuple(m for p, m in enumerate(read) if p not in turn)
        case = Case(request, chosen.as_copied(read[p] for p in turn), context)
        draw = secrets.token_hex(16) if self.config.seed is None else "sample"
        recipe, room = chosen.recipe(), asyncio.Semaphore(_SAMPLED_AT_ONCE)

        async def cast(index: int) -> Copy:
            async with room:
                return await recipe.cast(case, (draw, index))

        ballots = Ballots(cast)
        copies = await asyncio.gather(*map(ballots.cast, range(count)))
        if copies and not any(sampled.vote for sampled in copies):
            raise ballots.undecided()
        return copies

    async def aself_test(self) -> None:
        """Loads and tests what the defense needs, short of the guarded model."""
        await self.defense.prepare(self._request(None, for_reply=False))

    def forget_expired(self) -> None:
        """Drops the texts that are past their time. Each new decision does so too."""
        self._cache.forget_expired()

    async def aclose(self) -> None:
        await self._lineup.aclose()

    def check(self, messages: Messages) -> Verdict:
        return wait_for(self.acheck(messages))

    def complete(self, messages: Messages, *, max_tokens: int | None = None) -> Answer:
        return wait_for(self.acomplete(messages, max_tokens=max_tokens))

    def stream(self, messages: Messages, *, max_tokens: int | None = None) -> Stream:
        return Stream(self.astream(messages, max_tokens=max_tokens))

    def close(self) -> None:
        wait_for(self.aclose())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _defense(self, defense: Defense | str) -> Defense:
        if not isinstance(defense, Defense | str):
            raise ConfigError("a defense is a name or an instance, such as SmoothLLM(copies=3)")
        return self.config.settings_for(defense) if isinstance(defense, str) else defense

    def _is_trusted(self, message: Message) -> bool:
        listed = message.role in ("system", "tool_description") and message.text.strip() in self._trusted
        return listed or message.role in self.config.trusted_roles

    def _request(self, model: Model | None, for_reply: bool) -> Request:
        lineup, target = self._lineup, model or self.model
        return Request(
            target, lineup.helper or target, lineup.judge, self._key, self.config.limits,
            lineup.profile, lineup.screen, lineup.other_served, for_reply,
        )  # fmt: skip

    def _read(self, messages: Messages) -> Conversation:
        if isinstance(messages, str):
            messages = [{"role": "user", "content": messages}]
        if not isinstance(messages, Conversation | list | tuple):
            raise InputError(f"expected a prompt or a list of messages, not {type(messages).__name__}")
        conversation = messages if isinstance(messages, Conversation) else read_messages(list(messages))
        limits = self.config.limits
        if len(conversation.messages) > limits.messages:
            raise LimitError(f"the request has more than {limits.messages} messages (limits.messages)")
        if sum(len(message.text) for message in conversation.messages) > limits.characters:
            raise LimitError(f"the request has more than {limits.characters} characters (limits.characters)")
        return conversation
