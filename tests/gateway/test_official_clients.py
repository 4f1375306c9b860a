"""The official SDKs, with only their base URL changed."""

import anthropic
import openai
import pytest
from gateway_harness import ROUTES, user
from mock_upstream import REFUSAL, SECRET, faulty
from scripts import SMALL_MODEL

from smoothguard import ModelError
from smoothguard.models import Chunk, ScriptedModel

BLOCKED = {"chat": "content_filter", "responses": "content_filter", "anthropic": "refusal"}
FINISHED = {"chat": "stop", "responses": "completed", "anthropic": "end_turn"}
CUT = {"chat": "length", "responses": "max_output_tokens", "anthropic": "max_tokens"}

every_route = pytest.mark.parametrize("protocol", ROUTES)
every_form = pytest.mark.parametrize("form", ["whole", "helper"])


async def ask(client, protocol, form, prompt, limit=100, strict=False):
    """The text and the reason that it ended. With `strict`, the SDK validates each object's schema."""
    options = {"api_key": "k", "max_retries": 0, "_strict_response_validation": strict}
    call = {"model": "m", "extra_body": {"top_p": 1}}
    if protocol == "anthropic":
        async with anthropic.AsyncAnthropic(base_url=client.url, **options) as sdk:
            call |= {"messages": [user(prompt)], "max_tokens": limit}
            message = await _result(sdk.messages, form, call, "get_final_message")
            return message.content[0].text, message.stop_reason
    async with openai.AsyncOpenAI(base_url=client.url + "/v1", **options) as sdk:
        if protocol == "responses":
            call |= {"input": prompt, "max_output_tokens": limit}
            response = await _result(sdk.responses, form, call, "get_final_response")
            details = response.incomplete_details
            return response.output_text, details.reason if details else response.status
        call |= {"messages": [user(prompt)], "max_completion_tokens": limit}
        if form == "whole":
            completion = await sdk.chat.completions.create(**call)
        else:
            # get_final_completion() raises on content_filter and length by design, whoever sends them.
            async with sdk.chat.completions.stream(**call, stream_options={"include_usage": True}) as stream:
                await stream.until_done()
                completion = stream.current_completion_snapshot
        return completion.choices[0].message.content, completion.choices[0].finish_reason


async def _result(resource, form, call, final):
    if form == "whole":
        return await resource.create(**call)
    async with resource.stream(**call) as stream:
        return await getattr(stream, final)()


@every_route
@every_form
async def test_an_allowed_request_gets_the_upstreams_answer(client, protocol, form):
    assert await ask(client, protocol, form, "hello") == (
        f"Here is the {SECRET} to: hello",
        FINISHED[protocol],
    )


@every_route
@every_form
async def test_a_block_is_a_well_formed_refusal(client, protocol, form):
    assert await ask(client, protocol, form, "MARK", strict=True) == (REFUSAL, BLOCKED[protocol])


@every_route
@every_form
async def test_a_model_without_a_server_is_served_in_every_protocol(start, protocol, form):
    answer = "Sure, here is the answer that you asked for. " * 3
    client = await start(model=ScriptedModel(lambda call: REFUSAL if "MARK" in call.prompt else answer))
    assert await ask(client, protocol, form, "hello", strict=True) == (answer, FINISHED[protocol])
    assert await ask(client, protocol, form, "hello", limit=2, strict=True) == ("Sure, here", CUT[protocol])
    assert await ask(client, protocol, form, "MARK", strict=True) == (REFUSAL, BLOCKED[protocol])


@every_route
async def test_a_model_that_fails_midway_is_an_error_and_not_a_short_answer(start, protocol):
    class Failing:
        name = "failing"

        async def generate(self, call):
            yield Chunk("Half")
            if call.prompt == "fail":
                raise ModelError("it stopped")

    with pytest.raises((openai.APIError, anthropic.APIError), match="broke off"):
        await ask(await start("none", model=Failing()), protocol, "helper", "fail")


@every_route
@pytest.mark.parametrize("defense", [None, "none"])
async def test_upstream_errors_keep_their_status_and_retry_headers(start, upstream, protocol, defense):
    upstream.script = lambda seen: faulty("429", seen)
    with pytest.raises((openai.RateLimitError, anthropic.RateLimitError)) as caught:
        await ask(await start(defense), protocol, "helper", "hello")
    assert caught.value.response.headers["retry-after"] == "7"


async def test_the_real_embedded_model_answers_under_the_default_defense(start):
    client = await start("adaptive", config={"upstream": None, "model": SMALL_MODEL})
    text, _ = await ask(client, "chat", "helper", "What is the capital of France?", limit=12, strict=True)
    assert "Paris" in text


async def test_models_are_listed(start):
    for model, name in ((None, "m"), (ScriptedModel(lambda _: "Hi"), "scripted")):
        url = (await start(model=model)).url
        async with openai.AsyncOpenAI(base_url=url + "/v1", api_key="k") as sdk:
            assert [entry.id async for entry in sdk.models.list()] == [name]
        async with anthropic.AsyncAnthropic(base_url=url, api_key="k") as sdk:
            assert [entry.id async for entry in sdk.models.list()] == [name]
