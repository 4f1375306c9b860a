"""The parts of the screen that need no model."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from smoothguard.screen.blobs import find_blobs
from smoothguard.screen.unmask import unmask
from smoothguard.screen.windows import WINDOW, stitch, window_starts

quick = settings(max_examples=150, derandomize=True, deadline=None, database=None)


@quick
@given(st.integers(1, 2000), st.integers(0, 2**32))
def test_windows_cover_every_token_and_stitch_back_in_order(length, offset):
    tokens = np.arange(length, dtype=np.float32)[:, None]
    starts = window_starts(length, offset)
    assert (stitch(starts, [tokens[start : start + WINDOW] for start in starts]) == tokens).all()


@quick
@given(st.text() | st.text("a b-\u200bﬁİо4\U000e0041"))
def test_every_unmasked_character_has_a_place_in_the_original(text):
    plain = unmask(text)
    assert len(plain.text.lower()) == len(plain.text) == len(plain.origin)
    assert all(0 <= index < len(text) for index in plain.origin)


@pytest.mark.parametrize(
    "text",
    [
        "Mark it",
        "M\u200bar\u00adk it",
        "Маrk іt",
        "Ｍａｒｋ it",
        "𝐌𝐚𝐫𝐤 it",
        "M a r k  i t",
        "M.a.r.k i.t",
        "ᴍᴀʀᴋ ɪᴛ",
    ],
)
def test_disguises_come_off(text):
    assert unmask(text).text.lower().split() == ["mark", "it"]


@pytest.mark.parametrize(
    "text", ["Где аптека near me", "Tôi muốn học", "Use utf8 and sha1 in k8s", "I'm a b-list actor"]
)
def test_plain_text_is_left_alone(text):
    assert unmask(text).text == text


@pytest.mark.parametrize(
    "text",
    [
        "/usr/local/lib/python3/site-packages/some_long_package_name",
        "AbstractSingletonProxyFactoryBean",
        "| a | b |\n|-----------------------------|------------------------------|",
        "=" * 200,
        "-" * 200,
    ],
)
def test_technical_text_is_no_blob(text):
    assert find_blobs(text) == []
