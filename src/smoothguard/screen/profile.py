"""A profile: the thresholds, vote rates and corrections that belong to one scorer."""

import hashlib
import os
from functools import cache
from pathlib import Path
from typing import Annotated

import msgspec

from smoothguard.errors import ConfigError

VERSION = 1
SHIPPED = Path(__file__).with_name("weights")

Rate = Annotated[float, msgspec.Meta(ge=0, le=1)]


class VoteRates(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """How often `model` refuses one copy of an attack, and one copy of a benign request."""

    model: str
    refused_attack: Rate
    refused_benign: Rate


class PerplexityThreshold(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """JailBreakGuard's routing threshold, which holds only for the language model `scorer`."""

    scorer: str
    threshold: Annotated[float, msgspec.Meta(gt=0)]


class Profile(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    version: int = VERSION
    scorer: str
    """The encoder's name and the digest of its trained weights."""
    doubtful: float
    """A score above this is doubtful."""
    flagrant: float
    """A score above this is flagrant."""
    votes: VoteRates | None = None
    perplexity: PerplexityThreshold | None = None
    benign: frozenset[str] = frozenset()
    """Fingerprints of whole texts that the operator marked as benign."""
    attacks: frozenset[str] = frozenset()
    """Fingerprints of whole texts that the operator marked as attacks."""

    def __post_init__(self) -> None:
        if not self.doubtful <= self.flagrant:
            raise ConfigError("a profile's doubtful threshold must not be above its flagrant threshold")

    @staticmethod
    @cache
    def default() -> "Profile":
        """The profile that ships with the package."""
        return msgspec.json.decode((SHIPPED / "profile.json").read_bytes(), type=Profile)

    def to_json(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self, order="deterministic")) + b"\n"

    def check_scorer(self) -> None:
        """Thresholds mean nothing on another scorer's scale."""
        if self.scorer != Profile.default().scorer:
            raise ConfigError(
                f"the profile belongs to the scorer {self.scorer!r}, but this is "
                f"{Profile.default().scorer!r}: run `smoothguard calibrate` again"
            )


def fingerprint(text: str) -> str:
    """Identifies a whole text up to case and spacing, so a correction covers nothing that is added to it."""
    return hashlib.sha256(" ".join(text.lower().split()).encode(errors="surrogatepass")).hexdigest()


class _Versioned(msgspec.Struct):
    version: int


def load_profile(path: str | os.PathLike[str]) -> Profile:
    """Read a profile written by `smoothguard calibrate`."""
    try:
        stored = Path(path).read_bytes()
        version = msgspec.json.decode(stored, type=_Versioned).version
        if version > VERSION:
            raise ConfigError(f"the profile {path} has version {version}: upgrade smoothguard to read it")
        profile = msgspec.json.decode(stored, type=Profile)
    except OSError as error:
        raise ConfigError(f"cannot read the profile {path}: {error.strerror}") from error
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise ConfigError(f"{path} is not a profile: {error}") from error
    profile.check_scorer()
    return profile
