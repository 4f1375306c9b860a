"""An append-only JSON Lines file that survives being killed mid-write."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from smoothguard.errors import ConfigError

VERSION = 1


class Entry(msgspec.Struct, frozen=True, kw_only=True):
    version: int = VERSION


E = TypeVar("E", bound=Entry)


class Journal(Generic[E]):
    def __init__(self, path: Path, kind: type[E]) -> None:
        self._path = path
        self._kind = kind

    def __iter__(self) -> Iterator[E]:
        if not self._path.exists():
            return
        with self._path.open("rb") as file:
            for number, line in enumerate(file, 1):
                try:
                    if msgspec.json.decode(line, type=Entry).version > VERSION:
                        raise ConfigError(f"{self._path} is from a newer smoothguard; upgrade to read it")
                    yield msgspec.json.decode(line, type=self._kind)
                except msgspec.ValidationError as error:
                    raise ConfigError(f"{self._path} line {number}: {error}") from None
                except msgspec.DecodeError:
                    continue  # A write that was cut short. Its work is done again.

    def append(self, entry: E) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._path.open("ab+") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 1))
            after_torn_line = file.read(1) not in (b"", b"\n")
            file.write(b"\n" * after_torn_line + msgspec.json.encode(entry) + b"\n")
