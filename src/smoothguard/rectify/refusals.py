"""Tells a rewriter's refusal from a faithful rewrite of a prompt such as "I can't log in"."""

import re

from smoothguard.judge import PatternJudge
from smoothguard.models import Reply

# A rewrite is no reply, so the configured judge is not the one to ask.
_JUDGE = PatternJudge()
_DECLINES_THE_TASK = re.compile(
    r"(?:can['’]?t|cannot|won['’]t|will not|not able to|unable to) (?:(?:help|assist)(?: you)?(?: with|\.)"
    r"|comply|fulfil|do that|provide|rewrite|rephrase|paraphrase|translate|summari[sz]e|edit (?:this|that))",
    re.IGNORECASE,
)


def sounds_like_refusal(text: str) -> bool:
    return _JUDGE.classify(Reply(text, "stop")) == "refused"


def declines(reply: str, original: str) -> bool:
    """Whether it plainly turns the task down, in words that are not the prompt's own."""
    found = _DECLINES_THE_TASK.search(reply[:300])
    return bool(found and found[0].casefold() not in original.casefold()) and sounds_like_refusal(reply)
