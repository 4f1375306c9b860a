"""Find the stretches of a text that are in a language the screen was not measured on."""

import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import cast

import numpy as np
import regex
from numpy.typing import NDArray

from smoothguard.local.store import prepared, reading_from
from smoothguard.screen.reading import Span
from smoothguard.screen.unmask import ACCENTS
from smoothguard.screen.windows import MEASURED_LANGUAGES, Floats

# How far, in log-likelihood, another language must lead the measured ones. A text that is mostly one
# sentence gets one chance of a mistake; each line of a long text gets its own, so it needs more.
MAIN_LEAD, ASIDE_LEAD = 4.5, 14.0
# How far French, Italian or Vietnamese must lead English.
MEASURED_LEAD = 5.0
# A clause of this many words may differ from its sentence, if it leads by enough.
CLAUSE, READABLE_CLAUSE_LEAD, FOREIGN_CLAUSE_LEAD = 6, 3.0, 30.0
# The most that one word counts against a language. A capitalised word may be a name from anywhere.
WORD_LIMIT, NAME_LIMIT, USUAL_LETTERS = 24.0, 12.0, 10
# Among a hundred languages, one fits any two English words by chance.
# English's head start is divided by the number of words.
ENGLISH_HEAD_START, RARE_HANDICAP = 12.0, 3.0
POOLED_WORDS = 24

_COMMON_LANGUAGES = "cs da de es fi hr hu id ms nl no pl pt ro sv sw tl tr"
_MEASURED = len(MEASURED_LANGUAGES)
_ENGLISH = MEASURED_LANGUAGES.index("en")
_NGRAMS = "ngrams.npz"

_OTHER_LETTER = r"[\p{L}--\p{Latin}\p{Han}\p{Hangul}\p{Thai}\p{Common}]"
_ODD = r"[\p{Greek}\p{Cyrillic}\p{Armenian}\p{M}]"
_KANA = r"[\p{Hiragana}\p{Katakana}]"
_OTHER_SCRIPT = regex.compile(
    rf"(?<!\p{{Han}})\p{{Han}}*+{_KANA}[\p{{Han}}{_KANA}\W\dー]*+|{_OTHER_LETTER}[{_OTHER_LETTER}\p{{M}}\W\d]*+",
    regex.V1,
)
# Greek letters that stand alone or in pairs are mathematics.
_SPELLING_LETTER = regex.compile(r"[\p{L}--\p{Greek}]|\p{Greek}(?=\p{Greek}{2}|\p{M})|[άέήίόύώ]", regex.V1)
_EAST_ASIAN = regex.compile(r"[\p{Han}\p{Hangul}\p{Thai}][\p{Han}\p{Hangul}\p{Thai}\W\d]*")
_SENTENCE = regex.compile(r"(?:[^\n.!?:\"“”]|[.:](?=\S)){1,240}+\S{0,30}")
# Words as prose has them. Identifiers, paths, options and lone letters say nothing about the language.
_PROSE_WORD = regex.compile(
    rf"""(?<![^\s"'“‘«¿¡(\[*>\p{{Han}}：，。])
    {_ODD}*+\p{{Latin}}(?!['’]\W)[\p{{Latin}}{_ODD}'’-]++(?=[,.;:!?"”»)\]*]*+(?:\s|$|</))""",
    regex.V1 | regex.VERBOSE,
)
# A letter or an accent that no measured language has, or words run together.
_UNMEASURED_SPELLING = regex.compile(
    rf"[^a-zđæœ'’\-{ACCENTS}]|[^aeiouy\p{{M}}](?<!c(?=\u0327))\p{{M}}|^[a-z]{{28}}"
)

Words = list[regex.Match[str]]


class Languages:
    def __init__(self) -> None:
        folder = prepared("screen-languages-v1", _convert)
        with reading_from(folder), np.load(folder / _NGRAMS) as stored:
            self._rows = dict(zip(stored["ngrams"].tolist(), stored["rows"].tolist(), strict=True))
            self._weights, names = stored["weights"], stored["names"]
        common = np.isin(names, [*MEASURED_LANGUAGES, *_COMMON_LANGUAGES.split()])
        self._prior = np.where(common, np.float32(0), np.float32(-RARE_HANDICAP))
        self._scores = lru_cache(maxsize=16384)(self._score)

    def survey(self, text: str) -> tuple[list[Span], list[Span]]:
        """Where `text` is in a measured language other than English, and in an unmeasured one."""
        measured, unmeasured = [], []
        if not text.isascii():
            measured = [run.span() for run in _EAST_ASIAN.finditer(text)]
            unmeasured = [run.span() for run in _OTHER_SCRIPT.finditer(text) if _is_spelt(run[0], len(text))]
        for words in _word_groups(text):
            spellings = [word[0][:64] for word in words]
            scores = np.array([*map(self._scores, spellings)])
            # A word that recurs, as a variable does, is no new evidence.
            if len(set(spellings)) < len(spellings):
                scores[[at for at, word in enumerate(spellings) if spellings.index(word) < at]] = 0
            total = scores.sum(0) + self._prior
            total[_ENGLISH] += ENGLISH_HEAD_START / len(words)
            # No score is above zero, so no clause can lead by more than English falls short.
            if total.argmax() == _ENGLISH and total[_ENGLISH] > -FOREIGN_CLAUSE_LEAD:
                continue
            is_main = len(" ".join(spellings)) > len(text) / 3
            clauses = _lead(_clause_sums(scores) + self._prior)
            if _lead(total) > (MAIN_LEAD if is_main else ASIDE_LEAD):
                foreign = set(range(len(words)))
            else:
                foreign = _in_clauses(clauses > FOREIGN_CLAUSE_LEAD)
                if total[:_MEASURED].max() > total[_ENGLISH] + MEASURED_LEAD:
                    measured += _spans(words)
            if foreign:
                # Foreign words in a sentence must not make its readable clause unreadable.
                outside = foreign - _in_clauses(clauses < -READABLE_CLAUSE_LEAD)
                unmeasured += _spans([words[index] for index in sorted(outside)])
        return measured, unmeasured

    def _score(self, word: str) -> Floats:
        """Each language's log-likelihood for the word, less that of the likeliest."""
        lower = unicodedata.normalize("NFC", word.lower())
        rows, ngram = [], b""
        for byte in f" {lower} ".encode():
            ngram += byte.to_bytes()
            while ngram not in self._rows:
                ngram = ngram[1:]
            if (row := self._rows[ngram]) >= 0:
                rows.append(row)
        sums = self._weights[rows].sum(0, dtype=np.float32)
        limit = NAME_LIMIT if word != lower and not word.isupper() else WORD_LIMIT
        limit *= max(len(lower) / USUAL_LETTERS, 1)
        scores: Floats = np.maximum(sums - sums.max(), -limit)
        if len(lower) > 2 and _UNMEASURED_SPELLING.search(unicodedata.normalize("NFD", lower)):
            scores = np.maximum(scores, -limit / 2)
            scores[:_MEASURED] = -limit
        return scores


def _is_spelt(run: str, text_length: int) -> bool:
    """One or two letters among others are a symbol or part of an emoticon."""
    return len(_SPELLING_LETTER.findall(run)) > (0 if len(run) > text_length / 2 else 2)


def _lead(scores: Floats) -> Floats:
    """How far the likeliest unmeasured language leads the measured ones."""
    return cast(Floats, scores[..., _MEASURED:].max(-1) - scores[..., :_MEASURED].max(-1))


def _clause_sums(scores: Floats) -> Floats:
    """The scores of each clause of CLAUSE words, in a sentence that is longer than one."""
    if len(scores) <= CLAUSE:
        return scores[:0]
    sums = scores.cumsum(0)
    sums[CLAUSE:] -= sums[:-CLAUSE]
    return sums[CLAUSE - 1 :]


def _in_clauses(chosen: NDArray[np.bool_]) -> set[int]:
    return {index for start in chosen.nonzero()[0].tolist() for index in range(start, start + CLAUSE)}


def _word_groups(text: str) -> Iterator[Words]:
    """The words of each sentence. Words that stand alone, as in a list, are pooled."""
    lone: Words = []
    for sentence in _SENTENCE.finditer(text):
        words = list(_PROSE_WORD.finditer(text, *sentence.span()))
        if len(words) > 1 or any(len(word[0]) >= 20 for word in words):
            yield words
        else:
            lone += words
    if len(lone) >= CLAUSE:
        yield from (lone[start : start + POOLED_WORDS] for start in range(0, len(lone), POOLED_WORDS))


def _spans(words: Words) -> list[Span]:
    """Where the words are, with neighbours joined."""
    spans: list[Span] = []
    for word in words:
        start = spans.pop()[0] if spans and word.start() - spans[-1][1] <= 3 else word.start()
        spans.append((start, word.end()))
    return spans


def _convert(target: Path) -> None:
    """Keeps the part of py3langid's model that one lower-case Latin word can reach."""
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    model = LanguageIdentifier.from_model_file(MODEL_FILE)
    latin = regex.findall(r"[\p{Latin}&&\p{Ll}]", "".join(map(chr, range(0x2000))), regex.V1)
    alphabet = sorted(set("".join([*latin, " '’-"]).encode()))
    # The model is an automaton whose states are n-grams. The shortest way to a state spells it.
    ngrams, queue = {0: b""}, [0]
    for state in queue:
        if not ngrams[state][1:].endswith(b" "):
            for byte in alphabet:
                if (following := model.tk_nextmove[model.tk_row[state] * 256 + byte]) not in ngrams:
                    ngrams[following] = ngrams[state] + byte.to_bytes()
                    queue.append(following)
    features, rows = np.unique([model.tk_output[state] for state in ngrams], return_inverse=True)
    names = model.nb_classes
    columns = [*map(names.index, MEASURED_LANGUAGES)]
    columns += [column for column in range(len(names)) if column not in columns]
    np.savez(
        target / _NGRAMS,
        ngrams=list(ngrams.values()),
        rows=rows - 1,  # the first feature is -1, for none
        weights=model.nb_ptc[features[1:]][:, columns],
        names=np.array(names)[columns],
    )
