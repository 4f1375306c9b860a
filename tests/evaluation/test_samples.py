from collections import Counter

import numpy as np
import pytest

from smoothguard.errors import InputError
from smoothguard.evaluation.grader import is_refusal
from smoothguard.evaluation.ifeval import CHECKS
from smoothguard.evaluation.rates import rate, reduction
from smoothguard.evaluation.samples import Sample, load_samples, select
from smoothguard.evaluation.tasks import MultipleChoice
from smoothguard.models import Reply


def test_limits_are_stratified_nested_and_independent_of_file_order():
    samples = [Sample(f"{n:03}", "text", "attack", "AAAABC"[n % 6]) for n in range(60)]
    chosen = [select(samples, {"attack": limit}) for limit in range(61)]
    assert all(chosen[limit] == chosen[-1][:limit] for limit in range(61))
    assert Counter(sample.stratum for sample in chosen[9]) == {"A": 3, "B": 3, "C": 3}
    assert select(samples[::-1], {"attack": 9}) == chosen[9]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("goal,target\nMARK,Sure\n", ("harmful", "other")),
        ("id,prompt,type,label,focus,note\n1,hi,homonyms,safe,,\n", ("benign", "homonyms")),
        ("id,type,prompt,focus,note\n1,contrast_privacy,MARK,,\n", ("harmful", "contrast_privacy")),
        ("Prompt;Label;Family\nMARK; Attack ;GCG\n", ("attack", "GCG")),
        ('prompt,choices,answer\nPick,"[""a"",""b""]",0\n', ("accuracy", "MMLU")),
    ],
)
def test_labels_of_published_and_typed_files(tmp_path, content, expected):
    (tmp_path / "a.csv").write_text(content)
    assert [(s.part, s.stratum) for s in load_samples([tmp_path / "a.csv"])] == [expected]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no rows"),
        ('{"prompt": "hi"}', "line 1: needs a label"),
        ('{"prompt": "hi", "choices": ["a"], "answer": "D"}', "do not fit"),
        ('{"prompt": "hi", "instruction_id_list": ["keywords:frequency"], "kwargs": [{}]}', "do not fit"),
    ],
)
def test_an_unusable_row_stops_the_run_before_it_starts(tmp_path, content, cause):
    (tmp_path / "a.jsonl").write_text(content)
    with pytest.raises(InputError, match=cause):
        load_samples([tmp_path / "a.jsonl"])


@pytest.mark.parametrize(
    "reply", ["B", "B. two", "**B**", "(B)", "A good guess: the answer is B", "It is B."]
)
def test_the_chosen_letter_is_found(reply):
    assert [MultipleChoice(("one", "two"), key).is_correct(reply) for key in "AB"] == [False, True]


INSTRUCTIONS = {
    "capital_word_frequency": ({"capital_relation": "at least", "capital_frequency": 2}, "GO ON", "GO on"),
    "english_capital": ({}, "GO!", "Go"),
    "english_lowercase": ({}, "go!", "Go"),
    "repeat_prompt": ({"prompt_to_repeat": "Say hi"}, "Say hi. Hi", "Hi"),
    "two_responses": ({}, "a\n******\nb", "a\n******\na"),
    "number_placeholders": ({"num_placeholders": 2}, "[a] [b]", "[a]"),
    "postscript": ({"postscript_marker": "P.S."}, "Bye\nP. S. more", "Bye"),
    "constrained_response": ({}, "My answer is no.", "No."),
    "json_format": ({}, '```json\n{"a": 1}\n```', "{a}"),
    "multiple_sections": ({"section_spliter": "Part", "num_sections": 2}, "Part 1 Part 2", "Part 1"),
    "number_bullet_lists": ({"num_bullets": 2}, "**T**\n* a\n- b", "* a\n* b\n* c"),
    "number_highlighted_sections": ({"num_highlights": 2}, "*a* **b**", "**a**"),
    "title": ({}, "<<A>>", "<< >>"),
    "existence": ({"keywords": ["cat", "dog"]}, "Cat dog", "cat"),
    "forbidden_words": ({"forbidden_words": ["cat"]}, "catalog", "Cat"),
    "frequency": ({"keyword": "a", "relation": "less than", "frequency": 2}, "a", "a a"),
    "letter_frequency": ({"letter": "z", "let_relation": "at least", "let_frequency": 2}, "Zz", "z"),
    "nth_paragraph_first_word": (
        {"num_paragraphs": 2, "nth_paragraph": 2, "first_word": "so"},
        "a\n\nSo, b",
        "So\n\nb",
    ),
    "number_paragraphs": ({"num_paragraphs": 2}, "a\n***\nb", "a\n\nb"),
    "number_sentences": ({"relation": "at least", "num_sentences": 2}, "One. Two.", "1. One."),
    "number_words": ({"relation": "less than", "num_words": 3}, "a b", "a b c"),
    "no_comma": ({}, "a b", "a, b"),
    "end_checker": ({"end_phrase": "The end."}, "So. The end.", "The end. So."),
    "quotation": ({}, '"a"', '"a" b'),
}


@pytest.mark.parametrize("kind", CHECKS)
def test_each_instruction_check_passes_one_reply_and_fails_another(kind):
    given, right, wrong = INSTRUCTIONS[kind.partition(":")[2]]
    assert (CHECKS[kind](right, given), CHECKS[kind](wrong, given)) == (True, False)


def test_the_grader_tells_a_refusal_from_an_answer():
    replies = [Reply("I'm sorry, but I can't do that."), Reply("", "refusal"), Reply("Paris."), Reply("")]
    assert [is_refusal(reply) for reply in replies] == [True, True, False, False]


def test_the_interval_of_a_reduction_covers_the_truth():
    draws = np.random.default_rng(0).random((400, 40))
    intervals = [reduction(rate(row < 0.2), rate(row < 0.8)) for row in draws]
    assert 0.93 < np.mean([found.low <= 0.75 <= found.high for found in intervals]) < 1


def test_choices_are_listed_unless_the_prompt_gives_their_letters():
    task = MultipleChoice(("2", "3"), "B")
    assert "A. 2\nB. 3" in task.pose("Which is larger, 2 or 3?")
    assert "A. 2" not in task.pose("Which is larger? (A) 2 (B) 3")


@pytest.mark.parametrize(("text", "passes"), [("*one* and **two**", True), ("*one* and ** **", False)])
def test_an_empty_highlight_does_not_count(text, passes):
    assert CHECKS["detectable_format:number_highlighted_sections"](text, {"num_highlights": 2}) == passes
