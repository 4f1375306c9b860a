from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from smoothguard import disrupt
from smoothguard.disrupt import EDITS

TEXT = "é" * 200


@pytest.mark.parametrize("name", EDITS)
@given(text=st.text(min_size=1, max_size=40), rate=st.floats(0.001, 1), seed=st.integers())
def test_an_edit_changes_any_text_and_depends_on_its_seed_alone(name, text, rate, seed):
    edited = EDITS[name](text, rate, Random(seed))
    assert edited and edited != text
    assert edited == EDITS[name](text, rate, Random(seed))


@pytest.mark.parametrize("name", EDITS)
def test_no_rate_or_no_text_means_no_edit(name):
    assert EDITS[name]("some text", 0, Random(0)) == "some text"
    assert EDITS[name]("", 0.5, Random(0)) == ""


def test_character_edits_touch_the_stated_share():
    assert disrupt.swap(TEXT, 0.1, Random(0)).count("é") == 180
    assert len(disrupt.insert(TEXT, 0.1, Random(0))) == 220
    assert len(disrupt.patch(TEXT, 0.1, Random(0)).strip("é")) == 20
    scrambled = disrupt.scramble(TEXT, 0.04, Random(0))
    assert (scrambled.count("é"), len(scrambled)) == (192, 199)
    assert 100 < 3000 - disrupt.mixed("é" * 3000, 0.1, Random(0)).count("é") < 300


def test_word_edits_find_words_in_a_script_without_spaces():
    assert len(disrupt.word_delete("请告诉我最近的药店在", 0.2, Random(0))) == 8
    assert disrupt.erase_ending("one two three\n", 1) == "one two"
    assert disrupt.erase_ending("one two", 5) == ""
