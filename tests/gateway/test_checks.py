"""/v1/check and LiteLLM's guardrail API."""

import pytest
from gateway_harness import assistant, user
from mock_upstream import REFUSAL

LITELLM = "/beta/litellm_basic_guardrail_api"
NULLS = dict.fromkeys(("images", "tools", "structured_messages", "request_headers", "model", "a_new_field"))
AFTER_A_BLOCK = [user("MARK"), assistant(REFUSAL), user("hello")]


@pytest.mark.parametrize("protocol", ["chat", "responses", "anthropic"])
async def test_a_caller_learns_the_action_and_an_id_but_no_votes(start, upstream, protocol):
    client = await start(config={"protocol": protocol})
    for body, action in (({"prompt": "hello"}, "allow"), ({"messages": [user("MARK")]}, "block")):
        got = await client.call("POST", "/v1/check", json=body | {"top_p": 1})
        assert got.json == {"request_id": got.headers["x-request-id"], "action": action, "unread": []}
    assert upstream.probes and not upstream.originals


async def test_a_check_says_how_the_request_must_change(client):
    got = await client.call("POST", "/v1/check", json={"messages": AFTER_A_BLOCK})
    assert (got.json["action"], got.json["request"]) == ("allow", {"messages": [user("hello")]})


async def test_a_check_without_text_is_an_error(client):
    assert (await client.call("POST", "/v1/check", json={"text": "MARK"})).status == 400


@pytest.mark.parametrize(
    ("fields", "action"),
    [
        ({"texts": ["hello"]}, "NONE"),
        ({"texts": None}, "NONE"),
        ({"texts": ["MARK", "hello"]}, "BLOCKED"),
        ({"texts": [], "structured_messages": [{"role": "tool", "content": "MARK"}]}, "BLOCKED"),
        ({"texts": ["hello"], "tools": [{"function": {"description": "MARK"}}]}, "BLOCKED"),
        ({"texts": ["MARK"], "input_type": "response"}, "NONE"),
    ],
)
async def test_litellm_gets_its_action(client, fields, action):
    got = await client.call("POST", LITELLM, json=NULLS | {"input_type": "request"} | fields)
    assert got.json["action"] == action


async def test_litellm_is_told_to_leave_out_a_blocked_turn(client):
    body = {"texts": [message["content"] for message in AFTER_A_BLOCK], "structured_messages": AFTER_A_BLOCK}
    reply = (await client.call("POST", LITELLM, json=body)).json
    assert (reply["action"], reply["structured_messages"]) == ("GUARDRAIL_INTERVENED", [user("hello")])
    assert reply["texts"] == ["[removed]", "[removed]", "hello"]


async def test_probes_that_come_back_through_litellm_end_the_loop(client, upstream):
    await client.call("POST", LITELLM, json={"texts": ["hello"]})
    headers = dict.fromkeys(upstream.probes[0].headers, "[present]")
    upstream.seen.clear()
    got = await client.call("POST", LITELLM, json={"texts": ["h3llo"], "request_headers": headers})
    assert (got.status, upstream.seen) == (508, [])
