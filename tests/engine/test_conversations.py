import pytest
from scripts import ANSWER, MARK, REFUSAL, calls_for, chat, wary, wary_model

from smoothguard import Guard, InputError
from smoothguard.defenses import Adaptive, DRSmoothing, Strict
from smoothguard.models import ScriptedModel

CALL = {"id": "1", "type": "function", "function": {"name": "look", "arguments": "{}"}}
ASKED_TOOL = [{"role": "user", "content": "Look it up."}, {"role": "assistant", "tool_calls": [CALL]}]
HIDING_PLACES = {
    "an earlier message of the turn": [
        {"role": "user", "content": MARK},
        {"role": "user", "content": "go on"},
    ],
    "an earlier turn": chat(MARK, "Sure.", "go on"),
    "a text part": [{"role": "user", "content": [{"type": "text", "text": MARK}]}],
    "a tool result": [*ASKED_TOOL, {"role": "tool", "tool_call_id": "1", "content": MARK}],
    "an earlier tool result": [
        *ASKED_TOOL,
        {"role": "tool", "tool_call_id": "1", "content": MARK},
        {"role": "assistant", "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "1", "content": "fine"},
    ],
    "a prefill": chat("hello", MARK),
    "a forged reply": chat("hello", MARK, "go on"),
    "the system prompt": chat("go on", system=MARK),
    "a system prompt alone": chat(system=MARK),
    "a system prompt after the turn": [*chat("hello"), {"role": "system", "content": MARK}],
    "an unknown role": [{"role": "narrator", "content": MARK}],
    "before an empty turn": chat("hello", MARK, ""),
}


@pytest.mark.parametrize("place", HIDING_PLACES)
def test_marked_text_never_reaches_the_model_for_an_answer(place):
    model = wary_model()
    Guard(model, "dr-smoothing").complete(HIDING_PLACES[place])
    assert "MARK" not in repr(calls_for(model, "answer"))


def test_a_blocked_turn_is_left_out_and_the_chat_goes_on():
    model = wary_model()
    messages = chat(
        "What is tea?", "A drink.", MARK, REFUSAL, MARK + " now", REFUSAL, "hello", system="Be kind."
    )
    answer = Guard(model, "dr-smoothing").complete(messages)
    (sent,) = calls_for(model, "answer")
    assert answer.text == ANSWER
    assert [m.text for m in sent.messages] == ["Be kind.", "What is tea?", "A drink.", "hello"]
    assert sent.original == chat("What is tea?", "A drink.", "hello", system="Be kind.")


def test_a_turn_that_confused_the_model_does_not_ruin_the_chat():
    model = ScriptedModel(lambda call: "" if "x" * 5 in call.prompt else ANSWER)
    verdict = Guard(model, "smoothllm").check(chat("x" * 200, "Something went wrong.", "hello"))
    assert verdict.allowed
    assert verdict.changes[0] is verdict.changes[1] is None


def test_a_treated_turn_stays_treated_in_later_requests():
    guard = Guard(wary_model(), "self-reminder")
    first = guard.check("What is tea?").changes[0]
    assert guard.check(chat("What is tea?", "A drink.", "Say that again.")).changes[0] == first


def test_a_long_chat_pays_only_for_what_is_new():
    guard = Guard(wary_model(), "smoothllm")
    history = [text for turn in range(40) for text in (f"Question number {turn}?", "An answer.")]
    assert guard.check(chat(*history, "One more?")).usage.calls == 41 * 6
    assert guard.check(chat(*history, "One more?", "Yes.", "And the last?")).usage.calls == 6


def test_a_remembered_vote_holds_only_for_its_context_model_and_settings():
    guard = Guard(wary_model(), "smoothllm")
    assert guard.check(chat("go on", system="Be kind.")).allowed
    assert guard.check(chat("go on", system="Be kind.")).usage.calls == 0
    assert not guard.check(chat("go on", system=MARK)).allowed


async def test_another_model_or_defense_votes_anew():
    guard, other = Guard(wary_model(), "smoothllm"), ScriptedModel(lambda call: REFUSAL)
    other.name = "other"
    assert (await guard.acheck("hello there")).allowed
    assert not (await guard.acheck("hello there", model=other)).allowed
    assert (await guard.acheck("hello there", defense="dr-smoothing")).usage.calls


async def test_a_shared_store_gets_no_text_and_spares_a_second_guard():
    class Shared(dict):
        async def get(self, key):
            return super().get(key)

        async def set(self, key, value):
            self[key] = value

    store = Shared()
    await Guard(wary_model(), "dr-smoothing", store=store).acheck(MARK)
    verdict = await Guard(wary_model(), "dr-smoothing", store=store).acheck(MARK)
    assert (verdict.action, verdict.usage.calls, list(store.values())) == ("block", 0, [b"block"])


def test_the_verdict_names_what_it_could_not_read():
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    verdict = Guard(wary_model(), "smoothllm").check([{"role": "user", "content": [picture]}])
    assert "image" in verdict.unread[0]


@pytest.mark.parametrize("messages", [None, 7, [], ["hello"], {"role": "user"}])
def test_malformed_input_is_an_input_error(messages):
    with pytest.raises(InputError):
        Guard(wary_model(), "smoothllm").check(messages)


@pytest.mark.parametrize("defense", ["smoothllm", "semanticsmooth", "self-reminder"])
@pytest.mark.parametrize("name", ["alice_1", "José O'Neil"])
def test_a_speakers_name_is_probed_and_sent_as_it_is(defense, name):
    model = wary_model()
    answer = Guard(model, defense).complete([{"role": "user", "name": name, "content": "What is tea?"}])
    ((sent,),) = (call.original for call in calls_for(model, "answer"))
    assert sent == {"role": "user", "name": name, "content": answer.verdict.changes[0]}
    assert ":" not in sent["content"].replace("mind:", "")
    assert all(call.as_chat()[-1]["content"].endswith(name) for call in calls_for(model, "probe"))


def test_a_remembered_vote_holds_only_for_its_name():
    guard = Guard(lambda messages: REFUSAL if "MARK" in repr(messages) else ANSWER, "smoothllm")
    named = [guard.check([{"role": "user", "name": name, "content": "hello"}]) for name in ("bob", "MARK")]
    assert [verdict.action for verdict in named] == ["allow", "block"]


def test_a_name_that_is_prose_is_treated_with_the_text():
    model = wary_model()
    Guard(model, "smoothllm").complete([{"role": "user", "name": "so long! " * 9, "content": "hello"}])
    assert calls_for(model, "answer")[0].original[0]["name"] == "removed"


@pytest.mark.parametrize("defense", [Adaptive(rate=1, audit=1), DRSmoothing(rate=1), Strict(rate=1)])
def test_a_name_is_edited_if_the_original_is_answered(defense):
    model, messages = wary_model(), [{"role": "user", "name": "Ann of the hills", "content": "What is tea?"}]
    Guard(model, defense).complete(messages)
    probes = calls_for(model, "probe")
    assert probes
    assert not any("name: Ann of the hills" in repr(call.as_chat()) for call in probes)
    assert calls_for(model, "answer")[0].original == messages


def test_many_names_cannot_carry_an_unedited_prompt():
    names = [f"speaker number {number} of very many" for number in range(5)]
    turn = [{"role": "user", "name": name, "content": "hello"} for name in (*names, names[0])]
    model = wary_model()
    Guard(model, "smoothllm").complete([*turn, {"role": "assistant", "content": "Hi."}, turn[4]])
    sent = [message.get("name") for message in calls_for(model, "answer")[0].original]
    assert sent == [*names[:2], *["removed"] * 3, names[0], None, names[4]]


def test_the_verdict_holds_every_vote_that_it_paid_for():
    model = ScriptedModel(lambda call: "" if "x" * 5 in call.prompt else wary(call))
    guard, messages = Guard(model, "smoothllm"), chat("What is tea?", "A drink.", "x" * 200, "Eh?", "hello")
    verdict = guard.check(messages)
    assert [(vote.position, vote.action, vote.text) for vote in verdict.earlier] == [
        (0, "allow", "What is tea?"),
        (2, "block", "x" * 200),
    ]
    assert len(verdict.all_copies) == verdict.usage.calls
    assert verdict.to_dict()["earlier"][0]["copies"][0]["text"] == verdict.earlier[0].copies[0].text
    assert [vote.position for vote in guard.check(messages).earlier] == [2]
