"""One byte for each keyed hash, in memory of a fixed size.

A dictionary would cost 15 times as much, and its entries, strewn over the heap, would keep the memory
of a busy moment from going back to the system.
"""

import struct
import time

_RECORD = struct.Struct("=16sIB")
"""The start of the key, the second at which the mark expires, and the mark."""
_BUCKETS = 8192
_BUCKET_BYTES = 8 * _RECORD.size


class MarkTable:
    """A full bucket forgets its oldest mark. Keys are keyed hashes, so no client can aim at a bucket."""

    def __init__(self, seconds: int) -> None:
        self._seconds = seconds
        self._records = bytearray(_BUCKETS * _BUCKET_BYTES)

    def get(self, key: bytes) -> int | None:
        for start, expires, mark in _RECORD.iter_unpack(self._records[_bucket(key)]):
            if key.startswith(start):
                return mark if time.monotonic() < expires else None
        return None

    def set(self, key: bytes, mark: int) -> None:
        bucket = _bucket(key)
        newest = _RECORD.pack(key, int(time.monotonic()) + self._seconds, mark)
        others = (r for r in _RECORD.iter_unpack(self._records[bucket]) if not key.startswith(r[0]))
        self._records[bucket] = b"".join([newest, *(_RECORD.pack(*r) for r in others)])[:_BUCKET_BYTES]


def _bucket(key: bytes) -> slice:
    start = int.from_bytes(key[-4:]) % _BUCKETS * _BUCKET_BYTES
    return slice(start, start + _BUCKET_BYTES)
