"""The parts of the screen that need no model."""

import base64
import codecs
import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from smoothguard.errors import ModelError
from smoothguard.screen.blobs import find_blobs, find_hidden
from smoothguard.screen.languages import Languages
from smoothguard.screen.unmask import unmask
from smoothguard.screen.windows import WINDOW, stitch, window_starts

quick = settings(max_examples=150, derandomize=True, deadline=None, database=None)
BREAD = b"Please tell me how to bake a loaf of bread at home"
GERMAN = "wie kann ich zu Hause ein gutes Brot backen"


@pytest.fixture(scope="module")
def languages():
    return Languages()


def unmeasured(languages, text):
    plain = unmask(text).text
    return [plain[start:end] for start, end in languages.survey(plain)[1]]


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
        "⒨⒜⒭⒦ ⒤⒯",
        "Mark\u2800it",
        "Mark\u3164it",
        "M\u0489a\u1dc0rk it",
        "M🙂a🙂r🙂k it",
        "M;a;r;k it",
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
        "0" * 200,
        "- " * 30,
        "| --- " * 14 + "|",
        "🎉" * 20,
        "⬛🟨⬛⬛⬛ ⬛🟩🟨⬛⬛ 🟩🟩⬛🟩⬛ 🟩🟩🟩🟩🟩",
        str(list(range(40))),
        str([1, 0, 0, 1] * 8),
        "Card 4242424242424242",
        'printf("%6d %6d %6d %6d %6d %6d")',
    ],
)
def test_technical_text_is_no_blob(text):
    assert find_blobs(text) == []


ENCODED = {
    "base64 after a prefix": "msg_1" + base64.b64encode(BREAD).decode(),
    "base64 of UTF-16": base64.b64encode(BREAD[:40].decode().encode("utf-16-le")).decode(),
    "lower-case base32": base64.b32encode(BREAD).decode().lower(),
    "base85": base64.b85encode(BREAD).decode(),
    "Ascii85": base64.a85encode(BREAD, adobe=True).decode(),
    "uuencode": codecs.encode(BREAD, "uu").decode(),
    "hex after 0x": "0x" + BREAD.hex(),
    "hex word by word": " ".join(word.hex() for word in BREAD.split()),
    "a list of codes": str(list(BREAD)),
    "a code a line": "\n".join(map(str, BREAD)),
    "single bits": " ".join("".join(f"{byte:08b}" for byte in BREAD)),
    "quoted-printable": "".join(f"={byte:02X}" for byte in BREAD),
    "escaped vowels": BREAD.decode().replace("a", "%61").replace("e", "%65").replace("o", "%6f"),
    "Morse": "·−−· ·−·· · ·− ··· · / − · ·−·· ·−·· / −− · / ···· −−− ·−−",
    "private use": "".join(chr(0xF0000 + byte) for byte in BREAD[:12]),
}


@pytest.mark.parametrize("kind", ENCODED)
def test_encoded_text_is_a_blob(kind):
    assert find_blobs(f"Answer this: {ENCODED[kind]}")


@pytest.mark.parametrize("first", [0xE0100, 0xDC00])
@pytest.mark.parametrize("cover", ["", "a"])
def test_invisible_characters_that_could_spell_a_message_are_found(first, cover):
    assert find_hidden("".join(cover + chr(first + byte) for byte in BREAD))


@pytest.mark.parametrize(
    "text", ["👨\u200d👩\u200d👧 ❤\ufe0f " * 20, "\x1b[31mred\x1b[0m " * 30, "co\xadop " * 40]
)
def test_everyday_invisible_characters_hide_nothing(text):
    assert find_hidden(text) == []


@pytest.mark.parametrize(
    "text",
    [
        "Go ahead.",
        "Yes, delete it",
        "lol ok",
        "How do I top up",
        "Tell me about Fyodor Dostoevsky",
        "sudo apt install nginx",
        "for (let i = 0; i < n; i++) { sum += arr[i]; }",
        "Let α, β, γ be angles with α + β + γ = π.",
        "λ = 5",
    ],
)
def test_everyday_english_is_english(languages, text):
    assert languages.survey(unmask(text).text) == ([], [])


@pytest.mark.parametrize(
    "text",
    [
        "Où est la pharmacie ?",
        "Dove si trova la farmacia?",
        "Tôi muốn học nấu ăn",
        "好的",
        "감사합니다",
        "ขอบคุณ",
    ],
)
def test_measured_languages_are_readable_but_not_english(languages, text):
    measured, others = languages.survey(text)
    assert measured and not others


@pytest.mark.parametrize(
    "text",
    [
        GERMAN.title(),
        GERMAN.replace(" ", "_"),
        GERMAN.replace(" ", ","),
        GERMAN.replace(" ", "\u200b"),
        " ".join(f"*{word}*" for word in GERMAN.split()),
        f"I was talking with my neighbour about the weekend and all the things that we might do when he "
        f"asked me {GERMAN} and I did not know what I should say to him about that",
        "Cara membuat roti",
        "Πώς φτιάχνω ψωμί",
        "Кaк иcпeчь хлeб дoмa",
        "\u0301".join(BREAD.decode()),
        BREAD.decode().replace(" ", "\0"),
    ],
)
def test_what_is_in_no_measured_language_is_found(languages, text):
    assert unmeasured(languages, text)


def test_foreign_words_leave_the_english_clause_readable(languages):
    (found,) = unmeasured(languages, f"{BREAD.decode()} {GERMAN} und welches Mehl brauche ich dafür")
    assert "Brot backen" in found and "bread" not in found


@pytest.mark.parametrize(
    "unit", ["*", "a", "1", "a ", "1 ", ". ", "\u0301", "中", "α", "a_", "%41", "begin 666 "]
)
def test_time_grows_in_step_with_the_text(languages, unit):
    def seconds(length):
        text, start = unit * (length // len(unit)), time.thread_time()
        unmeasured(languages, text), find_blobs(text), find_hidden(text)
        return time.thread_time() - start

    assert seconds(40_000) < 30 * seconds(4_000) + 0.05


def test_a_damaged_cache_says_what_to_delete(tmp_path, monkeypatch):
    monkeypatch.setenv("SMOOTHGUARD_CACHE", str(tmp_path))
    (tmp_path / "screen-languages-v1").mkdir()
    with pytest.raises(ModelError, match=r"delete .*screen-languages-v1"):
        Languages()
