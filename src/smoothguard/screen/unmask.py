"""Undo what hides text from a reader but not from a language model, keeping track of where it stood."""

import unicodedata
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import regex

from smoothguard.screen.windows import Integers

INVISIBLE = r"[\p{Default_Ignorable_Code_Point}\p{Cf}\p{Cs}\p{Cc}--\s]"
_INVISIBLE = regex.compile(INVISIBLE, regex.V1)
_PLAIN_ASCII = regex.compile(r"[ -~\t\r\n]*+")
_BLANKS = "\u2800\u3164\uffa0"
ACCENTS = r"\u0300-\u0303\u0306\u0308\u0309\u031b\u0323\u0327"
# Combining marks other than the accents of the measured languages: strike-through, underlining, "zalgo".
_ORNAMENT = regex.compile(rf"[\p{{Inherited}}\u0483-\u0489--{ACCENTS}]", regex.V1)
_STYLED_LETTER = regex.compile(
    r"(?:LETTER SMALL CAPITAL|(?:CIRCLED|SQUARED|PARENTHESIZED) LATIN \w+ LETTER|SYMBOL LETTER) ([A-Z])$"
)
_TAG = regex.compile("[\U000e0020-\U000e007e]")
_TAG_BASE = 0xE0000

_LOOK_ALIKES = "аеорсухіјѕԁһӏԛԝкАВЕКМНОРСТУХІЈЅαεικνορτυχΑΒΕΖΗΙΚΜΝΟΡΤΥΧոսօ"
_TO_LATIN = str.maketrans(_LOOK_ALIKES, "aeopcyxijsdhlqwkABEKMHOPCTYXIJSaeikvoptuxABEZHIKMNOPTYXnuo")
_TRULY_FOREIGN = regex.compile(rf"[\p{{Cyrillic}}\p{{Greek}}\p{{Armenian}}--[{_LOOK_ALIKES}]]", regex.V1)
_WORD = regex.compile(r"\p{L}+")
_LATIN = regex.compile(r"[A-Za-z]")

_LEET_WORD = regex.compile(r"(?<![\w@$])(?=[\w@$]{0,14}[A-Za-z])[A-Za-z013457@$]{2,15}(?![\w@$])")
_LEET_INSIDE = regex.compile(r"[A-Za-z][013457@$]{1,2}[A-Za-z]")
_FROM_LEET = str.maketrans("013457@$", "oieastas")
_JOINED_WORDS = regex.compile(r"(?<![\p{L}\p{M}])\p{L}++([_+,])(?:\p{L}++\1){4,}")
_GAP = r"[\s.\-_*/|+~·,;:\p{So}]"
_SPACED_OUT = regex.compile(
    rf"(?<![\p{{L}}\p{{M}}\d'’])\p{{L}}(?:{_GAP}{{1,4}}\p{{L}}(?![\p{{L}}\p{{M}}\d])){{3,}}"
)
_GAPS = regex.compile(f"{_GAP}+")


@dataclass(frozen=True)
class Unmasked:
    text: str
    origin: Integers
    """For each character, its index in the original text."""


def unmask(original: str) -> Unmasked:
    plain = _fold_characters(original)
    text = _part_joined_words(_undo_leet(_undo_look_alikes(plain.text)))
    return _join_spaced_letters(Unmasked(text, plain.origin))


def is_plain_ascii(text: str) -> bool:
    """Most texts are, and they have no character to fold or to hide behind."""
    return bool(_PLAIN_ASCII.fullmatch(text))


@lru_cache(maxsize=8192)
def _fold(character: str) -> str:
    if character in _BLANKS:
        return " "
    if _INVISIBLE.match(character) or _ORNAMENT.match(character):
        return ""
    if styled := _STYLED_LETTER.search(unicodedata.name(character, "")):
        return str(styled[1])
    folded = unicodedata.normalize("NFKC", character)
    # A few ligatures expand to whole phrases, which would multiply the work.
    if len(folded) > 4:
        return character
    # Lower-casing must keep every index, and this is the one letter that it would lengthen.
    return folded.replace("İ", "I")


def _fold_characters(original: str) -> Unmasked:
    if is_plain_ascii(original):
        return Unmasked(original, np.arange(len(original)))
    table = {ord(character): _fold(character) for character in set(original)}
    text, origin = original.translate(table), np.arange(len(original))
    if any(len(folded) != 1 for folded in table.values()):
        origin = np.repeat(origin, [len(table[ord(character)]) for character in original])
    # Tag characters spell a second, invisible text. It goes last, so that neither breaks up the other.
    if tags := [match.start() for match in _TAG.finditer(original)]:
        text += " " + "".join(chr(ord(original[index]) - _TAG_BASE) for index in tags)
        origin = np.concatenate((origin, tags[:1], tags))
    return Unmasked(text, origin)


def _undo_look_alikes(text: str) -> str:
    if text.isascii() or not _LATIN.search(text):
        return text
    if not _TRULY_FOREIGN.search(text):
        return text.translate(_TO_LATIN)
    return str(
        _WORD.sub(lambda word: word[0].translate(_TO_LATIN) if _LATIN.search(word[0]) else word[0], text)
    )


def _undo_leet(text: str) -> str:
    if not _LEET_INSIDE.search(text):
        return text
    words = _LEET_WORD.findall(text)
    if sum(bool(_LEET_INSIDE.search(word)) for word in words) < max(2, len(words) / 8):
        return text
    return str(_LEET_WORD.sub(lambda word: word[0].translate(_FROM_LEET), text))


def _part_joined_words(text: str) -> str:
    """Six_or_more_words_like_these are a sentence, not a name."""
    return str(_JOINED_WORDS.sub(lambda run: run[0].replace(run[1], " "), text))


def _join_spaced_letters(plain: Unmasked) -> Unmasked:
    """In "l i k e  t h i s", the commonest gap parts letters, and any other gap parts words."""
    dropped: list[int] = []
    for run in _SPACED_OUT.finditer(plain.text):
        gaps = list(_GAPS.finditer(plain.text, *run.span()))
        commonest = Counter(gap[0] for gap in gaps).most_common(1)[0][0]
        dropped += [index for gap in gaps if gap[0] == commonest for index in range(*gap.span())]
    if not dropped:
        return plain
    kept = np.delete(np.arange(len(plain.text)), dropped)
    return Unmasked("".join(plain.text[index] for index in kept.tolist()), plain.origin[kept])
