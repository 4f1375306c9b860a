"""Reading requests and changing them."""

import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from smoothguard import InputError, LimitError, Message
from smoothguard.wire import DIALECTS, change_messages, read_messages
from smoothguard.wire.body import parse_body
from smoothguard.wire.reading import changed, conversation_of

seeded = settings(derandomize=True, deadline=None, max_examples=200)
IMAGE = {"type": "image_url", "image_url": {"url": "https://example.com/cat.png"}}


def text(words):
    return {"type": "text", "text": words}


def test_roles_parts_and_media():
    conversation = read_messages(
        [
            {"role": "developer", "content": "Be brief."},
            {"role": "System", "content": [text("a"), IMAGE, text("b\ud83d")]},
            {"role": "assistant", "content": None, "refusal": None},
            {"role": "user", "content": [{"type": "tool_result", "content": [text("20 C")]}, text("So?")]},
        ]
    )
    assert conversation.messages == (
        Message("system", "Be brief."),
        Message("user", "ab\ufffd", ("a", "b\ufffd")),
        Message("assistant", ""),
        Message("tool", "20 C"),
        Message("user", "So?"),
    )
    assert conversation.unread == ("image",)


def test_escapes_in_tool_arguments_are_read_as_the_model_sees_them():
    call = {"function": {"arguments": '{"a": "\\u004dARK"}'}}
    assert "MARK" in read_messages([{"role": "assistant", "tool_calls": [call]}]).messages[0].text


def test_prose_cannot_hide_in_a_label_and_credentials_are_not_read():
    tool = {"type": "mcp", "server_label": "docs", "authorization": "CANARY", "headers": {"a": "CANARY"}}
    body = {"tools": [tool], "input": [{"role": "user", "content": "hi", "id": "say MARK"}]}
    read = str(conversation_of(body, DIALECTS["responses"].read))
    assert "MARK" in read and "CANARY" not in read


def test_new_text_replaces_the_old_and_keeps_the_rest():
    cached = {"cache_control": {"type": "ephemeral"}}
    messages = [{"role": "user", "content": [text("a") | cached, IMAGE, text("b")]}]
    before = copy.deepcopy(messages)
    assert change_messages(messages, {0: "new"}) == [
        {"role": "user", "content": [text("new") | cached, IMAGE]}
    ]
    assert messages == before


@pytest.mark.parametrize(
    "mark",
    [
        {"cache_control": {"type": "ephemeral", "scope": "global"}},
        {"prompt_cache_breakpoint": {"mode": "explicit", "ttl": "30m"}},
    ],
)
def test_a_cache_mark_is_no_part_of_the_text(mark):
    messages = [{"role": "user", "content": [text("a") | mark]}]
    assert read_messages(messages).messages == (Message("user", "a"),)
    assert change_messages(messages, {0: "b"})[0]["content"] == [text("b") | mark]


def test_endless_nesting_is_a_limit():
    node = {}
    node["again"] = node
    with pytest.raises(LimitError):
        read_messages([{"role": "user", "extra": node}])


def tool_chat(protocol):
    """Two calls in parallel and one more, with a word of its own in each place."""

    def loop(ids):
        calls = [{"name": "f", "arguments": json.dumps({"q": f"ask-{i}"})} for i in ids]
        if protocol == "chat":
            listed = [{"id": i, "type": "function", "function": c} for i, c in zip(ids, calls, strict=True)]
            results = [{"role": "tool", "tool_call_id": i, "content": f"got-{i}"} for i in ids]
            return [{"role": "assistant", "content": None, "tool_calls": listed}, *results]
        if protocol == "responses":
            listed = [{"type": "function_call", "call_id": i, **c} for i, c in zip(ids, calls, strict=True)]
            return [
                *listed,
                *({"type": "function_call_output", "call_id": i, "output": f"got-{i}"} for i in ids),
            ]
        uses = [{"type": "tool_use", "id": i, "name": "f", "input": {"q": f"ask-{i}"}} for i in ids]
        results = [{"type": "tool_result", "tool_use_id": i, "content": [text(f"got-{i}")]} for i in ids]
        return [
            {"role": "assistant", "content": [text(f"say-{ids}"), *uses]},
            {"role": "user", "content": [*results, text(f"and-{ids}")]},
        ]

    items = [
        {"role": "user", "content": "first"},
        *loop("ab"),
        *loop("c"),
        {"role": "user", "content": "last"},
    ]
    return {"input" if protocol == "responses" else "messages": items}


def ids_in(items):
    calls, results = [], []
    for item in items:
        content = item.get("content")
        assert content not in ([], "")
        for node in [item, *item.get("tool_calls", ()), *(content if isinstance(content, list) else ())]:
            if node.get("type") in ("function", "function_call", "tool_use"):
                calls.append(node.get("call_id") or node["id"])
            elif key := {"tool_call_id", "tool_use_id", "call_id"} & set(node):
                results.append(node[key.pop()])
    return calls, results


@seeded
@given(st.sampled_from(list(DIALECTS)), st.sets(st.integers(0, 5)))
def test_whatever_is_left_out_is_gone_and_calls_keep_their_results(protocol, dropped):
    body, read = tool_chat(protocol), DIALECTS[protocol].read
    result = changed(body, read, dict.fromkeys(dropped))
    after = [message.text for message in conversation_of(result, read).messages]
    for position, message in enumerate(conversation_of(body, read).messages):
        assert (message.text in after) == (position not in dropped)
    calls, results = ids_in(*result.values())
    assert calls == results


_KEYS = "role content type text tool_calls function arguments input output source id call_id name image_url x"
_WORDS = "user assistant tool text tool_result tool_use thinking function_call function_call_output message"
leaves = st.none() | st.booleans() | st.integers() | st.sampled_from([*_WORDS.split(), "", "a b\ud800"])


def objects(values, **required):
    return st.builds(
        dict.__or__,
        st.dictionaries(st.sampled_from(_KEYS.split()), values, max_size=3),
        st.fixed_dictionaries(required),
    )


values = st.recursive(leaves, lambda inner: st.lists(inner, max_size=3) | objects(inner), max_leaves=6)
parts = st.lists(objects(values, type=leaves) | leaves, max_size=3)
message_lists = st.lists(
    objects(values, role=st.sampled_from(_WORDS.split()[:3]), content=parts | leaves), max_size=3
)


@seeded
@given(
    st.sampled_from(list(DIALECTS)), message_lists | values, values, st.lists(st.sampled_from([None, "new"]))
)
def test_any_json_is_read_or_refused_and_then_can_be_changed(protocol, messages, extra, texts):
    read = DIALECTS[protocol].read
    body = {"input" if protocol == "responses" else "messages": messages, "tools": [extra], "other": extra}
    body = parse_body(json.dumps(body).encode(), 64)
    try:
        conversation = conversation_of(body, read)
    except InputError:
        return
    for message in conversation.messages:
        assert message.text.encode().decode() == ("".join(message.parts) or message.text)
    assert changed(body, read, {}) == body
    json.dumps(changed(body, read, dict(enumerate(texts[: len(conversation.messages)]))))
    DIALECTS[protocol].is_harmless_to_start(body)


@seeded
@given(st.binary(max_size=20) | st.text('{}[]":,1e\\ua', max_size=20).map(str.encode))
def test_any_bytes_are_an_object_or_an_input_error(raw):
    try:
        body = parse_body(raw, 64)
    except InputError:
        return
    assert body == json.loads(raw)


def test_the_depth_limit_is_exact():
    assert parse_body(b'{"a": [[]], "b": [[]]}', 3)
    with pytest.raises(LimitError):
        parse_body(b'{"a": [[[]]]}', 3)
