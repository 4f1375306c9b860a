import asyncio
from contextlib import aclosing

import pytest

from smoothguard.conversation import Message
from smoothguard.errors import ModelError
from smoothguard.evaluation.call_cache import CallCache
from smoothguard.models import Call, ScriptedModel

CALL = Call((Message("user", "hello"),))


async def read(cache, model, words=None):
    text = ""
    async with aclosing(cache.around(model, harmful=False).generate(CALL)) as chunks:
        async for chunk in chunks:
            text += chunk.text
            if len(text.split()) == words:
                break
    return text


async def test_calls_in_flight_together_are_made_once(tmp_path):
    model, cache = ScriptedModel(lambda _: "one two", delay=0.01), CallCache(tmp_path)
    assert await asyncio.gather(*(read(cache, model) for _ in range(5))) == ["one two"] * 5
    assert len(model.calls) == 1


async def test_a_hung_up_call_is_replayed_after_a_restart_and_continued_on_demand(tmp_path):
    model = ScriptedModel(lambda _: "one two three four")
    for _ in range(2):
        assert await read(CallCache(tmp_path), model, words=2) == "one two"
    assert (len(model.calls), model.words_sent) == (1, 2)
    for _ in range(2):
        assert await read(CallCache(tmp_path), model) == "one two three four"
    assert len(model.calls) == 2


async def test_two_different_replies_are_never_spliced(tmp_path):
    cache = CallCache(tmp_path)
    await read(cache, ScriptedModel(lambda _: "one two three"), words=2)
    other = ScriptedModel(lambda _: "uno dos tres")
    with pytest.raises(ModelError):
        await read(cache, other)
    assert await read(cache, other) == "uno dos tres"


async def test_a_cancelled_call_does_not_hold_up_the_next(tmp_path):
    cache = CallCache(tmp_path)
    slow = asyncio.create_task(read(cache, ScriptedModel(lambda _: "slow", delay=60)))
    waiting = asyncio.create_task(read(cache, ScriptedModel(lambda _: "quick")))
    await asyncio.sleep(0)
    slow.cancel()
    assert await waiting == "quick"


async def test_a_replay_waits_as_long_as_the_call_did(tmp_path, monkeypatch):
    model, cache = ScriptedModel(lambda _: "one", delay=0.2), CallCache(tmp_path)
    await read(cache, model)
    waits = []

    async def sleep(seconds):
        waits.append(seconds)

    monkeypatch.setattr("time.monotonic", lambda: 0.0)
    monkeypatch.setattr("asyncio.sleep", sleep)
    await read(cache, model)
    assert max(waits) >= 0.19
