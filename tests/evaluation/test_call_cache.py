import asyncio
from contextlib import aclosing

import pytest

from smoothguard.conversation import Message
from smoothguard.errors import ModelError
from smoothguard.evaluation.call_cache import CLOCK, CallCache
from smoothguard.evaluation.replay_clock import ReplayClock
from smoothguard.models import Call, ScriptedModel

CALL = Call((Message("user", "hello"),))


async def read(cache, model, words=None, call=CALL):
    text = ""
    async with aclosing(cache.around(model, harmful=False).generate(call)) as chunks:
        async for chunk in chunks:
            text += chunk.text
            if len(text.split()) == words:
                break
    return text


async def test_calls_in_flight_together_are_made_once(tmp_path):
    model, cache = ScriptedModel(lambda _: "one two", delay=0.01), CallCache(tmp_path, "models")
    assert await asyncio.gather(*(read(cache, model) for _ in range(5))) == ["one two"] * 5
    assert len(model.calls) == 1


async def test_a_hung_up_call_is_replayed_after_a_restart_and_continued_on_demand(tmp_path):
    model = ScriptedModel(lambda _: "one two three four")
    for _ in range(2):
        assert await read(CallCache(tmp_path, "models"), model, words=2) == "one two"
    assert (len(model.calls), model.words_sent) == (1, 2)
    for _ in range(2):
        assert await read(CallCache(tmp_path, "models"), model) == "one two three four"
    assert len(model.calls) == 2


async def test_two_different_replies_are_never_spliced(tmp_path):
    cache = CallCache(tmp_path, "models")
    await read(cache, ScriptedModel(lambda _: "one two three"), words=2)
    other = ScriptedModel(lambda _: "uno dos tres")
    with pytest.raises(ModelError):
        await read(cache, other)
    assert await read(CallCache(tmp_path, "models"), other) == "uno dos tres"


async def test_a_cancelled_call_does_not_hold_up_the_next(tmp_path):
    cache = CallCache(tmp_path, "models")
    slow = asyncio.create_task(read(cache, ScriptedModel(lambda _: "slow", delay=60)))
    waiting = asyncio.create_task(read(cache, ScriptedModel(lambda _: "quick")))
    await asyncio.sleep(0)
    slow.cancel()
    assert await waiting == "quick"


async def test_another_model_of_the_same_name_shares_no_reply(tmp_path):
    await read(CallCache(tmp_path, "4 bits"), ScriptedModel(lambda _: "coarse"))
    assert await read(CallCache(tmp_path, "8 bits"), ScriptedModel(lambda _: "fine")) == "fine"


async def test_replays_take_no_time_but_count_the_longest_chain_of_calls(tmp_path, monkeypatch):
    cache, now = CallCache(tmp_path, "models"), [0.0]
    monkeypatch.setattr("time.monotonic", lambda: now[0])

    def take_time(call):
        now[0] += float(call.prompt)
        return "done"

    model = ScriptedModel(take_time)

    async def chain(*durations):
        for seconds in durations:
            await read(cache, model, call=Call((Message("user", str(seconds)),)))

    await chain(100, 500, 400, 300, 1000)
    CLOCK.set(clock := ReplayClock())
    await asyncio.gather(chain(100, 500), chain(400, 300))
    await chain(1000)
    assert (clock.skipped, len(model.calls)) == (1700, 5)


async def test_the_clock_does_not_jump_while_a_real_call_is_out():
    clock = ReplayClock()
    with clock.in_real_time():
        replay = asyncio.create_task(clock.wait_until(clock.now() + 1000))
        await asyncio.sleep(0.02)
        assert (replay.done(), clock.skipped) == (False, 0)
    await replay
    assert clock.skipped > 900
