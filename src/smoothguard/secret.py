"""The key that seeds copies and hashes cache entries, so that an attacker can predict neither."""

import hashlib
import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from platformdirs import user_state_path

from smoothguard.errors import ConfigError


def secret_key() -> bytes:
    """SMOOTHGUARD_SECRET, or else a key made on first use and stored for its owner alone."""
    return hashlib.sha256(os.fsencode(os.environ.get("SMOOTHGUARD_SECRET") or _stored_key())).digest()


def keyed_hash(key: bytes, *fields: str) -> bytes:
    digest = hashlib.blake2b(key=key, digest_size=32)
    for text in fields:
        data = text.encode(errors="surrogatepass")
        digest.update(len(data).to_bytes(8) + data)
    return digest.digest()


def _stored_key() -> str:
    path = user_state_path("smoothguard") / "secret"
    try:
        if not path.exists():
            _create(path)
        key = path.read_text().strip()
    except OSError as error:
        raise ConfigError(
            f"cannot keep the secret key in {path} ({error.strerror}): set SMOOTHGUARD_SECRET instead"
        ) from error
    if not key:
        raise ConfigError(f"{path} is empty: delete it, and a new secret key is made")
    return key


def _create(path: Path) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:
        draft.write(secrets.token_hex(32))
        draft.flush()
        # A link is whole at once and never overwrites, so racing processes end up with one key.
        with suppress(FileExistsError):
            path.hardlink_to(draft.name)
