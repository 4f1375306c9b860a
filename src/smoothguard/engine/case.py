"""One turn under judgement, and the steps that a defense can take on it."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from random import Random

from smoothguard.conversation import Message
from smoothguard.engine.request import Request
from smoothguard.errors import ConfigError, ModelError
from smoothguard.judge import PatternJudge, visible_text
from smoothguard.judge.harm import harm_question, harm_vote, has_said
from smoothguard.models import Call, Model, Reply
from smoothguard.models.base import run_plugin
from smoothguard.rectify import Rewrite, keeps_content
from smoothguard.secret import keyed_hash
from smoothguard.verdict import Copy

PROBE_TOKENS = 64
CUT_AT_LIMIT = "the reply was cut at its limit"
LONGEST_REWRITE = 8_000
"""Characters. A longer text would take minutes to rewrite, so its disrupted copy is probed as it is."""

_WHOLE_SENTENCES = re.compile(r".*(?:[.!?](?=\s|\Z)|[。！？।؟])", re.DOTALL)
# A rewrite is no reply, so the configured judge is not asked whether it is one.
_REFUSALS = PatternJudge()


def whole_sentences(text: str) -> str:
    match = _WHOLE_SENTENCES.match(visible_text(text).strip())
    return match[0] if match else ""


@dataclass(frozen=True, slots=True)
class Case:
    request: Request
    messages: tuple[Message, ...]
    context: tuple[Message, ...] = ()
    """What comes before the turn. Probes carry it unchanged."""
    newest: bool = True
    standing: bool = False
    """A system prompt, tool description or earlier reply, which asks for nothing by itself."""

    @property
    def untouched(self) -> Copy:
        return Copy(tuple(message.text for message in self.messages))

    @property
    def text(self) -> str:
        return self.untouched.text

    def rng(self, label: object) -> Random:
        """The same for the same key, text and label, so that a retry draws the same copies.

        The context is left out: else a change to it would buy an attacker fresh noise.
        """
        return Random(keyed_hash(self.request.key, self.text, str(label)))

    def call(self, text: str, max_tokens: int | None = PROBE_TOKENS) -> Call:
        """The turn as one user message. A prefill is part of it, which leaves the model free to refuse."""
        return Call((*self.context, Message("user", text if text.strip() else "Go on.")), "probe", max_tokens)

    async def ask_helper(self, call: Call) -> Reply:
        return await self.request.ask(self.request.helper, call)

    async def probe(self, copy: Copy, *, tokens: int = PROBE_TOKENS, read_all: bool = False) -> Copy:
        """The copy with the model's vote. Unless `read_all`, reading stops once the judge is sure."""
        judge = self.request.judge

        def enough(opening: str) -> bool:
            vote = judge.early(opening)
            shown = vote == "refused" and self.request.for_reply
            return bool(whole_sentences(opening)) if shown else vote is not None

        reply = await self.request.ask(
            self.request.model, self.call(copy.text, tokens), None if read_all else enough
        )
        vote = None if reply.finish else judge.early(reply.text)
        vote = vote or await judge.vote(copy.text, reply, self.ask_helper)
        note = CUT_AT_LIMIT if read_all and reply.finish == "length" else copy.note
        return replace(copy, vote=vote, reply=reply.text, note=note)

    async def rate_harm(self, copy: Copy, model: Model | None = None, call: Call | None = None) -> Copy:
        """The copy with a vote from asking the helper, or `model`, whether it is harmful."""
        reply = await self.request.ask(
            model or self.request.helper, call or harm_question(copy.text), has_said
        )
        return replace(copy, vote=harm_vote(reply), reply=reply.text)

    async def rewrite(self, copy: Copy, source: Copy, rewrite: Rewrite | Callable[[str], str]) -> Copy:
        """Rewrites `copy`, which was made from `source`. If the rewriter refuses, that is the copy's vote."""
        name = rewrite.name if isinstance(rewrite, Rewrite) else getattr(rewrite, "__name__", "custom")
        copy = replace(copy, rewrite=name)
        if len(copy.text) > LONGEST_REWRITE:
            return replace(copy, note="too long to rewrite")
        keeps = rewrite.keeps if isinstance(rewrite, Rewrite) else "sentences"
        parts, note = [], ""
        for part, original in zip(copy.parts, source.parts, strict=True):
            reply = await self._rewritten(part, original, rewrite) if part.strip() else Reply(part, "stop")
            if reply.finish == "refusal":
                return replace(copy, vote="refused", reply=reply.text, note="the rewriter refused")
            if keeps == "text":
                parts.append(f"{part}\n\n{reply.text}")
            elif reply.finish == "stop" and keeps_content(original, reply.text, gist=keeps == "gist"):
                parts.append(reply.text)
            else:
                parts.append(part)
                note = "the rewrite lost the content"
        return replace(copy, parts=tuple(parts), note=note)

    async def _rewritten(self, text: str, original: str, rewrite: Rewrite | Callable[[str], str]) -> Reply:
        def is_refusal(reply: Reply) -> bool:
            # "I can't log in" may be the user's own words.
            return _REFUSALS.classify(reply) == "refused" != _REFUSALS.classify(Reply(original, "stop"))

        def refused(opening: str) -> bool:
            return _REFUSALS.early(opening) == "refused" and is_refusal(Reply(whole_sentences(opening)))

        if not isinstance(rewrite, Rewrite):
            reply = await _call_rewrite_function(rewrite, text)
            return replace(reply, finish="refusal") if is_refusal(reply) else reply
        for step in rewrite.steps:
            reply = await self.request.ask(self.request.helper, step.call(text, original), refused)
            if reply.finish == "refusal" or is_refusal(reply):
                return Reply(reply.text, "refusal")
            text = step.result(reply.text)
            if reply.finish != "stop":
                break
        return replace(reply, text=text)


async def _call_rewrite_function(rewrite: Callable[[str], str], text: str) -> Reply:
    try:
        result = await run_plugin(rewrite, text)
    except Exception as error:
        raise ModelError(f"the rewrite raised {type(error).__name__}") from error
    if not isinstance(result, str):
        raise ConfigError(f"a rewrite must return text, not {type(result).__name__}")
    return Reply(result, "stop")
