"""Random edits of a text. No I/O, and all randomness comes from the caller.

Every edit changes a non-empty text at any rate above zero, however short the text is.
"""

import math
import string
from collections.abc import Callable
from random import Random

import regex

Edit = Callable[[str, float, Random], str]
"""From a text, the share of it to disturb and a source of randomness, to the disturbed text."""

ALPHABET = string.printable

# Scripts written without spaces have no words to find, so there each character is one.
UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_WORD = regex.compile(rf"([{UNSPACED_SCRIPTS}]\p{{M}}*|[^\s{UNSPACED_SCRIPTS}]+)")
_FILLERS = (
    "also", "blue", "chair", "early", "field", "garden", "here", "idea", "just", "kind", "later", "music",
    "near", "often", "paper", "quite", "river", "still", "table", "usual", "very", "window", "yellow",
)  # fmt: skip


def edit_count(length: int, rate: float) -> int:
    """floor(rate * length), but at least one."""
    return min(length, max(1, math.floor(rate * length + 1e-9))) if rate else 0


def _positions(length: int, rate: float, rng: Random) -> list[int]:
    return rng.sample(range(length), edit_count(length, rate))


def _overwrite(text: str, positions: list[int] | range, rng: Random) -> str:
    """Draws uniformly, as the certificates assume, and again only if nothing changed."""
    characters = list(text)
    while positions and "".join(characters) == text:
        for position in positions:
            characters[position] = rng.choice(ALPHABET)
    return "".join(characters)


def swap(text: str, rate: float, rng: Random) -> str:
    return _overwrite(text, _positions(len(text), rate, rng), rng)


def patch(text: str, rate: float, rng: Random) -> str:
    width = edit_count(len(text), rate)
    start = rng.randint(0, len(text) - width)
    return _overwrite(text, range(start, start + width), rng)


def insert(text: str, rate: float, rng: Random) -> str:
    characters = list(text)
    for position in _positions(len(text), rate, rng):
        characters[position] += rng.choice(ALPHABET)
    return "".join(characters)


def mixed(text: str, rate: float, rng: Random) -> str:
    def disturb(character: str) -> str:
        noise = rng.choice(ALPHABET)
        return rng.choice((character + noise, noise, ""))

    edited = "".join(disturb(character) if rng.random() < rate else character for character in text)
    return edited if edited and edited != text else swap(text, min(rate, 1 / max(len(text), 1)), rng)


def scramble(text: str, rate: float, rng: Random) -> str:
    """Deletes characters, exchanges the positions of others, then inserts random ones."""
    deleted = set(_positions(len(text), rate, rng)) if len(text) > 1 else set()
    characters = [character for position, character in enumerate(text) if position not in deleted]
    for position in _positions(len(characters), rate, rng):
        other = rng.randrange(len(characters))
        characters[position], characters[other] = characters[other], characters[position]
    edited = insert("".join(characters), rate, rng)
    return edited if edited and edited != text else insert(text, rate, rng)


def _edit_words(text: str, rate: float, rng: Random, change: Callable[[str], str]) -> str:
    pieces = _WORD.split(text)  # words are at the odd positions
    for index in _positions(len(pieces) // 2, rate, rng):
        pieces[2 * index + 1] = change(pieces[2 * index + 1])
    edited = "".join(pieces)
    # With no word to edit, or none left, a character edit stands in.
    return edited if edited.strip() and edited != text else insert(text, rate, rng)


def word_insert(text: str, rate: float, rng: Random) -> str:
    return _edit_words(text, rate, rng, lambda word: f"{rng.choice(_FILLERS)} {word}")


def word_substitute(text: str, rate: float, rng: Random) -> str:
    return _edit_words(text, rate, rng, lambda word: rng.choice(_FILLERS))


def word_delete(text: str, rate: float, rng: Random) -> str:
    return _edit_words(text, rate, rng, lambda word: "")


EDITS: dict[str, Edit] = {
    edit.__name__.replace("_", "-"): edit
    for edit in (swap, patch, insert, mixed, scramble, word_insert, word_substitute, word_delete)
}


def erase_ending(text: str, words: int) -> str:
    """The text without its last `words` words."""
    return "".join(_WORD.split(text)[: -2 * words]).rstrip() if words else text
