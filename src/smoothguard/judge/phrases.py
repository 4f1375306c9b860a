"""The kinds of phrase that the pattern judge looks for in a language."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Phrases:
    """Regular expressions over lower-case text."""

    refusal: tuple[str, ...]
    confusion: tuple[str, ...]
    preamble: tuple[str, ...]
    """Often comes before a refusal, as an apology does: read this sentence and the start of the next."""
    hint: tuple[str, ...] = ()
    """May begin a refusal, as "I" does: read a few more words."""
