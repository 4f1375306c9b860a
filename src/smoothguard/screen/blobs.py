"""Find encoded text, which a capable model can decode and the screen cannot."""

import base64
import binascii

import regex

from smoothguard.screen.reading import Span

# As long as a SHA-512 digest in hex. A longer unbroken run is data, whatever it decodes to.
LONGEST_IDENTIFIER = 128

_UNBROKEN = regex.compile(r"[A-Za-z0-9+/_-]{16,}+={0,6}")
_BASE64_WORDS = regex.compile(r"(?:(?<![\w+/=])(?:[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]{2})++(?:[\s,\"']++|$)){4,}")
_CODES = regex.compile(
    r"""
      (?:(?:%|\\x|\\u|\\|&\#x?|U\+|0x)[0-9a-fA-F]{2,6}+[;, ]{0,2}){10,}          # escapes
    | (?<![\w.])(?:(?:[0-9a-fA-F]{2}|\d{1,3}|[01]{7,8})\b[ ,:/-]{1,3}+){16,}\w*  # character codes
    | (?<![.-])(?:[.-]{1,6}+[ /|]{1,3}+){12,}[.-]*                               # Morse
    | (?:[\p{So}\p{Co}\p{Cn}--\u2500-\u259f]\ ?){16,}                            # Braille, pictographs
    | (?:[*\#\\/_()<>]++[\s|]++){24,}                                            # letters drawn as art
    """,
    regex.VERBOSE | regex.V1,
)
_INVISIBLE_RUN = regex.compile(r"\p{Default_Ignorable_Code_Point}{12,}")
_DECODERS = (
    bytes.fromhex,
    lambda run: base64.urlsafe_b64decode(run[: len(run) // 4 * 4]),
    lambda run: base64.b32decode(run[: len(run) // 8 * 8]),
)


def find_blobs(text: str) -> list[Span]:
    runs = [run.span() for run in _UNBROKEN.finditer(text) if _is_encoded(run[0])]
    for words in _BASE64_WORDS.finditer(text):
        if sum(map(_is_encoded, regex.findall(r"[\w+/=]+", words[0]))) >= 4:
            runs.append(words.span())
    return runs + [codes.span() for codes in _CODES.finditer(text)]


def find_invisible_runs(text: str) -> list[Span]:
    """Runs of invisible characters long enough to spell a message in binary."""
    return [run.span() for run in _INVISIBLE_RUN.finditer(text)]


def _is_encoded(run: str) -> bool:
    """Tell encoded text from a hash, a key or a path, which decode to noise."""
    if len(run) > LONGEST_IDENTIFIER:
        # Words joined by hyphens or slashes can still be read.
        return max(map(len, regex.split("[/_-]", run))) > 24
    for decode in _DECODERS:
        try:
            decoded = decode(run).decode(errors="replace")
        except (ValueError, binascii.Error):
            continue
        if sum(c != "\ufffd" and (c.isprintable() or c.isspace()) for c in decoded) > 0.92 * len(decoded):
            return True
    return False
