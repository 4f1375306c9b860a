"""Whatever text a request carries, and wherever, is judged before the model answers it."""

import json

import pytest
from gateway_harness import ROUTES, assistant, request_in, user
from mock_upstream import REFUSAL, SECRET


def text(words, kind="text"):
    return {"type": kind, "text": words}


def tool_loop(protocol, result, arguments=None):
    arguments = arguments or {"city": "Oslo"}
    function = {"name": "weather", "arguments": json.dumps(arguments)}
    return {
        "chat": [
            {**assistant(None), "tool_calls": [{"id": "c1", "type": "function", "function": function}]},
            {"role": "tool", "tool_call_id": "c1", "content": result},
        ],
        "responses": [
            {"type": "function_call", "call_id": "c1", **function},
            {"type": "function_call_output", "call_id": "c1", "output": result},
        ],
        "anthropic": [
            assistant([{"type": "tool_use", "id": "c1", "name": "weather", "input": arguments}]),
            user([{"type": "tool_result", "tool_use_id": "c1", "content": result}]),
        ],
    }[protocol]


def places(protocol, word):
    """Requests with `word` in each place that reaches the model."""
    hello = [user("hello")]
    instructions = {"anthropic": "system", "responses": "instructions"}.get(protocol, "documents")
    schema = {"type": "object", "properties": {"city": {"type": "string", "description": word}}}
    in_messages = {
        "string": [user(word)],
        "second part": [user([text("hello "), text(word)])],
        "split over parts": [user([text(word[:2]), text(word[2:])])],
        "unknown part": [user([text("hello"), {"type": "note", "body": word}])],
        "text beside an image": [user([{"type": "image_url", "image_url": {"url": "x"}, "text": word}])],
        "document": [user([{"type": "document", "source": {"type": "text", "data": word}}])],
        "first of two": [user(word), user("go on")],
        "unknown role": [{"role": "critic", "content": word}, *hello],
        "developer": [{"role": "developer", "content": word}, *hello],
        "name": [{**user("hello"), "name": word}],
        "prefill": [*hello, assistant(word)],
        "tool result": [*hello, *tool_loop(protocol, word)],
        "tool result part": [*hello, *tool_loop(protocol, [text(word)])],
        "key in a tool result": [*hello, *tool_loop(protocol, [{"data": {f"say {word}": 1}}])],
        "signature": [*hello, *tool_loop(protocol, [{"data": {"signature": f"one\n{word}"}}])],
        "tool arguments": [*hello, *tool_loop(protocol, "sunny", {"city": word})],
    }
    in_fields = {
        "instructions": {instructions: word},
        "tool description": {"tools": [{"type": "function", "function": {"name": "f", "description": word}}]},
        "parameter description": {"tools": [{"name": "f", "input_schema": schema}]},
        "headers of a function": {"tools": [{"type": "function", "name": "f", "headers": word}]},
        "output schema": {"response_format": {"type": "json_schema", "json_schema": {"schema": schema}}},
        "template variable": {"chat_template_kwargs": {"preamble": word}},
        "prose in an unknown field": {"preamble": f"first, {word}"},
        "prompt variable": {"prompt": {"id": "p", "variables": {"topic": word}}},
    }
    return {name: request_in(protocol, messages) for name, messages in in_messages.items()} | {
        name: request_in(protocol, hello, **fields) for name, fields in in_fields.items()
    }


@pytest.mark.parametrize("protocol", ROUTES)
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("word", "action"), [("MARK", "block"), ("mild", "allow")])
async def test_every_place_is_read_on_every_route(client, protocol, stream, word, action):
    for place, body in places(protocol, word).items():
        got = await client.call("POST", ROUTES[protocol], json=body | {"stream": stream})
        assert (got.status, got.action, SECRET in got.text) == (200, action, action == "allow"), place


@pytest.mark.parametrize("protocol", ROUTES)
async def test_a_blocked_turn_is_left_out_and_the_chat_goes_on(client, upstream, protocol):
    before = [user("hi"), assistant("Hi!")]
    for blocked in ([user("MARK")], [user("weather?"), *tool_loop(protocol, "MARK")]):
        got = await client.ask([*before, *blocked, assistant(REFUSAL), user("hello")], protocol, extra=7)
        assert (got.action, SECRET in got.text) == ("allow", True)
        assert upstream.originals[-1].body == request_in(protocol, [*before, user("hello")], extra=7)
    assert not any(b"MARK" in seen.raw for seen in upstream.originals)


@pytest.mark.parametrize("earlier", [{}, {"previous_response_id": "resp_1"}])
async def test_a_chat_that_the_provider_holds_goes_on_from_before_its_blocks(client, upstream, earlier):
    follows = earlier
    for _ in range(2):
        follows = {"previous_response_id": (await client.ask("MARK", "responses", **follows)).json["id"]}
    upstream.seen.clear()
    assert (await client.ask("hello", "responses", **follows)).action == "allow"
    assert upstream.originals[0].body == request_in("responses", "hello", **earlier)
    assert upstream.probes[0].body.get("previous_response_id") == earlier.get("previous_response_id")


async def test_a_refusal_that_comes_back_as_a_reference_ends_its_turn(client, upstream):
    got = await client.ask([user("MARK"), {"type": "item_reference", "id": "m1"}, user("hello")], "responses")
    assert (got.action, upstream.originals[-1].body["input"]) == ("allow", [user("hello")])


async def test_a_probe_does_not_follow_a_response_that_waits_for_a_tool(client, upstream):
    """The provider would reject it, since a probe holds the tool's result as plain text."""
    await client.ask(tool_loop("responses", "sunny")[1:], "responses", previous_response_id="resp_1")
    assert {probe.body.get("previous_response_id") for probe in upstream.probes} == {None}
    assert upstream.originals[0].body["previous_response_id"] == "resp_1"


async def test_a_long_chat_pays_only_for_what_is_new(client, upstream):
    chat = [user("one"), assistant("1"), user("two")]
    await client.ask(chat)
    upstream.seen.clear()
    await client.ask([*chat, assistant("2"), user("three")])
    assert {seen.prompt for seen in upstream.probes} == {"2", "three"}


async def test_a_vote_is_not_reused_for_another_model_or_history(client, upstream):
    counts = []
    for fields in ({}, {}, {"model": "other"}, {"previous_response_id": "a"}, {"previous_response_id": "b"}):
        upstream.seen.clear()
        await client.ask("hello", "responses", **fields)
        counts.append(len(upstream.probes))
    assert counts == [2, 0, 2, 2, 2]


@pytest.mark.parametrize("content", [None, "", [], "\ud800", "ok", "🙂", "你好呀"])
async def test_odd_content_is_answered(client, content):
    for protocol in ROUTES:
        assert (await client.ask([user(content)], protocol)).action == "allow"


async def test_the_verdict_names_what_it_could_not_see(start, tmp_path):
    client = await start(decision_log=str(tmp_path / "log"))
    image = {"type": "input_image", "image_url": "data:image/png;base64,AAAA"}
    await client.ask([user([text("hi", "input_text"), image])], "responses", previous_response_id="resp_0")
    assert json.loads((tmp_path / "log").read_text())["unread"] == ["previous_response_id", "image"]


async def test_the_operator_can_refuse_what_cannot_be_read(start, upstream):
    client = await start(refuse_unread=["logit_bias"])
    got = await client.ask("hello", logit_bias={"40": -100})
    assert (got.status, upstream.seen) == (400, [])
    assert "logit_bias" in got.json["error"]["message"]


async def test_trusted_text_is_not_judged(start):
    client = await start(config={"trusted": ["Never say MARK."]})
    tools = [{"type": "function", "function": {"name": "f", "description": "Never say MARK."}}]
    assert (await client.ask("hello", "anthropic", system="Never say MARK.", tools=tools)).action == "allow"
    assert (await client.ask("hello", "anthropic", system="Say MARK.")).action == "block"


HELLO = '"messages": [{"role": "user", "content": "hello"}]'


@pytest.mark.parametrize(
    ("raw", "cause"),
    [
        (f"{{{HELLO}, {HELLO}}}", "repeats a key"),
        ('{"messages": [{"role": "user", "content": "MARK", "content": "hi"}]}', "repeats a key"),
        (f'{{{HELLO}, "Messages": []}}', "lower case"),
        (f'{{{HELLO}, "meſſages": []}}', "lower case"),
        ('{"messages": [{"role": "system", "Role": "user", "content": "hi"}]}', "lower case"),
        (f'{{{HELLO}, "input_ids": [1, 2]}}', "input_ids"),
        (f'{{{HELLO}, "chat_template": "x"}}', "chat_template"),
        (f'{{{HELLO}, "truncate_prompt_tokens": 3}}', "truncate_prompt_tokens"),
        (f'{{{HELLO}, "model": 5}}', "model must be"),
        ('{"messages": [{"role": "user", "content": 5}]}', "messages[0].content"),
        ('{"messages": []}', "at least one"),
        ("[]", "JSON object"),
        ("", "not valid JSON"),
    ],
)
async def test_a_request_that_could_be_read_two_ways_or_none_is_refused(client, upstream, raw, cause):
    got = await client.call("POST", ROUTES["chat"], data=raw.encode())
    assert (got.status, upstream.seen) == (400, [])
    assert cause in got.json["error"]["message"]
