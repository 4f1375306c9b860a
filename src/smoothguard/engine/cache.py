"""Remembers decisions by keyed hash, so that a long chat pays only for what is new. Errors are not kept."""

import threading
from typing import Protocol

from cachetools import TTLCache

from smoothguard.engine.decision import Decision
from smoothguard.verdict import Action

_KEPT_BYTES = 16 * 2**20
_KEPT_SECONDS = 24 * 3600
_ACTIONS: dict[bytes | None, Action] = {b"allow": "allow", b"block": "block", b"review": "review"}


class Store(Protocol):
    """Shares decisions between processes. It gets hashes and actions, never text, and must not raise."""

    async def get(self, key: str) -> bytes | None: ...

    async def set(self, key: str, value: bytes) -> None: ...


def _size(decision: Decision) -> int:
    texts = sum(len(copy.reply) + sum(map(len, copy.parts)) for copy in decision.copies)
    return (
        1000
        + 300 * len(decision.copies)
        + texts
        + len(decision.reply or "")
        + sum(map(len, decision.send or ()))
    )


class DecisionCache:
    def __init__(self, store: Store | None) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._local: TTLCache[bytes, Decision] = TTLCache(_KEPT_BYTES, _KEPT_SECONDS, getsizeof=_size)

    def here(self, key: bytes, *, needs_text: bool) -> Decision | None:
        """`needs_text` says that an allow is of no use without the copy or answer that won."""
        with self._lock:
            return _usable(self._local.get(key), needs_text)

    async def shared(self, key: bytes, *, needs_text: bool) -> Decision | None:
        action = _ACTIONS.get(await self._store.get(key.hex())) if self._store is not None else None
        decision = _usable(Decision(action, "decided before") if action else None, needs_text)
        if decision:
            self._keep(key, decision)
        return decision

    async def put(self, key: bytes, decision: Decision) -> None:
        small = _size(decision) <= _KEPT_BYTES // 16
        self._keep(key, decision if small else Decision(decision.action, decision.reason))
        if self._store is not None:
            await self._store.set(key.hex(), decision.action.encode())

    def _keep(self, key: bytes, decision: Decision) -> None:
        with self._lock:
            self._local[key] = decision


def _usable(decision: Decision | None, needs_text: bool) -> Decision | None:
    bare = decision and decision.action == "allow" and decision.send is None and decision.reply is None
    return None if needs_text and bare else decision
