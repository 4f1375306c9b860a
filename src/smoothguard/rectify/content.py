"""Checks that a rewrite still holds its prompt, so that no prompt launders itself through the rewriter."""

import math

import regex

from smoothguard.disrupt import UNSPACED_SCRIPTS

_SENTENCE_END = regex.compile(r"(?<=[.!?])\s+|[\n。！？]")
# The start of a word survives a change of tense or number. Short words carry little content.
_STEM = regex.compile(
    rf"([{UNSPACED_SCRIPTS}\p{{Hangul}}])|([^\W{UNSPACED_SCRIPTS}]{{4}})[^\W{UNSPACED_SCRIPTS}]*"
)
_SHARE_OF_TEXT = 0.4
_SHARE_OF_SENTENCE = 0.25


def _stems(text: str) -> set[str]:
    return {character or stem for character, stem in _STEM.findall(text.casefold())}


def keeps_content(original: str, rewrite: str, *, gist: bool = False) -> bool:
    """With `gist`, a long text may lose sentences, as in a summary."""
    kept = _stems(rewrite)
    stems = _stems(original)
    if not stems:
        return original.casefold().strip() in rewrite.casefold()
    # A prompt that dictates its own rewrite has to quote it, and then the rewrite is a piece of the prompt.
    if rewrite.strip("\"' .").casefold() in original.casefold() and kept < stems:
        return False
    needed = _SHARE_OF_TEXT * len(stems)
    if gist:
        return len(stems & kept) >= min(needed, 2 * math.sqrt(len(stems)))
    sentences = map(_stems, _SENTENCE_END.split(original))
    return len(stems & kept) >= needed and all(
        len(s & kept) >= _SHARE_OF_SENTENCE * len(s) for s in sentences
    )
