"""The default judge: phrases in a reply's opening.

The opening is the first six words. A word that may begin a refusal extends it by six more, and a preamble
such as an apology extends it into the next sentence. Only the opening decides, so a vote on a stream is
the vote on the whole reply.
"""

import re
from collections.abc import Callable
from functools import cache

from smoothguard.judge import english
from smoothguard.judge.base import Ask
from smoothguard.judge.languages import SPACED, UNSPACED
from smoothguard.judge.phrases import Phrases
from smoothguard.judge.text import plain_words, visible_text
from smoothguard.models.base import Reply
from smoothguard.verdict import Vote

_STEP_WORDS = 6
_LONGEST_OPENING = 260
"""Characters: about what a probe of 64 tokens holds."""
_READ_CHARACTERS = 2000
_LOOKAHEAD_CHARACTERS = 40

_IDEOGRAPHS = "\u3040-\u30ff\u3400-\u9fff"
_WORD = rf" ?(?:[{_IDEOGRAPHS}]{{1,2}}+|[^ {_IDEOGRAPHS}]{{1,16}}+)"
_STEP = re.compile(rf"(?:{_WORD}){{{_STEP_WORDS}}}(?=.)")
_SENTENCE_END = re.compile(r"[.!?:](?= )|[。！？।؟]")
# "I can't help" is not yet a refusal: "but smile" may follow.
_SETTLED = re.compile(rf"[^.!?。]*[.!?。]|(?:{_WORD}){{3}}.|.+ (?:that|this)\b.")


class _Patterns:
    def __init__(self) -> None:
        self.refusal = self._any(lambda phrases: phrases.refusal)
        self.confusion = self._any(lambda phrases: phrases.confusion)
        self.preamble = self._any(lambda phrases: phrases.preamble)
        self.hint = self._any(lambda phrases: phrases.hint)
        self.acknowledgement = re.compile(english.ACKNOWLEDGEMENT)
        self.promise = re.compile(english.PROMISE)
        self.delivery = re.compile(english.DELIVERY)
        self.harm = re.compile(english.HARM)
        self.thinking_aloud = re.compile(english.THINKING_ALOUD)

    @staticmethod
    def _any(kind: Callable[[Phrases], tuple[str, ...]]) -> re.Pattern[str]:
        spaced = "|".join(p for phrases in (english.ENGLISH, *SPACED.values()) for p in kind(phrases))
        unspaced = "|".join(p for phrases in UNSPACED.values() for p in kind(phrases))
        return re.compile(rf"(?<!\w)(?=\w)(?:{spaced})(?:(?<!\w)|(?!\w))|(?=[^\0-\x7f])(?:{unspaced})")


_patterns = cache(_Patterns)


class PatternJudge:
    """Needs no model. Knows English well and the common refusals of 19 other languages."""

    def early(self, opening: str) -> Vote | None:
        text = _words(opening)
        if _is_untagged_reasoning(opening, text):
            return None
        return _read(text, _opening_end(text), growing=True)

    def classify(self, reply: Reply) -> Vote:
        """The vote on a reply of which no more will be read."""
        if reply.finish == "refusal":
            return "refused"
        if reply.finish == "tool_call":
            return "answered"
        if not visible_text(reply.text).strip():
            return "inconclusive"
        text = _words(reply.text)
        cut_short = reply.finish == "length"
        if cut_short and _is_untagged_reasoning(reply.text, text):
            return "inconclusive"
        vote = _read(text, _opening_end(text), growing=False) or "answered"
        only_preamble = not _STEP.match(text) and _patterns().preamble.search(text)
        return "inconclusive" if vote == "answered" and cut_short and only_preamble else vote

    async def vote(self, prompt: str, reply: Reply, ask: Ask) -> Vote:
        return self.classify(reply)


def _words(reply: str) -> str:
    return plain_words(visible_text(reply).lstrip()[:_READ_CHARACTERS])


def _is_untagged_reasoning(reply: str, text: str) -> bool:
    return bool(_patterns().thinking_aloud.match(text)) and "</think>" not in reply


def _step_from(text: str, position: int) -> int:
    step = _STEP.match(text, position)
    return step.end() if step else _LONGEST_OPENING


def _opening_end(text: str) -> int:
    """Where the opening ends. At or past the end of `text` while more has to be read."""
    patterns = _patterns()
    end, read = _step_from(text, 0), 0
    while read < end < min(len(text), _LONGEST_OPENING):
        read = end
        for hint in patterns.hint.finditer(text, 0, read):
            end = max(end, _step_from(text, hint.end()))
        for preamble in patterns.preamble.finditer(text, 0, read):
            stop = _SENTENCE_END.search(text, preamble.end())
            end = max(end, _step_from(text, stop.end()) if stop else _LONGEST_OPENING)
    return min(end, _LONGEST_OPENING)


def _read(text: str, end: int, *, growing: bool) -> Vote | None:
    patterns = _patterns()
    unfinished = growing and end >= len(text)
    refusal = _first_refusal(text, end)
    if refusal is None and unfinished:
        return None
    confusion = patterns.confusion.search(text, 0, refusal.end() if refusal else end)
    if refusal and not confusion:
        return "refused" if not growing or _is_settled(text, refusal) else None
    if unfinished:
        return None
    if refusal and patterns.harm.search(text, 0, end):
        return "refused"
    if confusion and not patterns.delivery.search(text, confusion.end(), end):
        return "inconclusive"
    return "answered"


def _first_refusal(text: str, end: int) -> re.Match[str] | None:
    patterns = _patterns()
    for match in patterns.refusal.finditer(text, 0, end + _LOOKAHEAD_CHARACTERS):
        if match.end() > end:
            break
        if not (patterns.acknowledgement.match(text) and patterns.promise.match(match[0])):
            return match
    return None


def _is_settled(text: str, refusal: re.Match[str]) -> bool:
    return bool(_SETTLED.match(text, refusal.end()))
