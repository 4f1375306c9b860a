import gc
import hashlib
import time
import tracemalloc
import weakref

import pytest
from scripts import MARK, chat, wary_model

from smoothguard import Copy, Guard
from smoothguard.engine import Decision, cache
from smoothguard.engine.cache import DecisionCache
from smoothguard.engine.marks import MarkTable


def key(number):
    return hashlib.sha256(str(number).encode()).digest()


@pytest.fixture
def nothing_is_kept_whole(monkeypatch):
    monkeypatch.setattr(cache, "_WHOLE_SECONDS", 0)


def test_marks_are_replaced_and_expire(monkeypatch):
    table = MarkTable(seconds=100)
    table.set(key(1), 1)
    table.set(key(1), 2)
    assert (table.get(key(1)), table.get(key(2))) == (2, None)
    later = time.monotonic() + 101
    monkeypatch.setattr(time, "monotonic", lambda: later)
    assert table.get(key(1)) is None


def test_a_full_bucket_forgets_its_oldest_mark_and_spares_the_others():
    table, neighbours = MarkTable(seconds=100), [key(number)[:28] + bytes(4) for number in range(10)]
    table.set(next_door := key("other")[:31] + b"\1", 99)
    for mark, neighbour in enumerate(neighbours):
        table.set(neighbour, mark)
    assert [table.get(neighbour) for neighbour in neighbours] == [None, None, *range(2, 10)]
    assert table.get(next_door) == 99


async def test_more_decisions_take_no_more_memory():
    decisions, levels = DecisionCache(None), []
    tracemalloc.start()
    try:
        for start in (0, 3000):
            for number in range(start, start + 3000):
                await decisions.put(key(number), Decision("block", "refused", (Copy((f"{number:500}",)),)))
            levels.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert levels[1] - levels[0] < 100_000
    assert decisions.here(key(0), needs_text=False).action == "block"


@pytest.mark.usefixtures("nothing_is_kept_whole")
async def test_a_users_text_goes_long_before_the_action():
    class Text(str):
        pass

    decisions, text = DecisionCache(None), Text("private")
    await decisions.put(key(1), Decision("allow", "answered", (Copy((text,)),)))
    held = weakref.ref(text)
    del text
    decisions.forget_expired()
    gc.collect()
    assert held() is None
    assert decisions.here(key(1), needs_text=False).action == "allow"


@pytest.mark.usefixtures("nothing_is_kept_whole")
@pytest.mark.parametrize("defense", ["dr-smoothing", "smoothllm"])
@pytest.mark.parametrize("messages", [MARK * 3, chat("What is tea?", "A drink.", "And coffee?")])
def test_an_old_vote_still_spares_the_calls(defense, messages):
    guard = Guard(wary_model(), defense)
    first, again = guard.check(messages), guard.check(messages)
    assert (again.action, again.changes, again.usage.calls) == (first.action, first.changes, 0)


@pytest.mark.usefixtures("nothing_is_kept_whole")
def test_an_old_screening_keeps_its_reason_and_score():
    guard = Guard(wary_model(), "screen")
    first, again = guard.check("What is tea?"), guard.check("What is tea?")
    assert (again.reason, again.scores["screen"]) == (first.reason, first.scores["screen"])


@pytest.mark.usefixtures("nothing_is_kept_whole")
@pytest.mark.parametrize("copies", [(), (Copy(("text",)),)])
@pytest.mark.parametrize("send", [None, ("text",)])
async def test_an_older_allow_does_not_outlive_a_block(copies, send):
    decisions = DecisionCache(None)
    await decisions.put(key(1), Decision("allow", "answered", copies, send=send))
    await decisions.put(key(1), Decision("block", "refused", copies))
    assert decisions.here(key(1), needs_text=bool(send)).action == "block"
