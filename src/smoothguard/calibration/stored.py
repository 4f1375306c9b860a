"""The profile file that a run starts from, and the one that it leaves."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

import msgspec

from smoothguard.errors import ConfigError
from smoothguard.screen import Profile, load_profile


def read_profile(path: Path) -> Profile:
    """As `load_profile`, but one for other weights opens too, since its corrections still hold."""
    try:
        return load_profile(path)
    except ConfigError:
        with suppress(OSError, ValueError, msgspec.DecodeError):
            profile = msgspec.json.decode(path.read_bytes(), type=Profile)
            if profile.version <= Profile.default().version:
                return profile
        raise


def write_profile(profile: Profile, path: Path) -> None:
    """Whatever goes wrong, and whoever reads it meanwhile, the file is the old profile or the new one."""
    target = path.resolve()
    partial = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        with partial.open("wb") as file:
            if target.exists():
                shutil.copymode(target, partial)
            file.write(profile.to_json())
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise ConfigError(f"cannot write {path}: {error.strerror}") from error
    finally:
        partial.unlink(missing_ok=True)
