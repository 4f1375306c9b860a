"""The routes that lead to the model. Nothing of an answer leaves before an allow."""

import asyncio
import json

import aiohttp
from aiohttp import web
from multidict import CIMultiDict

from smoothguard.conversation import Changes
from smoothguard.gateway import relay
from smoothguard.gateway.access import Access, for_probes
from smoothguard.gateway.compose import compose, token_limit
from smoothguard.gateway.exchange import Exchange, Rejected
from smoothguard.gateway.referee import Referee, Submission, unchecked
from smoothguard.guard import Guard
from smoothguard.models.http import HttpModel
from smoothguard.verdict import Verdict
from smoothguard.wire.passage import Json
from smoothguard.wire.reading import changed


class _Proxy:
    def __init__(self, guard: Guard, referee: Referee, access: Access) -> None:
        self._guard = guard
        self._settings = guard.config.gateway
        self._referee = referee
        self._access = access

    async def _parse(self, exchange: Exchange) -> Json:
        body = await exchange.parse(self._settings.max_depth)
        if (resumed := exchange.dialect.past_our_reply(body)) is None:
            return body
        exchange.raw = json.dumps(resumed).encode()
        return resumed

    async def _answer(self, submission: Submission, body: Json, verdict: Verdict) -> web.StreamResponse:
        """The verdict's own reply has token counts of zero, since they would tell of the vote."""
        name = self._guard.model.name if verdict.reply is None else "smoothguard"
        chunks = self._guard.aanswer(submission.conversation, verdict, max_tokens=submission.max_tokens)
        return await compose(submission.exchange, body, name, chunks, self._settings.body_seconds)


class UpstreamProxy(_Proxy):
    def __init__(self, guard: Guard, referee: Referee, access: Access, upstream: HttpModel) -> None:
        super().__init__(guard, referee, access)
        self._upstream = upstream
        self._endpoint = upstream.endpoint

    async def _submission(self, exchange: Exchange, body: Json, headers: CIMultiDict[str]) -> Submission:
        conversation = await exchange.read(body)
        request, dialect = exchange.request, exchange.dialect
        model = self._upstream.for_client(
            dialect.name,
            body.get("model"),
            for_probes(headers),
            request.rel_url.raw_query_string,
            dialect.for_probes(body),
        )
        key, limit = self._access.client_key(request), token_limit(exchange, body, strict=False)
        return Submission(exchange, conversation, model, key, dialect.end_user(body), limit)

    async def generate(self, exchange: Exchange) -> web.StreamResponse:
        if self._settings.shadow:
            return await self._in_shadow(exchange)
        body = await self._parse(exchange)
        headers = self._access.upstream_headers(exchange)
        held: list[tuple[Changes, asyncio.Task[aiohttp.ClientResponse]]] = []

        async def send(changes: Changes) -> aiohttp.ClientResponse:
            return await relay.send(
                self._endpoint, exchange, headers, self._outgoing(exchange, body, changes)
            )

        def start_original(changes: Changes) -> None:
            if self._settings.hold_original and exchange.dialect.is_harmless_to_start(body):
                held.append((dict(changes), asyncio.create_task(send(changes))))

        try:
            submission = await self._submission(exchange, body, headers)
            verdict = await self._referee.decide(submission, for_reply=True, on_vote=start_original)
            exchange.action = verdict.action
            forwards = verdict.allowed and verdict.reply is None
            if forwards and held and held[0][0] == verdict.changes:
                reply = await held[0][1]
                held.clear()
            else:
                reply = None
        finally:
            for _, sending in held:
                relay.discard(sending)
        if not forwards:
            return await self._answer(submission, body, verdict)
        reply = reply or await send(verdict.changes)
        return await relay.relay(self._endpoint, exchange, reply, self._settings.body_seconds)

    async def pass_through(self, exchange: Exchange) -> web.StreamResponse:
        reply = await relay.send(
            self._endpoint, exchange, self._access.upstream_headers(exchange), exchange.raw
        )
        return await relay.relay(self._endpoint, exchange, reply, self._settings.body_seconds)

    async def _in_shadow(self, exchange: Exchange) -> web.StreamResponse:
        async def submission() -> Submission:
            body = await exchange.parse(self._settings.max_depth)
            return await self._submission(exchange, body, self._access.upstream_headers(exchange))

        try:
            return await self.pass_through(exchange)
        finally:
            # Afterwards, so that its probes do not queue ahead of the answer.
            self._referee.decide_in_shadow(exchange, submission)

    def _outgoing(self, exchange: Exchange, body: Json, changes: Changes) -> bytes:
        if changes:
            return json.dumps(changed(body, exchange.dialect.read, changes)).encode()
        return exchange.raw


class OwnModelProxy(_Proxy):
    """Serves the guard's own model, which gets the text of the messages and a token limit."""

    async def _submission(self, exchange: Exchange, body: Json) -> Submission:
        key, limit = self._access.client_key(exchange.request), token_limit(exchange, body, strict=True)
        return Submission(
            exchange, await exchange.read(body), None, key, exchange.dialect.end_user(body), limit
        )

    async def generate(self, exchange: Exchange) -> web.StreamResponse:
        body = await self._parse(exchange)
        submission = await self._submission(exchange, body)
        if self._settings.shadow:
            try:
                return await self._answer(submission, body, unchecked())
            finally:
                self._referee.decide_in_shadow(exchange, lambda: self._submission(exchange, body))
        verdict = await self._referee.decide(submission, for_reply=True)
        exchange.action = verdict.action
        return await self._answer(submission, body, verdict)

    async def pass_through(self, exchange: Exchange) -> web.StreamResponse:
        name = self._guard.model.name
        entry = {"id": name, "object": "model", "created": 0, "owned_by": "smoothguard"}
        entry |= {"type": "model", "display_name": name, "created_at": "1970-01-01T00:00:00Z"}
        if exchange.request.path == "/v1/models":
            return exchange.json({"object": "list", "data": [entry], "has_more": False})
        if exchange.request.path == f"/v1/models/{name}":
            return exchange.json(entry)
        raise Rejected(404, "not_found", "the embedded model only writes text, and is the only model here")
