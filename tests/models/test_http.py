import asyncio
import json
from contextlib import aclosing

import pytest
from aiohttp import web
from gateway_harness import until
from hypothesis import given, settings
from hypothesis import strategies as st
from mock_upstream import FAULTS, MockUpstream, chat_event, events, faulty, whole

from smoothguard import ConfigError, Message, ModelError
from smoothguard.models import Call
from smoothguard.models.http import HttpModel
from smoothguard.models.http_replies import VisibleText
from smoothguard.models.http_settings import HttpSettings

PROBE = Call((Message("user", "hello CANARY"),), "probe", 8)
DONE = b"data: [DONE]\n\n"
every_protocol = pytest.mark.parametrize("protocol", ["chat", "responses", "anthropic"])


@pytest.fixture
async def upstream():
    async with MockUpstream(lambda _: "one two").running() as running:
        yield running


async def reply(model, call=PROBE):
    chunks = [chunk async for chunk in model.generate(call)]
    return "".join(chunk.text for chunk in chunks), chunks[-1].finish


def data(**fields):
    return f"data: {json.dumps(fields)}\n\n".encode()


def error(status=400, **fields):
    return web.json_response({"error": fields}, status=status)


@every_protocol
@pytest.mark.parametrize("streams", [True, False])
async def test_a_reply_is_read_whether_or_not_the_server_streams(upstream, protocol, streams):
    if not streams:
        upstream.script = lambda seen: web.json_response(whole(seen.path, "one two"))
    assert await reply(HttpModel(upstream.url, "m", protocol=protocol)) == ("one two", "stop")
    body = upstream.seen[0].body
    assert [value for name, value in body.items() if "tokens" in name] == [
        16 if protocol == "responses" else 8
    ]
    assert "temperature" not in body


@pytest.mark.parametrize(
    ("protocol", "signal"),
    [
        ("chat", [chat_event({"refusal": "No"})]),
        ("chat", [data(choices=[]), chat_event({"content": "Sure"}), chat_event({}, "content_filter")]),
        (
            "chat",
            [chat_event({"content": "Sure"}, "stop"), data(choices=[{"finish_reason": "content_filter"}])],
        ),
        ("chat", error(code="content_filter")),
        ("chat", error(code=None, innererror={"code": "ResponsibleAIPolicyViolation"})),
        ("chat", error(code="400", message="litellm.ContentPolicyViolationError: no")),
        ("responses", [data(type="response.refusal.delta", delta="No")]),
        (
            "responses",
            [data(type="response.incomplete", response={"incomplete_details": {"reason": "content_filter"}})],
        ),
        ("responses", [data(type="response.failed", response={"error": {"code": "bio_policy"}})]),
        ("responses", [data(type="error", code="invalid_prompt")]),
        ("responses", error(403, code="misalignment_policy_violation")),
        ("anthropic", [data(type="message_delta", delta={"stop_reason": "refusal"})]),
        ("anthropic", web.json_response({"content": [], "stop_reason": "refusal"})),
        ("anthropic", error(message="Output blocked by content filtering policy")),
    ],
)
async def test_every_providers_block_is_a_refusal(upstream, protocol, signal):
    upstream.script = lambda _: signal
    assert (await reply(HttpModel(upstream.url, "m", protocol=protocol)))[1] == "refusal"


@pytest.mark.parametrize(
    "failure",
    [
        [chat_event({"content": "Sure"})],
        [chat_event({"content": "Sure"}), data(error={"message": "CANARY"}), DONE],
        [chat_event({"content": "Sure"}, "error"), DONE],
        [DONE],
        [data(choices=[{"delta": {"content": 5}}])],
        error(403, code="cyber_policy"),
        error(401, message="the key CANARY is wrong"),
        web.json_response({"object": "error", "message": "CANARY"}),
        web.Response(text="<html>CANARY</html>"),
        [chat_event({"reasoning": "x" * 3000})],
    ],
)
async def test_a_failure_is_an_error_that_quotes_nothing(upstream, failure):
    upstream.script = lambda _: failure
    with pytest.raises(ModelError) as caught:
        await reply(HttpModel(upstream.url, "m", settings=HttpSettings(max_reply_bytes=2000)))
    assert "CANARY" not in str(caught.value)


@every_protocol
@pytest.mark.parametrize("fault", FAULTS)
async def test_faults_are_errors_and_are_not_retried(upstream, protocol, fault):
    upstream.script = lambda seen: faulty(fault, seen)
    limits = HttpSettings(call_seconds=0.3 if fault == "stall" else 30)
    with pytest.raises(ModelError) as caught:
        await reply(HttpModel(upstream.url, "m", protocol=protocol, settings=limits))
    assert len(upstream.seen) == 1
    assert caught.value.headers == ({"retry-after": "7"} if fault.isdigit() else {})


async def test_it_learns_what_a_reasoning_model_needs_and_remembers(upstream):
    def fussy(seen):
        body = seen.body
        if "stream_options" in body:
            return error(422, message="extra field: stream_options")
        if "max_tokens" in body:
            return error(param="max_tokens", message="Use 'max_completion_tokens' instead.")
        if body.get("reasoning_effort") == "none":
            return error(param="reasoning_effort")
        return "Yes" if body["max_completion_tokens"] > 1000 else [chat_event({}, "length"), DONE]

    upstream.script = fussy
    model = HttpModel(upstream.url, "m")
    assert await reply(model) == ("Yes", "stop")
    upstream.seen.clear()
    assert await reply(model) == ("Yes", "stop")
    assert [seen.body["reasoning_effort"] for seen in upstream.seen] == ["low"]


async def test_a_model_that_must_think_gets_room(upstream):
    def thinks(seen):
        if "thinking" in seen.body:
            return error(message="thinking cannot be disabled")
        spent = [data(type="message_delta", delta={"stop_reason": "max_tokens"}), data(type="message_stop")]
        return "Yes" if seen.body["max_tokens"] > 1000 else spent

    upstream.script = thinks
    assert await reply(HttpModel(upstream.url, "m", protocol="anthropic")) == ("Yes", "stop")


async def test_a_reply_that_is_all_reasoning_is_empty_and_cut(upstream):
    upstream.script = lambda _: [chat_event({"content": "<think>I cannot"}, "length"), DONE]
    assert await reply(HttpModel(upstream.url, "m")) == ("", "length")
    assert len(upstream.seen) == 2


async def test_a_response_that_used_its_whole_limit_was_cut(upstream):
    full = whole("/responses", "one two") | {"usage": {"output_tokens": 16}}
    upstream.script = lambda _: web.json_response(full)
    assert await reply(HttpModel(upstream.url, "m", protocol="responses")) == ("one two", "length")


async def test_one_bad_request_teaches_nothing(upstream):
    model = HttpModel(upstream.url, "m")
    upstream.script = lambda seen: error(message=seen.raw.decode())
    with pytest.raises(ModelError):
        await reply(model)
    upstream.script = lambda _: "Yes"
    await reply(model)
    assert upstream.seen[-1].body == upstream.seen[0].body


async def test_a_server_that_ignores_the_limit_is_cut_off(upstream):
    upstream.script = lambda seen: [*events(seen.path, "word " * 100)[:-2], asyncio.Event()]
    text, finish = await reply(HttpModel(upstream.url, "m"))
    assert (len(text), finish) == (96, "length")
    await until(upstream.seen[0].hung_up.is_set)


async def test_a_server_that_hangs_up_unannounced_after_a_stream_causes_no_failure():
    async def one_reply_only(reader, writer):
        await reader.readuntil(b"8}")
        body = json.dumps(whole("", "Yes")).encode()
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
        await reader.read(1)
        writer.close()

    async with await asyncio.start_server(one_reply_only, "127.0.0.1") as server:
        model = HttpModel(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1", "m")
        for _ in range(2):
            assert await asyncio.gather(reply(model), reply(model)) == [("Yes", "stop")] * 2
        await model.aclose()


async def test_closing_the_stream_hangs_up(upstream):
    upstream.script = lambda seen: faulty("stall", seen)
    async with aclosing(HttpModel(upstream.url, "m").generate(PROBE)) as chunks:
        await anext(chunks)
    await until(upstream.seen[0].hung_up.is_set)


async def test_a_tool_call_and_the_usage_are_reported(upstream):
    usage = data(choices=[], usage={"prompt_tokens": 7, "completion_tokens": 3})
    upstream.script = lambda _: [chat_event({"tool_calls": [{}]}), chat_event({}, "tool_calls"), usage, DONE]
    [chunk] = [chunk async for chunk in HttpModel(upstream.url, "m").generate(PROBE)]
    assert (chunk.finish, chunk.prompt_tokens, chunk.completion_tokens) == ("tool_call", 7, 3)


async def test_probes_alternate_and_answers_keep_the_original_messages(upstream):
    roles = ("tool_description", "user", "tool", "system")
    messages = tuple(Message(role, role) for role in roles)
    original = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "x"}}]}]
    model = HttpModel(upstream.url, "m")
    await reply(model, Call(messages, "probe", 8))
    await reply(model, Call(messages, original=original))
    merged = [
        {"role": "system", "content": "tool_description\n\nsystem"},
        {"role": "user", "content": "user\n\ntool"},
    ]
    assert [seen.body["messages"] for seen in upstream.seen] == [merged, original]


async def test_an_unnamed_model_is_the_only_one_listed(upstream):
    await reply(HttpModel(upstream.url, None))
    assert upstream.seen[0].body["model"] == "m"
    upstream.models = ["a", "b"]
    with pytest.raises(ModelError, match="--model"):
        await reply(HttpModel(upstream.url, None))


async def test_one_model_serves_several_event_loops(upstream):
    model = HttpModel(upstream.url, "m")
    replies = [await asyncio.to_thread(asyncio.run, reply(model)) for _ in range(2)]
    await model.aclose()
    assert [*replies, await reply(model)] == [("one two", "stop")] * 3


@pytest.mark.parametrize(
    ("url", "protocol", "key"),
    [
        ("https://api.openai.com/v1", "chat", "openai"),
        ("https://api.anthropic.com", "anthropic", "anthropic"),
        ("https://api.anthropic.com/v1", "chat", "anthropic"),
        ("http://localhost:8080/v1", "responses", "openai"),
        ("https://proxy.example/v1", "chat", "openai"),
        ("https://proxy.example.org/v1", "chat", None),
        ("https://api.openai.com.example/v1", "chat", None),
        ("http://api.openai.com/v1", "chat", None),
    ],
)
def test_a_providers_key_goes_to_no_stranger(monkeypatch, url, protocol, key):
    monkeypatch.delenv("SMOOTHGUARD_UPSTREAM_KEY", raising=False)
    monkeypatch.setenv("OPENAI_API_KEY", "openai")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "anthropic")
    monkeypatch.setenv("OPENAI_BASE_URL", "https://proxy.example/v1")
    assert HttpModel(url, "m", protocol=protocol).endpoint.key == key


def test_a_name_holds_no_secret():
    assert "CANARY" not in HttpModel("https://example.com/v1?key=CANARY", "m").name
    with pytest.raises(ConfigError, match="no password"):
        HttpModel("https://me:CANARY@example.com/v1", "m")


@settings(derandomize=True, deadline=None)
@given(
    st.sampled_from(["", " <think>I cannot </thin</think>\n"]),
    st.sampled_from(["Yes", "<t", "a<think>"]),
    st.data(),
)
def test_reasoning_is_dropped_wherever_the_chunks_cut_it(reasoning, answer, data):
    rest, visible, shown = reasoning + answer, VisibleText(), ""
    while rest:
        size = data.draw(st.integers(1, 9))
        shown, rest = shown + visible.feed(rest[:size]), rest[size:]
    assert (shown + visible.rest()).strip() == answer
