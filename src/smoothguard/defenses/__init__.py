"""The defenses, by name. A new one is a file here and an entry in this list."""

from collections.abc import Mapping
from typing import Any

import msgspec

from smoothguard.defenses.adaptive import Adaptive, ScreenAlone, Strict
from smoothguard.defenses.dr_smoothing import DRSmoothing, DRSmoothingPolicy, SemanticSmooth
from smoothguard.defenses.erase_and_check import EraseAndCheck
from smoothguard.defenses.guard_model import GuardModel
from smoothguard.defenses.jailbreakguard import JailBreakGuard
from smoothguard.defenses.none import NoDefense
from smoothguard.defenses.perplexity import PerplexityFilter
from smoothguard.defenses.self_defense import SelfDefense
from smoothguard.defenses.self_reminder import SelfReminder
from smoothguard.defenses.smoothllm import SmoothLLM
from smoothguard.engine import Defense
from smoothguard.errors import ConfigError

__all__ = [
    "DEFAULT_DEFENSE", "DEFENSES", "Adaptive", "DRSmoothing", "DRSmoothingPolicy", "Defense", "EraseAndCheck",
    "GuardModel", "JailBreakGuard", "NoDefense", "PerplexityFilter", "ScreenAlone", "SelfDefense",
    "SelfReminder", "SemanticSmooth", "SmoothLLM", "Strict", "make_defense",
]  # fmt: skip

DEFENSES: dict[str, type[Defense]] = {
    defense.name: defense
    for defense in (
        Adaptive,
        Strict,
        ScreenAlone,
        SmoothLLM,
        DRSmoothing,
        DRSmoothingPolicy,
        JailBreakGuard,
        SemanticSmooth,
        PerplexityFilter,
        EraseAndCheck,
        SelfReminder,
        SelfDefense,
        GuardModel,
        NoDefense,
    )
}
DEFAULT_DEFENSE = Adaptive.name


def make_defense(name: str, settings: Mapping[str, Any] | None = None) -> Defense:
    if name not in DEFENSES:
        raise ConfigError(f"unknown defense {name!r}: choose from {', '.join(DEFENSES)}")
    # One edit or rewrite needs no brackets.
    listed = {
        k: [v] if k in ("edits", "rewrites") and isinstance(v, str) else v
        for k, v in (settings or {}).items()
    }
    try:
        return msgspec.convert(listed, DEFENSES[name])
    except (msgspec.ValidationError, ConfigError) as error:
        known = ", ".join(DEFENSES[name].__struct_fields__) or "none"
        raise ConfigError(f"bad setting for {name}: {error} (its settings: {known})") from error
