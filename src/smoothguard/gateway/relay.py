"""Passing a request to the upstream, and its reply's bytes back as they come."""

import asyncio
from collections.abc import Mapping

import aiohttp
from aiohttp import web
from multidict import CIMultiDict

from smoothguard.gateway.access import HOP_BY_HOP
from smoothguard.gateway.exchange import Exchange
from smoothguard.models.http_endpoint import Endpoint

# A client that follows a redirect would send its request past the guard.
_NOT_RETURNED = HOP_BY_HOP | {"location", "alt-svc"}


async def send(
    endpoint: Endpoint, exchange: Exchange, headers: Mapping[str, str], body: bytes
) -> aiohttp.ClientResponse:
    request = exchange.request
    return await endpoint.send(
        request.method,
        request.path.removeprefix("/v1"),
        query=request.rel_url.raw_query_string,
        headers=headers,
        body=body or None,
        timeout=endpoint.answer_timeout,
        decompress=False,
    )


async def relay(
    endpoint: Endpoint, exchange: Exchange, reply: aiohttp.ClientResponse, write_seconds: float
) -> web.StreamResponse:
    try:
        headers = CIMultiDict(
            [pair for pair in reply.headers.items() if pair[0].lower() not in _NOT_RETURNED]
        )
        headers.update(exchange.own_headers())
        if reply.content.is_eof():
            return web.Response(status=reply.status, headers=headers, body=reply.content.read_nowait())
        await exchange.start_stream(reply.status, headers)
        while received := await _next_bytes(endpoint, reply):
            await exchange.write(received, write_seconds)
        assert exchange.stream is not None
        return exchange.stream
    finally:
        reply.release()


async def _next_bytes(endpoint: Endpoint, reply: aiohttp.ClientResponse) -> bytes:
    try:
        return await reply.content.readany()
    except (aiohttp.ClientError, TimeoutError) as error:
        raise endpoint.failure(error) from None


def discard(sending: asyncio.Task[aiohttp.ClientResponse]) -> None:
    """Hangs up on a held request, however far it has come."""
    sending.cancel()
    sending.add_done_callback(_close_reply)


def _close_reply(sending: asyncio.Task[aiohttp.ClientResponse]) -> None:
    if not sending.cancelled() and sending.exception() is None:
        sending.result().close()
