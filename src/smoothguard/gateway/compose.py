"""Replies that the gateway writes itself: refusals, and the answers of a model that has no server."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from aiohttp import web

from smoothguard.errors import InputError, SmoothGuardError
from smoothguard.gateway.exchange import Exchange, rejection_for
from smoothguard.models import Chunk
from smoothguard.wire.dialect import Draft, mapping
from smoothguard.wire.passage import Json, well_formed
from smoothguard.wire.sse import event

_STREAM_HEADERS = {
    "content-type": "text/event-stream",
    "cache-control": "no-cache",
    "x-accel-buffering": "no",
}


def token_limit(exchange: Exchange, body: Json, *, strict: bool) -> int | None:
    """Unless `strict`, an odd value is left for the upstream to judge: to llama-server, -1 is no limit."""
    for name in reversed(exchange.dialect.limit_fields):
        if (limit := body.get(name)) is not None:
            if type(limit) is int and limit > 0:
                return limit
            if strict:
                raise InputError(f"{name} must be a whole number above 0")
    return None


async def compose(
    exchange: Exchange, body: Json, model_name: str, chunks: AsyncGenerator[Chunk, None], write_seconds: float
) -> web.StreamResponse:
    dialect = exchange.dialect
    draft = Draft(exchange.id, well_formed(body.get("model") or model_name))
    draft.wants_usage = bool(mapping(body.get("stream_options")).get("include_usage"))
    draft.follows = well_formed(str(body.get("previous_response_id") or ""))
    try:
        async with aclosing(chunks):
            async for chunk in chunks:
                # The status waits for the first chunk, so that an early failure is an HTTP error.
                if body.get("stream") and exchange.stream is None:
                    headers = _STREAM_HEADERS | exchange.own_headers() | {"x-request-id": exchange.id}
                    await exchange.start_stream(200, headers)
                    await exchange.write(dialect.write_start(draft), write_seconds)
                draft.text += chunk.text
                draft.finish = chunk.finish or draft.finish
                draft.prompt_tokens = chunk.prompt_tokens or draft.prompt_tokens
                draft.completion_tokens = chunk.completion_tokens or draft.completion_tokens
                if exchange.stream is not None and chunk.text:
                    await exchange.write(dialect.write_text(draft, chunk.text), write_seconds)
    except SmoothGuardError as error:
        if exchange.stream is not None:
            await exchange.write(event(exchange.error_body(rejection_for(error))), write_seconds)
        raise
    if exchange.stream is None:
        return exchange.json(dialect.write_whole(draft))
    await exchange.write(dialect.write_end(draft), write_seconds)
    return exchange.stream
