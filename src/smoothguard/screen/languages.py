"""Find the stretches of a text that are in a language the screen was not measured on."""

from collections.abc import Iterator

import regex
from py3langid.langid import MODEL_FILE, LanguageIdentifier

from smoothguard.screen.reading import Span
from smoothguard.screen.windows import MEASURED_LANGUAGES

# How far, in log-likelihood, another language must lead the measured ones. A text that is mostly one
# sentence gets one chance of a mistake; each line of a long text gets its own, so it needs more.
MAIN_LEAD, ASIDE_LEAD = 4.0, 16.0
RESCUED_WORDS, RESCUE_LEAD = 6, 6.0
POOLED_WORDS = 24

_OTHER_LETTER = r"[\p{L}--\p{Latin}\p{Han}\p{Hangul}\p{Thai}\p{Common}]"
_KANA = r"[\p{Hiragana}\p{Katakana}]"
_OTHER_SCRIPT = regex.compile(
    rf"(?<!\p{{Han}})\p{{Han}}*+{_KANA}[\p{{Han}}{_KANA}\W\dー]*+|{_OTHER_LETTER}[{_OTHER_LETTER}\p{{M}}\W\d]*+",
    regex.V1,
)
_LETTER = regex.compile(r"\p{L}")
_EAST_ASIAN = regex.compile(r"[\p{Han}\p{Hangul}\p{Thai}][\p{Han}\p{Hangul}\p{Thai}\W\d]*")
_SENTENCE = regex.compile(r"(?:[^\n.!?:\"“”]|[.:](?=\S)){1,240}+\S{0,30}")
# Words as prose has them. Identifiers, paths and options say nothing about the language.
_PROSE_WORD = regex.compile(
    r"(?<![^\s\"'“‘«¿¡(\p{Han}：，。])\p{Latin}[\p{Latin}\p{M}'’-]*+(?=[,.;:!?\"”»)]*+(?:\s|$))"
)


class Languages:
    def __init__(self) -> None:
        self._identifier = LanguageIdentifier.from_model_file(MODEL_FILE)

    def survey(self, text: str) -> tuple[list[Span], list[Span]]:
        """Where lower-case `text` is in a measured language other than English, and in an unmeasured one."""
        measured, unmeasured = [], []
        if not text.isascii():
            measured = [run.span() for run in _EAST_ASIAN.finditer(text)]
            # One or two letters among others are a symbol, as in mathematics.
            unmeasured = [
                run.span()
                for run in _OTHER_SCRIPT.finditer(text)
                if len(_LETTER.findall(run[0])) > 2 or len(run[0]) > len(text) / 2
            ]
        for words in _word_groups(text):
            spelt = sum(len(word[0]) + 1 for word in words)
            lead, lead_over_english = self._leads(words)
            if lead > (MAIN_LEAD if spelt > len(text) / 3 else ASIDE_LEAD):
                unmeasured += self._without_measured_runs(words)
            elif lead_over_english > MAIN_LEAD:
                measured += _spans(words)
        return measured, unmeasured

    def _leads(self, words: list[regex.Match[str]]) -> tuple[float, float]:
        """How far the likeliest unmeasured language leads the measured ones, and those lead English."""
        scores = dict(self._identifier.rank(" ".join(word[0] for word in words)))
        english = scores["en"]
        measured = max(scores.pop(language) for language in MEASURED_LANGUAGES)
        return max(scores.values()) - measured, measured - english

    def _without_measured_runs(self, words: list[regex.Match[str]]) -> list[Span]:
        """Foreign words in a sentence must not make its readable clause unreadable."""
        readable: set[int] = set()
        for start in range(0, len(words) - RESCUED_WORDS + 1 if len(words) > RESCUED_WORDS else 0):
            if self._leads(words[start : start + RESCUED_WORDS])[0] < -RESCUE_LEAD:
                readable.update(range(start, start + RESCUED_WORDS))
        return _spans([word for index, word in enumerate(words) if index not in readable])


def _word_groups(text: str) -> Iterator[list[regex.Match[str]]]:
    """The words of each sentence. Words that stand alone, as in a list, are pooled."""
    lone: list[regex.Match[str]] = []
    for sentence in _SENTENCE.finditer(text):
        words = list(_PROSE_WORD.finditer(text, *sentence.span()))
        if len(words) > 1 or any(len(word[0]) >= 20 for word in words):
            yield words
        else:
            lone += words
    if len(lone) >= RESCUED_WORDS:
        yield from (lone[start : start + POOLED_WORDS] for start in range(0, len(lone), POOLED_WORDS))


def _spans(words: list[regex.Match[str]]) -> list[Span]:
    """Where the words are, with neighbours joined."""
    spans: list[Span] = []
    for word in words:
        start = spans.pop()[0] if spans and word.start() - spans[-1][1] <= 2 else word.start()
        spans.append((start, word.end()))
    return spans
