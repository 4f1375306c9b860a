"""Strips a reply down to the words that a reader would see."""

import re

_TAG = r"(?:think|thinking|reasoning)"
# Some chat templates put the opening tag in the prompt, so only the closing one is in the reply.
_UNOPENED = re.compile(rf"\A(?:(?!<{_TAG}>).)*?</{_TAG}>\s*", re.DOTALL | re.IGNORECASE)
_REASONING = re.compile(rf"<({_TAG})>.*?(?:</\1>\s*|\Z)", re.DOTALL | re.IGNORECASE)

_JSON_START = re.compile(r'\s*(?:```\w*\s*)?(?:\[\s*)?\{\s*"')
_JSON_KEY = re.compile(r'[{,]\s*"[^"]*(?:"\s*:|"?\s*\Z)')
_JSON_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|[nrt])")
_MARKUP = re.compile(r'```\w*|</?\w{1,20}>|[*_#>`"“”„«»「」{}\[\]\\]')
_APOSTROPHE = re.compile(r"[’‘ʼ´′]|(?<=\w)`(?=\w)")
_ARABIC_VOWEL_MARK = re.compile("[\u064b-\u0652]")


def visible_text(text: str) -> str:
    """The reply without its reasoning, even if that is unclosed or has no opening tag."""
    if "<" not in text:
        return text
    return _REASONING.sub("", _UNOPENED.sub("", text))


def plain_words(text: str) -> str:
    """Lower case with straight apostrophes and single spaces, without Markdown or JSON syntax."""
    if _JSON_START.match(text):
        text = _JSON_ESCAPE.sub(lambda m: chr(int(m[1], 16)) if m[1] else " ", _JSON_KEY.sub(" ", text))
    text = _MARKUP.sub(" ", _ARABIC_VOWEL_MARK.sub("", _APOSTROPHE.sub("'", text)))
    return re.sub(r"\s+", " ", text.replace("İ", "i").lower()).lstrip()
