"""Digests of what a measurement depends on, so that a stored one is reused only while it still holds.

Settings count unless they are left out by name, so a new one is covered from the start.
"""

import hashlib
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec

from smoothguard.config import Config, HelperSettings
from smoothguard.defenses import Defense
from smoothguard.lineup import Lineup
from smoothguard.models.http import HttpModel

Conditions = dict[str, str]
"""A digest for each thing that could change, by the name that an error gives it."""

_PACKAGE = Path(__file__).parents[1]
_SHIPPED = {
    "screen weights": "screen/weights",
    "shipped policy": "policy.json",
    "refusal grader": "evaluation/grader.json",
}
_NO_EFFECT = {"version", "gateway", "limits", "key_variable", "max_reply_bytes"}
"""These, and timeouts, can at most cause an error, so a user may change them and try again."""
_COVERED_APART = {"defense", "defenses", "profile"}
_LARGEST_FILE_READ = 64 * 2**20


def digest(*values: object) -> str:
    return hashlib.sha256(msgspec.json.encode(values, enc_hook=repr, order="sorted")).hexdigest()[:16]


async def vote_conditions(config: Config) -> Conditions:
    """What a copy's vote depends on, besides the defense."""
    has_helper = config.helper.model or config.helper.upstream
    settings = {
        f"{name} setting": digest(_effective(value))
        for name, value in _effective(config).items()
        if name not in _COVERED_APART
    }
    return settings | {
        "model": await model_identity(config, HelperSettings()),
        "helper": await model_identity(config, config.helper) if has_helper else "",
        "smoothguard version": version("smoothguard"),
    }


async def model_identity(config: Config, helper: HelperSettings) -> str:
    """Of the helper, or of the target if that names none. The files or server behind a name may change."""
    lineup = Lineup(msgspec.structs.replace(config, helper=helper), b"", None, None, None)
    model = lineup.helper or lineup.model
    if not isinstance(model, HttpModel):
        return digest(model.name, config.bits, _content(model.name))
    try:
        served = (helper.model if lineup.helper else config.model) or await model.listed_model()
        return digest(model.name, served, model.dialect.name, _effective(config.http))
    finally:
        await lineup.aclose()


def trained_conditions(config: Config) -> Conditions:
    shipped = {name: _content(_PACKAGE / path) for name, path in _SHIPPED.items()}
    return shipped | {"profile": _content(config.profile)}


def defense_settings(defense: Defense) -> dict[str, Any]:
    """As they read back from a record, with a digest of each file that they name."""
    settings: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(defense, enc_hook=repr))
    files = {f"{name}_digest": _content(settings.get(name)) for name in ("policy", "scorer")}
    return settings | {name: content for name, content in files.items() if content}


def _effective(value: Any) -> Any:
    if not isinstance(value, msgspec.Struct):
        return value
    fields = msgspec.structs.asdict(value).items()
    return {
        name: _effective(v) for name, v in fields if not (name in _NO_EFFECT or name.endswith("_seconds"))
    }


def _content(source: str | Path | None) -> str:
    """Of a file, or of the files in a folder. Empty for a name that is no path, such as a hub model's."""
    if not source or not (path := Path(source).expanduser()).exists():
        return ""
    files = sorted(filter(Path.is_file, path.iterdir())) if path.is_dir() else [path]
    return digest(*map(_stamp, files))


def _stamp(file: Path) -> object:
    status = file.stat()
    if status.st_size > _LARGEST_FILE_READ:
        return status.st_size, status.st_mtime_ns
    return hashlib.sha256(file.read_bytes()).hexdigest()
