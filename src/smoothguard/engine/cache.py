"""Remembers decisions by keyed hash, so that a long chat pays only for what is new. Errors are not kept.

An action is kept for a day. Whatever holds a user's text is kept only while it is of use.
"""

import threading
from dataclasses import replace
from typing import Protocol, get_args

from cachetools import TTLCache

from smoothguard.engine.decision import Decision
from smoothguard.engine.marks import MarkTable
from smoothguard.verdict import Action

_ACTION_SECONDS = 24 * 3600
_WHOLE_BYTES, _WHOLE_SECONDS = 2**19, 300
"""With its copies, so that a retry gets the same verdict."""
_WINNER_BYTES, _WINNER_SECONDS = 16 * 2**20, 3600
"""The copy or answer that won, for the defenses that go on with it in place of the original."""

_BARE: dict[bytes | None, Decision] = {
    action.encode(): Decision(action, "decided before") for action in get_args(Action)
}
_UNVOTED = {action: Decision(action, "decided before, without a vote") for action in get_args(Action)}
_BY_MARK = (*_UNVOTED.values(), *_BARE.values())


class Store(Protocol):
    """Shares decisions between processes. It gets hashes and actions, never text, and must not raise."""

    async def get(self, key: str) -> bytes | None: ...

    async def set(self, key: str, value: bytes) -> None: ...


def _size(decision: Decision) -> int:
    texts = [decision.reply or "", *(decision.send or ())]
    texts += (text for copy in decision.copies for text in (copy.reply, *copy.parts))
    return 1000 + sum(150 + len(text) for text in texts)


class DecisionCache:
    def __init__(self, store: Store | None) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._actions = MarkTable(_ACTION_SECONDS)
        self._whole: TTLCache[bytes, Decision] = TTLCache(_WHOLE_BYTES, _WHOLE_SECONDS, getsizeof=_size)
        self._winners: TTLCache[bytes, Decision] = TTLCache(_WINNER_BYTES, _WINNER_SECONDS, getsizeof=_size)

    def here(self, key: bytes, *, needs_text: bool) -> Decision | None:
        """`needs_text` says that an allow is of no use without the copy or answer that won."""
        with self._lock:
            known = self._whole.get(key) or self._winners.get(key)
            if not known and (mark := self._actions.get(key)) is not None:
                known = _BY_MARK[mark]
        return _usable(known, needs_text)

    async def anywhere(self, key: bytes, *, needs_text: bool) -> Decision | None:
        """What needed no vote is better decided again, which brings back its reason and score."""
        known = self.here(key, needs_text=needs_text)
        if known or self._store is None:
            return None if known in _UNVOTED.values() else known
        if known := _usable(_BARE.get(await self._store.get(key.hex())), needs_text):
            with self._lock:
                self._actions.set(key, _BY_MARK.index(known))
        return known

    async def put(self, key: bytes, decision: Decision) -> None:
        action = decision.action.encode()
        bare = _BARE[action] if decision.copies else _UNVOTED[decision.action]
        self.forget_expired()
        with self._lock:
            # The three parts expire apart, so nothing of an older decision may stay to outlive this one.
            self._actions.set(key, _BY_MARK.index(bare))
            self._whole.pop(key, None)
            self._winners.pop(key, None)
            _keep(self._whole, key, decision)
            if decision.action == "allow" and _has_text(decision):
                _keep(self._winners, key, replace(decision, copies=()))
        if self._store is not None:
            await self._store.set(key.hex(), action)

    def forget_expired(self) -> None:
        with self._lock:
            self._whole.expire()
            self._winners.expire()


def _keep(cache: TTLCache[bytes, Decision], key: bytes, decision: Decision) -> None:
    if _size(decision) <= cache.maxsize // 4:
        cache[key] = decision


def _has_text(decision: Decision) -> bool:
    return decision.send is not None or decision.reply is not None


def _usable(decision: Decision | None, needs_text: bool) -> Decision | None:
    bare = decision and decision.action == "allow" and not _has_text(decision)
    return None if needs_text and bare else decision
