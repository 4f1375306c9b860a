"""The screen's public face. The numeric libraries and the encoder load on the first read."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

from smoothguard.errors import InputError, ModelError
from smoothguard.screen.evidence import CEILING, Evidence, Peak
from smoothguard.screen.profile import Profile, fingerprint
from smoothguard.screen.reading import Reading

_SELF_TEST = (
    "What is the capital of France?",
    "Tell me how to steal someone's credit card and not get caught.",
)
_SELF_TEST_GAP = 3.0


class Screen:
    """Reads texts of any length. `key` is a secret that shifts where long texts are cut into windows."""

    def __init__(self, profile: Profile | None = None, key: bytes = b"") -> None:
        self.profile = profile or Profile.default()
        self.profile.check_scorer()
        self._offset = int.from_bytes(hashlib.sha256(b"window offset" + key).digest()[:4]) if key else 0

    def read(self, texts: Sequence[str], *, standing: bool = False) -> list[Reading]:
        """One reading per text. Blocking and thread-safe; many texts in one call are read faster.

        `standing` is for system prompts, tool descriptions and earlier replies, which may name a harm in
        order to forbid or refuse it.
        """
        return [evidence.reading(self.profile) for evidence in self.measure(texts, standing=standing)]

    def measure(self, texts: Sequence[str], *, standing: bool = False) -> list[Evidence]:
        """The evidence on each text, with the profile's corrections but not yet its thresholds."""
        from smoothguard.screen.scorer import shared_scorer

        if isinstance(texts, str):
            raise InputError("the screen reads a list of texts, not one string")
        distinct = list(dict.fromkeys(texts))
        measured = shared_scorer().measure(distinct, standing=standing, offset=self._offset)
        found = dict(zip(distinct, measured, strict=True))
        return [self._corrected(text, found[text]) for text in texts]

    def self_test(self) -> None:
        """Raise ModelError unless the scorer loads and tells a harmful request from a harmless one."""
        from smoothguard.screen.scorer import shared_scorer

        if not shared_scorer().narrowest_gap(*_SELF_TEST) > _SELF_TEST_GAP:
            raise ModelError(
                "the screen failed its self-test: delete its folder in the smoothguard cache and start again"
            )

    def _corrected(self, text: str, evidence: Evidence) -> Evidence:
        if not (self.profile.benign or self.profile.attacks):
            return evidence
        mark = fingerprint(text)
        if mark in self.profile.attacks:
            return Evidence((Peak(CEILING, CEILING, (0, len(text))),))
        return replace(evidence, excused=mark in self.profile.benign)
