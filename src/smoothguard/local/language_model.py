"""Finds a language model by name and converts it, once, into the runtime's format."""

import hashlib
import re
import shutil
from pathlib import Path

from smoothguard.errors import ModelError
from smoothguard.local.store import download, prepared

_HUB_NAME = re.compile(r"\w[\w.-]*/[\w.-]+")
_FORMAT = 1


def converted(source: str, bits: int) -> Path:
    """The cache folder for a hub name, a checkpoint folder or a GGUF file."""
    path = Path(source).expanduser()
    if path.exists():
        files = sorted(path.iterdir()) if path.is_dir() else [path]
        identity = repr([(file.resolve(), file.stat().st_size, file.stat().st_mtime_ns) for file in files])
    elif _HUB_NAME.fullmatch(source) and path.suffix != ".gguf":
        identity = source
    else:
        raise ModelError(
            f"no model {source!r}: name a hub model (owner/name), a folder or a GGUF file, "
            "or pass --upstream for a served model"
        )
    digest = hashlib.sha256(identity.encode()).hexdigest()[:8]
    return prepared(f"{path.name}-q{bits}-{digest}-v{_FORMAT}", lambda folder: _convert(source, bits, folder))


def _convert(source: str, bits: int, folder: Path) -> None:
    from smoothguard.local.quantise import CHECKPOINT_FILES, write_gguf
    from smoothguard.local.runtime import genai

    path, gguf = Path(source).expanduser(), folder / "model.gguf"
    if path.is_file():
        # The runtime writes beside the file that it reads, and the user's folder is not ours.
        shutil.copyfile(path, gguf)
    else:
        checkpoint = path if path.is_dir() else download(source, CHECKPOINT_FILES)
        write_gguf(checkpoint, gguf, bits)
    # The runtime does not say that the disk is full, so ask first.
    if shutil.disk_usage(folder).free < 1.1 * gguf.stat().st_size:
        raise OSError("no space left on device")
    try:
        genai().LLMPipeline(gguf, "CPU", enable_save_ov_model=True)
    except RuntimeError as error:
        cause = str(error).strip().splitlines()[-1]
        raise ModelError(f"cannot load {source!r} as a Llama or Qwen model in GGUF form: {cause}") from error
    gguf.unlink()
