"""Keys, limits and back-pressure."""

import asyncio
import gzip

import pytest
from gateway_harness import ROUTES, until
from mock_upstream import answer, events
from yarl import URL


def keys_at(seen):
    return {name: seen.headers[name] for name in ("authorization", "x-api-key") if name in seen.headers}


async def test_the_api_key_guards_all_but_health(start, upstream, monkeypatch):
    monkeypatch.setenv("SMOOTHGUARD_API_KEY", "ours")
    client = await start()
    posts = [*ROUTES.values(), "/v1/check", "/beta/litellm_basic_guardrail_api", "/v1/embeddings"]
    for headers in ({}, {"authorization": "Bearer wröng"}, {"x-api-key": "our"}):
        for method, path in [*(("POST", path) for path in posts), ("GET", "/metrics"), ("GET", "/v1/models")]:
            assert (await client.call(method, path, headers=headers)).status == 401
    assert upstream.seen == []
    assert [(await client.call("GET", path)).status for path in ("/healthz", "/readyz")] == [200, 200]
    assert [(await client.call("HEAD", path)).status for path in ("/healthz", "/readyz")] == [200, 200]


@pytest.mark.parametrize(
    ("environment", "protocol", "sent", "arrives"),
    [
        ({"SMOOTHGUARD_API_KEY": "ours"}, "chat", {"authorization": "Bearer ours"}, {}),
        (
            {"SMOOTHGUARD_API_KEY": "ours"},
            "chat",
            {"x-smoothguard-key": "ours", "authorization": "Bearer theirs"},
            {"authorization": "Bearer theirs"},
        ),
        (
            {"SMOOTHGUARD_API_KEY": "ours", "SMOOTHGUARD_UPSTREAM_KEY": "held"},
            "anthropic",
            {"authorization": "Bearer ours"},
            {"x-api-key": "held"},
        ),
        ({"SMOOTHGUARD_UPSTREAM_KEY": "held"}, "chat", {"x-api-key": "x"}, {"authorization": "Bearer held"}),
        ({"OPENAI_API_KEY": "usual"}, "chat", {"x-api-key": "theirs"}, {"x-api-key": "theirs"}),
        ({"OPENAI_API_KEY": "usual"}, "chat", {}, {"authorization": "Bearer usual"}),
    ],
)
async def test_which_key_the_upstream_gets(
    start, upstream, monkeypatch, environment, protocol, sent, arrives
):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert (await (await start()).ask("hello", protocol, sent)).action == "allow"
    for seen in upstream.seen:
        assert keys_at(seen) == arrives
        assert "ours" not in str(seen.headers)


@pytest.mark.parametrize(
    ("origin", "status"),
    [
        ("https://example.com", 403),
        ("null", 403),
        ("http://localhost.example", 403),
        ("http://localhost:3000", 200),
    ],
)
async def test_other_sites_cannot_spend_a_keyless_gateway(client, origin, status):
    assert (await client.ask("hello", headers={"origin": origin})).status == status


async def test_size_is_counted_however_the_body_comes(start, upstream):
    client = await start(max_body_bytes=2000)

    async def chunked():
        for _ in range(10):
            yield b" " * 500

    packed = {"data": gzip.compress(b" " * 100_000), "headers": {"content-encoding": "gzip"}}
    for options in ({"data": b" " * 2001}, {"data": chunked()}, packed):
        got = await client.call("POST", ROUTES["chat"], **options)
        assert (got.status, "2000 bytes" in got.text) == (413, True)
    assert upstream.seen == []


async def test_real_sizes_pass_the_default_limits(start):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 3_000_000}}
    got = await (await start()).ask([{"role": "user", "content": [{"type": "text", "text": "hi"}, image]}])
    assert got.action == "allow"


@pytest.mark.parametrize("raw", ["[" * 65 + "]" * 65, "[" * 100_000, "[" + "0," * 1_000_001 + "0]"], ids=len)
async def test_deep_or_wide_json_is_refused(client, raw):
    assert (await client.call("POST", ROUTES["chat"], data=f'{{"messages": {raw}}}')).status == 413


async def test_the_engines_limits_become_clear_errors(start, upstream):
    assert (await (await start(config={"limits": {"calls": 1}})).ask("hello")).status == 413
    upstream.script = lambda _: [asyncio.Event()]
    assert (await (await start(config={"limits": {"seconds": 0.1}})).ask("hello")).status == 504


@pytest.mark.parametrize("limit", [{"max_requests": 1}, {"max_buffered_bytes": 150}])
async def test_a_full_gateway_pushes_back_and_recovers(start, upstream, limit):
    gate = asyncio.Event()
    upstream.script = lambda seen: [gate, *events(seen.path, answer(seen))]
    client = await start("none", **limit)
    first = asyncio.create_task(client.ask("hello"))
    await until(lambda: upstream.seen)
    refused = await client.ask("hello")
    assert (refused.status, refused.headers["retry-after"]) == (503, "1")
    assert (await client.call("GET", "/healthz")).status == 200
    assert (await client.call("GET", "/readyz")).status == (503 if "max_requests" in limit else 200)
    gate.set()
    assert [(await first).status, (await client.ask("hello")).status] == [200, 200]


async def test_a_body_that_never_comes_gives_up_its_place(start):
    client = await start(body_seconds=0.1, max_requests=1)
    reader, writer = await asyncio.open_connection("127.0.0.1", URL(client.url).port)
    writer.write(b"POST /v1/check HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\n{")
    assert b" 408 " in await reader.readline()
    writer.close()
    assert (await client.ask("hello")).status == 200


async def test_a_client_that_waits_for_leave_to_send_gets_it(client):
    assert (await client.call("POST", "/v1/check", json={"prompt": "hello"}, expect100=True)).status == 200
