"""The configuration file: typed TOML in which a typo is an error."""

import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from smoothguard.config.gateway import GatewaySettings
from smoothguard.conversation import Role
from smoothguard.defenses import DEFAULT_DEFENSE, Defense, make_defense
from smoothguard.engine import Limits
from smoothguard.errors import ConfigError
from smoothguard.models.http_settings import HttpSettings

VERSION = 1
Protocol = Literal["chat", "responses", "anthropic"]


class HelperSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The model that rewrites and rates. Without an upstream of its own it is served where the target is."""

    model: str | None = None
    upstream: str | None = None
    protocol: Protocol = "chat"
    key_variable: str = "SMOOTHGUARD_HELPER_KEY"


class JudgeSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    kind: Literal["patterns", "model"] = "patterns"
    threshold: Annotated[int, msgspec.Meta(ge=1, le=9)] = 5


class Config(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    version: Annotated[int, msgspec.Meta(ge=1)] = VERSION
    defense: str = DEFAULT_DEFENSE
    upstream: str | None = None
    protocol: Protocol = "chat"
    model: str | None = None
    bits: Literal[4, 8] = 4
    seed: int | None = None
    profile: str | None = None
    trusted: tuple[str, ...] = ()
    """The operator's own system prompts and tool descriptions, which are not screened."""
    trusted_roles: tuple[Role, ...] = ()
    defenses: dict[str, dict[str, Any]] = {}
    helper: HelperSettings = HelperSettings()
    judge: JudgeSettings = JudgeSettings()
    limits: Limits = Limits()
    http: HttpSettings = msgspec.field(default_factory=HttpSettings)
    gateway: GatewaySettings = msgspec.field(default_factory=GatewaySettings)

    def __post_init__(self) -> None:
        for name in ("upstream", "model", "profile"):
            if getattr(self, name) == "":
                raise ConfigError(f"the {name} is empty: name one, or leave it out")
        if "user" in self.trusted_roles:
            raise ConfigError('trusted_roles cannot hold "user": for that, use the defense "none"')
        for name in {self.defense, *self.defenses}:
            self.settings_for(name)

    def settings_for(self, name: str) -> Defense:
        return make_defense(name, self.defenses.get(name))


def load_config(path: str | os.PathLike[str]) -> Config:
    """Paths in the file are relative to the file."""
    try:
        table = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
        version = table.get("version", VERSION)
        if isinstance(version, int) and version > VERSION:
            raise ConfigError(f"it has version {version}, which needs a newer smoothguard")
        config = msgspec.convert(table, Config)
    except OSError as error:
        raise ConfigError(f"cannot read the config {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise ConfigError(f"{path}: not UTF-8 text; save it as UTF-8") from error
    except (tomllib.TOMLDecodeError, msgspec.ValidationError, ConfigError) as error:
        raise ConfigError(f"{path}: {error}") from error
    return _with_paths_from(Path(path).parent, config)


def _with_paths_from(folder: Path, config: Config) -> Config:
    def placed(path: str | None, *, unless: str = "") -> str | None:
        return str(folder / os.path.expanduser(path)) if path and path != unless else path  # noqa: PTH111

    for settings in config.defenses.values():
        if "policy" in settings:
            settings["policy"] = placed(settings["policy"], unless="shipped")
    gateway = msgspec.structs.replace(
        config.gateway,
        decision_log=placed(config.gateway.decision_log, unless="-"),
        review_file=placed(config.gateway.review_file, unless="-"),
    )
    return msgspec.structs.replace(config, profile=placed(config.profile), gateway=gateway)
