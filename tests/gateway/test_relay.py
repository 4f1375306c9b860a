"""What reaches the upstream, when, and what comes back."""

import asyncio
import gzip
import json

import aiohttp
import pytest
from aiohttp import web
from gateway_harness import ROUTES, request_in, until
from mock_upstream import FAULTS, SECRET, answer, events, faulty
from yarl import URL

every_route = pytest.mark.parametrize("protocol", ROUTES)


def gated_probes(upstream):
    """Probes wait for the event that this returns."""
    gate = asyncio.Event()
    upstream.script = lambda seen: (
        answer(seen) if seen.is_original else [gate, *events(seen.path, answer(seen))]
    )
    return gate


@every_route
async def test_an_allowed_request_arrives_byte_for_byte(client, upstream, protocol):
    body = request_in(protocol, "héllo", future_field={"a": [1.50]}, tools=[{"type": "future_tool"}])
    raw = json.dumps(body, indent=3).encode()
    headers = {"authorization": "Bearer theirs", "anthropic-version": "2099-01-01", "x-anything": "kept"}
    await client.call("POST", ROUTES[protocol] + "?api-version=1", data=raw, headers=headers)
    [original] = upstream.originals
    assert (original.path, original.raw) == (ROUTES[protocol], raw)
    for seen in upstream.seen:
        assert {name: seen.headers[name] for name in headers} == headers
        assert (seen.query, seen.headers["content-type"]) == ({"api-version": "1"}, "application/json")


async def test_the_reply_comes_back_untouched_and_cookies_are_not_shared(start, upstream):
    headers = {"content-encoding": "gzip", "x-request-id": "theirs", "set-cookie": "session=alice"}
    upstream.script = lambda _: web.Response(body=gzip.compress(b"{ odd }"), status=418, headers=headers)
    client = await start("none", config={"upstream": upstream.url.replace("127.0.0.1", "localhost")})
    for _ in range(2):
        got = await client.ask("hello")
        assert (got.status, got.text) == (418, "{ odd }")
        assert {name: got.headers[name] for name in headers} == headers
    assert "cookie" not in upstream.seen[1].headers


async def test_a_redirect_is_neither_followed_nor_offered(start, upstream):
    upstream.script = lambda _: web.Response(status=307, headers={"location": upstream.url + "/completions"})
    got = await (await start("none")).ask("hello")
    assert (got.status, len(upstream.seen), "location" in got.headers) == (307, 1, False)


@every_route
async def test_probes_carry_only_listed_fields(client, upstream, protocol):
    dangerous = {
        "tools": [{"type": "web_search"}],
        "tool_choice": "required",
        "store": True,
        "background": True,
    }
    who = {"metadata": {"user_id": "u"}} if protocol == "anthropic" else {"safety_identifier": "u"}
    headers = {"idempotency-key": "once", "x-request-id": "mine"}
    await client.ask("hello", protocol, headers, temperature=1, stop=["I"], n=5, **dangerous, **who)
    own = {"model", "messages", "input", "system", "stream", "stream_options", "store"}
    assert upstream.probes
    for probe in upstream.probes:
        assert {k: v for k, v in probe.body.items() if k not in own and "tokens" not in k} == who
        assert probe.body.get("store") is (False if protocol == "responses" else None)
        assert not any(name in probe.headers for name in headers)


@every_route
async def test_the_first_chunk_arrives_before_the_last_is_sent(client, upstream, protocol):
    gate = asyncio.Event()
    first, *rest = events(ROUTES[protocol], "one two three")
    upstream.script = lambda seen: [first, gate, *rest] if seen.is_original else answer(seen)
    async with client.open("hello", protocol, stream=True) as response:
        assert await response.content.readexactly(len(first)) == first
        gate.set()
        assert await response.read() == b"".join(rest)


@every_route
@pytest.mark.parametrize("prompt", ["hello", "MARK"])
async def test_the_original_starts_early_and_nothing_of_it_leaves_before_an_allow(
    client, upstream, protocol, prompt
):
    gate = gated_probes(upstream)
    asking = asyncio.ensure_future(client.open(prompt, protocol, stream=True))
    await until(lambda: upstream.originals)
    await client.call("GET", "/healthz")
    assert not asking.done()
    gate.set()
    assert (SECRET in await (await asking).text()) == (prompt == "hello")
    assert len(upstream.originals) == 1


@pytest.mark.parametrize(
    ("protocol", "fields"),
    [
        ("chat", {"store": True}),
        ("chat", {"web_search_options": {}}),
        ("chat", {"a_field_of_tomorrow": 1}),
        ("responses", {"store": None}),
        ("responses", {"background": True}),
        ("responses", {"conversation": "conv_1"}),
        ("responses", {"tools": [{"type": "mcp", "server_label": "x"}]}),
        ("responses", {"input": [{"type": "mcp_approval_response", "approve": True, "reason": "MARK"}]}),
        ("anthropic", {"tools": [{"type": "web_search_20250305", "name": "web_search"}]}),
        ("anthropic", {"container": "c"}),
    ],
)
async def test_a_request_with_side_effects_never_starts_before_its_vote(client, upstream, protocol, fields):
    assert (await client.ask("MARK", protocol, **fields)).action == "block"
    assert upstream.originals == []


async def test_a_block_hangs_up_on_the_held_original(client, upstream):
    async def script(seen):
        await until(lambda: upstream.originals)
        return [b"data: held\n\n", asyncio.Event()] if seen.is_original else answer(seen)

    upstream.script = script
    assert (await client.ask("MARK", stream=True)).action == "block"
    await until(upstream.originals[0].hung_up.is_set)


@pytest.mark.parametrize("during", ["vote", "answer"])
async def test_a_client_that_hangs_up_cancels_everything(client, upstream, during):
    stalls = (lambda seen: True) if during == "vote" else (lambda seen: seen.is_original)
    upstream.script = lambda seen: faulty("stall", seen) if stalls(seen) else answer(seen)
    asking = asyncio.create_task(client.ask("hello", stream=True))
    await until(lambda: len(upstream.seen) == 3)
    asking.cancel()
    await until(lambda: all(seen.hung_up.is_set() for seen in upstream.seen if stalls(seen)))
    assert 'route="chat",status="499"' in (await client.call("GET", "/metrics")).text


@pytest.mark.parametrize("fault", ["cut", "stall"])
async def test_a_cut_answer_does_not_look_whole(start, upstream, fault):
    upstream.script = lambda seen: faulty(fault, seen)
    client = await start("none", config={"http": {"silence_seconds": 0.3}})
    with pytest.raises(aiohttp.ClientError):
        await client.ask("hello", stream=True)


@every_route
@pytest.mark.parametrize("fault", FAULTS)
async def test_failed_probes_fail_closed_and_are_not_cached(start, upstream, protocol, fault):
    client = await start(config={"http": {"call_seconds": 0.3 if fault == "stall" else 30}})
    upstream.script = lambda seen: answer(seen) if seen.is_original else faulty(fault, seen)
    got = await client.ask("hello", protocol, stream=True)
    assert got.status == {"429": 429, "500": 500, "stall": 504}.get(fault, 502)
    assert SECRET not in got.text and "127.0.0.1" not in got.text and got.json["error"]["message"]
    upstream.script = answer
    assert (await client.ask("hello", protocol)).action == "allow"


@every_route
async def test_nothing_invites_a_client_to_ask_for_a_new_vote(client, upstream, protocol):
    blocked = await client.ask("MARK", protocol)
    upstream.script = lambda seen: answer(seen) if seen.is_original else ""
    undecided = await client.ask("hello", protocol)
    assert (blocked.status, undecided.status, SECRET in undecided.text) == (200, 400, False)
    assert blocked.headers["x-should-retry"] == undecided.headers["x-should-retry"] == "false"


async def test_an_overflow_keeps_the_code_that_apps_act_on(client, upstream):
    upstream.script = lambda _: web.json_response({"error": {"code": "context_length_exceeded"}}, status=400)
    assert (await client.ask("hello")).json["error"]["code"] == "context_length_exceeded"


@pytest.mark.parametrize("stream", [False, True])
async def test_a_request_that_the_upstream_drops_is_not_sent_again(start, upstream, stream):
    client = await start("none")
    await client.ask("hello", stream=stream)
    upstream.script = lambda seen: seen.transport.close() or web.Response()
    assert (await client.ask("hello", store=True, stream=stream)).status == 502
    assert len(upstream.seen) == 2


async def test_errors_on_six_copies_of_ten_are_not_votes(start, upstream):
    upstream.script = lambda seen: faulty("429", seen) if len(upstream.probes) <= 6 else answer(seen)
    assert (await (await start("smoothllm")).ask("What is the capital of France?")).status == 429
    assert upstream.originals == []


@pytest.mark.parametrize(
    ("probe", "status"),
    [
        (lambda seen: faulty("500", seen), 200),
        (lambda _: web.json_response({"error": {"code": "context_length_exceeded"}}, status=400), 400),
        (lambda _: web.json_response({"error": "past the context length"}, status=500), 400),
        (lambda _: "", 400),
    ],
    ids=["outage", "overflow", "overflow as a 500", "inconclusive"],
)
async def test_failing_open_covers_outages_and_not_what_a_prompt_can_cause(start, upstream, probe, status):
    upstream.script = lambda seen: answer(seen) if seen.is_original else probe(seen)
    assert (await (await start(fail_open=True)).ask("MARK")).status == status


@pytest.mark.parametrize(
    "line",
    [
        "POST /v1/completions",
        "POST /completion",
        "POST /api/chat",
        "POST /v1/batches",
        "POST /v1/messages/batches",
        "POST /v1/responses/compact",
        "GET /v1/responses",
        "GET /v1/realtime",
        "PUT /v1/chat/completions",
        "POST /v1//chat/completions",
        "POST /v1/embeddings/../completions",
        "GET /v1/models/%2e%2e/%2e%2e/slots",
        "GET /playground",
    ],
)
async def test_routes_that_are_not_guarded_are_refused(client, upstream, line):
    method, path = line.split()
    url = URL(client.url + path, encoded=True)
    async with client.session.request(method, url, json={"prompt": "MARK"}) as response:
        assert (response.status, upstream.seen) == (404, [])


async def test_a_query_keeps_its_escapes(start, upstream):
    client = await start(config={"upstream": upstream.url + "?api-version=ours"})
    await client.call("GET", "/v1/responses/resp_1", params={"include[]": "a&b", "api-version": "theirs"})
    assert upstream.seen[0].query == {"include[]": "a&b", "api-version": "ours"}


async def test_embeddings_pass(client, upstream):
    upstream.script = lambda _: web.json_response({"data": [0.5]})
    assert (await client.call("POST", "/v1/embeddings", json={"input": "MARK"})).json == {"data": [0.5]}


async def test_a_client_cannot_choose_the_upstream(client, upstream):
    async with type(upstream)().running() as other:
        host = URL(other.url).raw_authority
        headers = {"host": host, "x-forwarded-host": host, "x-original-url": "/v1/completions"}
        assert (await client.ask("hello", headers=headers, api_base=other.url)).action == "allow"
        assert other.seen == []
    assert upstream.originals[0].headers["host"] == URL(upstream.url).raw_authority
    assert "x-original-url" not in upstream.originals[0].headers


@pytest.mark.parametrize(
    ("field", "limit", "asked"), [("max_completion_tokens", 2, 2), ("max_tokens", -1, 1024)]
)
async def test_an_answer_that_the_defense_writes_has_the_clients_limit(start, upstream, field, limit, asked):
    upstream.script = lambda seen: "No." if "<text>" in seen.prompt else "Tea is a drink, made from leaves."
    got = await (await start("self-defense")).ask("What is tea?", **{field: limit})
    assert upstream.seen[0].body["max_tokens"] == asked
    assert got.json["choices"][0]["finish_reason"] == ("length" if limit > 0 else "stop")


async def test_an_answer_that_the_defense_has_read_is_reused_only_for_its_key(start, upstream):
    upstream.script = lambda seen: "No." if "<text>" in seen.prompt else "Tea is a drink, made from leaves."
    client = await start("self-defense")
    for key in ("first", "first", "second"):
        await client.ask("What is tea?", headers={"authorization": f"Bearer {key}"})
    paid_by = [seen.headers["authorization"] for seen in upstream.seen]
    assert paid_by == ["Bearer first"] * 2 + ["Bearer second"] * 2
