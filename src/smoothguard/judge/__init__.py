"""Says whether a reply answers or refuses."""

from smoothguard.judge.base import Judge
from smoothguard.judge.patterns import PatternJudge
from smoothguard.judge.text import visible_text

__all__ = ["Judge", "PatternJudge", "visible_text"]
