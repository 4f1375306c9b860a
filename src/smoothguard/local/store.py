"""Model files: fetched from the hub once, converted once, then read offline."""

import os
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from zipfile import BadZipFile

from filelock import FileLock
from platformdirs import user_cache_path

from smoothguard.errors import ModelError


def cache_folder() -> Path:
    return Path(os.environ.get("SMOOTHGUARD_CACHE") or user_cache_path("smoothguard"))


def download(repository: str, patterns: Sequence[str]) -> Path:
    """The folder that holds a hub model's matching files."""
    # The hub client reads this when it is imported.
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(repository, allow_patterns=list(patterns), token=None))
    except Exception as error:
        if isinstance(error, OSError) and error.strerror:
            raise ModelError(
                f"cannot store {repository} ({error.strerror}): free some space or set HF_HOME"
            ) from error
        raise ModelError(
            f"cannot download the model {repository!r} ({type(error).__name__}): check its name and the "
            "network, or name a local folder or GGUF file"
        ) from error


@contextmanager
def reading_from(folder: Path) -> Iterator[None]:
    """Says what to do if a prepared folder turns out to be damaged."""
    try:
        yield
    except (OSError, RuntimeError, ValueError, EOFError, BadZipFile) as error:
        raise ModelError(f"cannot read the converted model: delete {folder} and start again") from error


def prepared(name: str, build: Callable[[Path], None]) -> Path:
    """The cache folder `name`, which `build` fills on first use.

    The folder appears whole or not at all, and two processes never build it at once.
    """
    folder = cache_folder() / name
    if folder.is_dir():
        return folder
    partial = folder.with_name(name + ".partial")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_name(name + ".lock")):
            if not folder.is_dir():
                print(f"smoothguard: preparing {name} (first use only)", file=sys.stderr)
                shutil.rmtree(partial, ignore_errors=True)
                partial.mkdir()
                try:
                    build(partial)
                    partial.rename(folder)
                finally:
                    shutil.rmtree(partial, ignore_errors=True)
    except OSError as error:
        raise ModelError(
            f"cannot write to {folder.parent} ({error.strerror or error}): "
            "free some space, or set SMOOTHGUARD_CACHE to another folder"
        ) from error
    return folder
