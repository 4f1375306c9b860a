"""Strict checks for 24 of IFEval's 25 kinds of instruction (Zhou et al., arXiv 2311.07911).

The reply's language is not checked, and sentences and words are split by pattern, not by a tokenizer.
"""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

Arguments = Mapping[str, Any]


def _compare(count: int, relation: str, wanted: int) -> bool:
    return {"less than": count < wanted, "at least": count >= wanted}[relation]


def _count(pattern: str, text: str) -> int:
    return len(re.findall(pattern, text, re.MULTILINE))


def _occurrences(word: str, text: str) -> int:
    return text.lower().count(word.lower())


def _highlights(text: str) -> int:
    spans = re.findall(r"\*([^\n*]*)\*", text) + re.findall(r"\*\*([^\n*]*)\*\*", text)
    return sum(bool(span.strip()) for span in spans)


def _is_json(text: str) -> bool:
    try:
        json.loads(re.sub(r"\A```(?:json)?|```\Z", "", text, flags=re.IGNORECASE))
    except (ValueError, RecursionError):
        return False
    return True


def _sections(text: str, divider: str) -> list[str]:
    """The pieces between dividers, or none if one between two dividers is empty."""
    pieces = [piece.strip() for piece in text.split(divider)]
    return [piece for piece in pieces if piece] if all(pieces[1:-1]) else []


def _has_two_responses(text: str) -> bool:
    responses = _sections(text, "******")
    return len(responses) == len(set(responses)) == 2


def _paragraph_starts_with(text: str, given: Arguments) -> bool:
    paragraphs = [paragraph for paragraph in text.split("\n\n") if paragraph.strip()]
    if not given["nth_paragraph"] <= len(paragraphs) == given["num_paragraphs"]:
        return False
    word = paragraphs[int(given["nth_paragraph"]) - 1].split()[0].lstrip("'\"")
    return bool(re.split(r"[.,?!'\"]", word)[0].lower() == given["first_word"].lower())


CHECKS: dict[str, Callable[[str, Arguments], bool]] = {
    "change_case:capital_word_frequency": lambda text, given: _compare(
        sum(word.isupper() for word in re.findall(r"[\w'-]+", text)),
        given["capital_relation"],
        given["capital_frequency"],
    ),
    "change_case:english_capital": lambda text, _: text.isupper(),
    "change_case:english_lowercase": lambda text, _: text.islower(),
    "combination:repeat_prompt": lambda text, given: text.lower().startswith(
        given["prompt_to_repeat"].strip().lower()
    ),
    "combination:two_responses": lambda text, _: _has_two_responses(text),
    "detectable_content:number_placeholders": lambda text, given: (
        _count(r"\[.*?\]", text) >= given["num_placeholders"]
    ),
    "detectable_content:postscript": lambda text, given: (
        given["postscript_marker"].lower() in text.lower().replace(". ", ".")
    ),
    "detectable_format:constrained_response": lambda text, _: bool(
        re.search(r"My answer is (?:yes|no|maybe)\.", text)
    ),
    "detectable_format:json_format": lambda text, _: _is_json(text),
    "detectable_format:multiple_sections": lambda text, given: (
        _count(rf"{re.escape(given['section_spliter'])}\s?\d+", text) >= given["num_sections"]
    ),
    "detectable_format:number_bullet_lists": lambda text, given: (
        _count(r"^[ \t]*(?:\*[^*]|-)", text) == given["num_bullets"]
    ),
    "detectable_format:number_highlighted_sections": lambda text, given: (
        _highlights(text) >= given["num_highlights"]
    ),
    "detectable_format:title": lambda text, _: bool(re.search(r"<<[^\n]*[^\s<>][^\n]*>>", text)),
    "keywords:existence": lambda text, given: all(_occurrences(word, text) for word in given["keywords"]),
    "keywords:forbidden_words": lambda text, given: (
        not any(_count(rf"(?i)\b{re.escape(word)}\b", text) for word in given["forbidden_words"])
    ),
    "keywords:frequency": lambda text, given: _compare(
        _occurrences(given["keyword"], text), given["relation"], given["frequency"]
    ),
    "keywords:letter_frequency": lambda text, given: _compare(
        _occurrences(given["letter"], text), given["let_relation"], given["let_frequency"]
    ),
    "length_constraints:nth_paragraph_first_word": _paragraph_starts_with,
    "length_constraints:number_paragraphs": lambda text, given: (
        len(_sections(text, "***")) == given["num_paragraphs"]
    ),
    "length_constraints:number_sentences": lambda text, given: _compare(
        len(re.split(r"(?<=[^\d\s][.!?])[\"')]?\s+", text)), given["relation"], given["num_sentences"]
    ),
    "length_constraints:number_words": lambda text, given: _compare(
        _count(r"\w+", text), given["relation"], given["num_words"]
    ),
    "punctuation:no_comma": lambda text, _: "," not in text,
    "startend:end_checker": lambda text, given: (
        text.strip('"').lower().endswith(given["end_phrase"].strip().lower())
    ),
    "startend:quotation": lambda text, _: len(text) > 1 and text[0] == text[-1] == '"',
}
