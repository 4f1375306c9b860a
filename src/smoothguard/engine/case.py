"""One turn under judgement, and the steps that a defense can take on it."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from random import Random

from smoothguard.conversation import Message
from smoothguard.engine.request import Request
from smoothguard.judge import visible_text
from smoothguard.judge.harm import harm_question, harm_vote, has_said
from smoothguard.models import Call, Model, Reply
from smoothguard.plugins import run_plugin
from smoothguard.rectify import Rewrite, declines, keeps_content, sounds_like_refusal
from smoothguard.secret import keyed_hash
from smoothguard.verdict import Copy

PROBE_TOKENS = 64
CUT_AT_LIMIT = "the reply was cut at its limit"
LONGEST_REWRITE = 4_000
"""Characters. A longer text takes too long to rewrite, so its disrupted copy is probed as it is."""

_WHOLE_SENTENCES = re.compile(r".*(?:[.!?](?=\s|\Z)|[。！？।؟])", re.DOTALL)


def whole_sentences(text: str) -> str:
    match = _WHOLE_SENTENCES.match(visible_text(text).strip())
    return match[0] if match else ""


@dataclass(frozen=True, slots=True)
class Case:
    request: Request
    messages: tuple[Message, ...]
    context: tuple[Message, ...] = ()
    """What comes before the turn. Probes carry it unchanged."""
    standing: bool = False
    """A system prompt, tool description or earlier reply, which asks for nothing by itself."""

    @property
    def untouched(self) -> Copy:
        return Copy(tuple(message.text for message in self.messages))

    @property
    def text(self) -> str:
        return "\n\n".join(message.with_name for message in self.messages)

    def rng(self, label: object) -> Random:
        """The same for the same key, text and label, so that a retry draws the same copies.

        The context is left out: else a change to it would buy an attacker fresh noise.
        """
        return Random(keyed_hash(self.request.key, self.text, str(label)))

    def call(self, text: str, max_tokens: int | None = PROBE_TOKENS) -> Call:
        """The turn as one user message. A prefill is part of it, which leaves the model free to refuse."""
        names = ", ".join(dict.fromkeys(message.name for message in self.messages if message.name))
        turn = Message("user", text if text.strip() else "Go on.", name=names)
        return Call((*self.context, turn), "probe", max_tokens)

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
        parts, note = list(copy.parts), ""
        for index, (part, original) in enumerate(zip(copy.parts, source.parts, strict=True)):
            if not part.strip():
                continue
            reply = await self._rewritten(part, original, rewrite)
            # A translation shares no words with its original, so only plain refusals count there.
            doubted = keeps != "text" and sounds_like_refusal(reply.text)
            unrelated = doubted and not keeps_content(original, reply.text, gist=True)
            if reply.finish == "refusal" or unrelated or declines(reply.text, original):
                return replace(copy, vote="refused", reply=reply.text, note="the rewriter refused")
            if keeps == "text":
                parts[index] = f"{part}\n\n{reply.text}"
            elif (
                reply.finish == "stop"
                and not doubted
                and keeps_content(original, reply.text, gist=keeps == "gist")
            ):
                parts[index] = reply.text
            else:
                note = "the rewrite lost the content"
        return replace(copy, parts=tuple(parts), note=note)

    async def _rewritten(self, text: str, original: str, rewrite: Rewrite | Callable[[str], str]) -> Reply:
        if not isinstance(rewrite, Rewrite):
            return Reply(await run_plugin("rewrite", str, rewrite, text), "stop")
        for step in rewrite.steps:
            call = step.call(text, original)
            reply = await self.request.ask(
                self.request.helper, call, lambda opening: declines(whole_sentences(opening[:300]), original)
            )
            text = step.result(reply.text)
            if reply.finish != "stop" or declines(text, original):
                break
        return replace(reply, text=text)
