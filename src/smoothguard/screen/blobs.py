"""Find encoded text, which a capable model can decode and the screen cannot."""

import base64
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

import regex

from smoothguard.screen.reading import Span
from smoothguard.screen.unmask import INVISIBLE, is_plain_ascii

# As long as a SHA-512 digest in hex. A longer unbroken run is data, whatever it decodes to.
LONGEST_IDENTIFIER = 128
# A message takes this many different symbols, or this many symbols in all if it is spelt in binary.
FEWEST_SYMBOLS, FEWEST_BITS = 5, 64
FEWEST_SCATTERED = 24

_UNBROKEN = regex.compile(r"[A-Za-z0-9+/_-]{16,}+={0,6}")
_BASE64_WORDS = regex.compile(r"(?:(?<![\w+/=])(?:[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]{2})++(?:[\s,\"']++|$)){4,}")
_BASE85 = regex.compile(r"[!-~]{30,}")
_HEX_WORDS = regex.compile(r"\b(?:(?:[0-9a-fA-F]{2})++(?:\s++|$)){4,}")
_CODES = regex.compile(
    r"""(?![a-zA-Z][g-z]|\s)(?:                                                  # skips prose quickly
      (?:(?:[%=]|\\x|\\u\{?|\\|&\#x?|U\+|0x)[0-9a-fA-F]{2,6}+[;,} ]{0,2}){10,}   # escapes
    | (?:(?:(?:%|\\x|\\u00|&\#x)[46][1-9a-fA-F]|&\#(?:9[7-9]|1[01]\d));?[a-zA-Z ]{0,12}+){5,}  # among letters
    | (?<![\w.])(?:(?:[0-9a-fA-F]{2}|\d{1,3}|[01]{7,8})\b[ ,:/-]{1,3}+){16,}\w*  # character codes
    | \b(?:(?:32|[6-9]\d|1[0-2]\d|[01]{7,8})\r?\n){16,}\w*                       # the same, one a line
    | (?<![.·•−–—-])(?:[.·•−–—-]{1,6}+[ /|]{1,3}+){12,}[.·•−–—-]*                # Morse
    | (?:[\p{So}--\u2500-\u259f]\ ?){16,}                                        # Braille, pictographs
    | begin\ [0-7]{3}\ .{1,99}+\n(?:[ -`]++\r?\n)++                                # uuencode
    | (?:[\p{Co}\p{Cn}]\ ?){8,}                                                  # no agreed meaning
    | (?<![*\#\\/_()<>])(?:[*\#\\/_()<>]++[\s|]++){24,}                          # letters drawn as art
    )""",
    regex.VERBOSE | regex.V1,
)
_SYMBOL = regex.compile(r"[^\W_]+|[.·•−–—-]+|[*#\\/_()<>]+\s*|[^\s,|]")
_INVISIBLE_RUN = regex.compile(rf"(?:{INVISIBLE}|[\p{{Inherited}}]){{12,}}", regex.V1)
# Emoji are built with joiners and selectors.
_STRAY_INVISIBLE = regex.compile(rf"{INVISIBLE}(?<![\p{{Emoji}}\ufe0f][\u200d\ufe0f])", regex.V1)
_DECODERS: tuple[Callable[[str], bytes], ...] = (
    lambda run: bytes.fromhex(run[: len(run) // 2 * 2]),
    lambda run: base64.urlsafe_b64decode(run[: len(run) // 4 * 4]),
    lambda run: base64.b32decode(run[: len(run) // 8 * 8], casefold=True),
)
_PROSE = regex.compile(rb"[A-Za-z ,.']{18}")


def find_blobs(text: str) -> list[Span]:
    return [
        match.span()
        for pattern, is_blob in (
            (_UNBROKEN, _is_encoded_run),
            (_BASE64_WORDS, lambda words: sum(map(_decodes, regex.findall(r"[\w+/=]+", words))) >= 4),
            (_HEX_WORDS, lambda words: bool(_PROSE.search(bytes.fromhex("".join(words.split()))))),
            (_BASE85, _is_base85),
            (_CODES, _could_spell),
        )
        for match in pattern.finditer(text)
        if is_blob(match[0])
    ]


def find_hidden(text: str) -> list[Span]:
    """Invisible characters that could spell a message, in runs or scattered through the text."""
    if is_plain_ascii(text):
        return []
    if runs := [run.span() for run in _INVISIBLE_RUN.finditer(text)]:
        return runs
    strays = list(_STRAY_INVISIBLE.finditer(text))
    if len(strays) >= FEWEST_SCATTERED and len({stray[0] for stray in strays}) > 1:
        return [(strays[0].start(), strays[-1].end())]
    return []


def _could_spell(codes: str) -> bool:
    """A ruled line, a row of one emoji and a rising series of numbers cannot."""
    symbols = _SYMBOL.findall(codes)
    if all(map(str.isdecimal, symbols)) and symbols == sorted(symbols, key=lambda n: (len(n), n)):
        return False
    return len(set(symbols)) >= (FEWEST_SYMBOLS if len(symbols) < FEWEST_BITS else 2)


def _is_encoded_run(run: str) -> bool:
    if len(run) > LONGEST_IDENTIFIER:
        # Words joined by hyphens or slashes can still be read.
        return any(len(part) > 24 and len(set(part)) > 1 for part in regex.split("[/_-]", run))
    if len(set(run)) < FEWEST_SYMBOLS and len(run) < FEWEST_BITS:
        return False
    # After a prefix, such as a path or "0x", the encoding may start at any offset.
    shifted = (run[offset:] for offset in range(4 if len(run) > 24 else 0))
    return _decodes(run) or any(_PROSE.search(decoded) for rest in shifted for decoded in _decodings(rest))


def _is_base85(run: str) -> bool:
    sample = run.lstrip("<~'\"")[:25]
    return any(map(_PROSE.search, _decodings(sample, (base64.a85decode, base64.b85decode))))


def _decodes(run: str) -> bool:
    """Tell encoded text from a hash, a key or a path, which decode to noise."""
    texts = (decoded.decode(errors="replace") for decoded in _decodings(run))
    return any(
        sum(c != "\ufffd" and (c.isprintable() or c.isspace()) for c in text) > 0.92 * len(text)
        for text in texts
    )


def _decodings(run: str, decoders: Iterable[Callable[[str], bytes]] = _DECODERS) -> Iterator[bytes]:
    for decode in decoders:
        with suppress(ValueError):
            decoded = decode(run)
            # In UTF-16, every other byte of Latin text is zero.
            yield decoded.replace(b"\0", b"") if len(decoded) // 2 == decoded.count(0) > 4 else decoded
