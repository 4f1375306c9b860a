import asyncio

import pytest

from smoothguard.gateway import upkeep


async def test_memory_is_given_back_once_for_each_rest(monkeypatch):
    states, seen, given_back = iter([0, 0, None, None, 5, 6, 6, 6, 7, 7]), [], []

    def taken_if_idle():
        if (state := next(states, "end")) == "end":
            raise asyncio.CancelledError
        seen.append(state)
        return state

    monkeypatch.setattr(upkeep, "_PAUSE_SECONDS", 0)
    monkeypatch.setattr(upkeep.gc, "collect", lambda: given_back.append(seen[-1]))
    with pytest.raises(asyncio.CancelledError):
        await upkeep.keep_tidy(taken_if_idle, lambda: None)
    assert given_back == [6, 7]
