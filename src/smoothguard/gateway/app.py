"""One worker's routes. A route that is not listed here is refused."""

import asyncio
import re
from contextlib import suppress

from aiohttp import web

from smoothguard.errors import InputError
from smoothguard.gateway.access import API_KEY_VARIABLE, Access
from smoothguard.gateway.checks import Checks
from smoothguard.gateway.exchange import Exchange, Handler, Rejected, rejection_for
from smoothguard.gateway.intake import Intake
from smoothguard.gateway.metrics import Metrics
from smoothguard.gateway.playground import Playground
from smoothguard.gateway.proxy import OwnModelProxy, UpstreamProxy
from smoothguard.gateway.records import described, log
from smoothguard.gateway.referee import Referee
from smoothguard.gateway.shared import RedisStore
from smoothguard.gateway.upkeep import keep_tidy
from smoothguard.guard import Guard
from smoothguard.models.http import HttpModel
from smoothguard.models.http_endpoint import key_in
from smoothguard.wire import DIALECTS, Dialect

Route = tuple[str, Dialect, Handler]

_CHAT, _ANTHROPIC = DIALECTS["chat"], DIALECTS["anthropic"]
_WRITES_NO_TEXT = re.compile(
    r"GET /v1/models(/\w[\w.:@+-]*)*"
    r"|POST /v1/(embeddings|moderations|messages/count_tokens|responses/input_tokens)"
    r"|(GET|DELETE) /v1/responses/resp_[\w=-]+(/input_items)?"
    r"|POST /v1/responses/resp_[\w=-]+/cancel",
    re.ASCII,
)
_HUNG_UP = 499


class Gateway:
    def __init__(
        self,
        guard: Guard,
        metrics: Metrics,
        store: RedisStore | None = None,
        playground_token: str | None = None,
    ) -> None:
        self.settings = guard.config.gateway
        self.draining = False
        self._guard = guard
        self._metrics = metrics
        self._intake = Intake(self.settings, metrics)
        self._referee = referee = Referee(guard, metrics, store)
        upstream = guard.model if isinstance(guard.model, HttpModel) else None
        self._access = access = Access(key_in(API_KEY_VARIABLE), upstream.endpoint if upstream else None)
        self._proxy = (
            UpstreamProxy(guard, referee, access, upstream)
            if upstream
            else OwnModelProxy(guard, referee, access)
        )
        checks = Checks(guard, referee, access)
        self._routes: dict[str, Route] = {
            **{f"POST /v1{d.path}": (d.name, d, self._proxy.generate) for d in DIALECTS.values()},
            "POST /v1/check": ("check", _CHAT, checks.check),
            "POST /beta/litellm_basic_guardrail_api": ("litellm", _CHAT, checks.litellm),
            "GET /metrics": ("metrics", _CHAT, self._show_metrics),
            "GET /healthz": ("health", _CHAT, self._show_health),
            "GET /readyz": ("health", _CHAT, self._show_readiness),
            "HEAD /healthz": ("health", _CHAT, self._show_health),
            "HEAD /readyz": ("health", _CHAT, self._show_readiness),
        }
        if playground_token:
            handlers = Playground(guard, playground_token).handlers()
            self._routes |= {line: ("playground", _CHAT, handler) for line, handler in handlers.items()}

    async def __call__(self, request: web.BaseRequest) -> web.StreamResponse:
        line = f"{request.method} {request.path}"
        name, dialect, handler = self._routes.get(line) or self._other_route(request, line)
        exchange = Exchange(request, name, dialect)
        status = _HUNG_UP
        try:
            if name not in ("health", "playground"):
                self._access.admit(request)
            if name in ("health", "metrics", "refused"):
                response = await handler(exchange)
            else:
                response = await self._intake.handle(exchange, handler)
            status = response.status
        except Exception as error:
            rejected = rejection_for(error)
            if request.transport is not None and not request.transport.is_closing():
                status = rejected.status
                if not isinstance(error, Rejected | InputError):
                    log.warning("request %s failed: %s", exchange.id, described(error))
            response = self._failed(exchange, rejected)
        finally:
            self._metrics.requests.labels(name, status).inc()
        if self.draining:
            response.force_close()
        return response

    async def keep_tidy(self) -> None:
        await keep_tidy(self._intake.taken_if_idle, self._guard.forget_expired)

    async def drain(self) -> None:
        """Lets open requests finish, for at most `shutdown_seconds`."""
        self.draining = True
        with suppress(TimeoutError):
            async with asyncio.timeout(self.settings.shutdown_seconds):
                while self._intake.open_requests or self._referee.busy:
                    await asyncio.sleep(0.05)
        await self._referee.aclose()

    def _other_route(self, request: web.BaseRequest, line: str) -> Route:
        dialect = _ANTHROPIC if "anthropic-version" in request.headers else _CHAT
        if _WRITES_NO_TEXT.fullmatch(line):
            return "passed", dialect, self._proxy.pass_through
        return "refused", dialect, _refuse_route

    def _failed(self, exchange: Exchange, rejected: Rejected) -> web.StreamResponse:
        if exchange.stream is None:
            return exchange.json(exchange.error_body(rejected), rejected.status, rejected.headers)
        # Too late for a status. An unfinished body is how HTTP says that a reply is not whole.
        if transport := exchange.request.transport:
            transport.abort()
        return exchange.stream

    async def _show_health(self, exchange: Exchange) -> web.StreamResponse:
        return exchange.json({"status": "ok"})

    async def _show_readiness(self, exchange: Exchange) -> web.StreamResponse:
        if self.draining or self._intake.full:
            return exchange.json({"status": "draining" if self.draining else "full"}, 503)
        return exchange.json({"status": "ready"})

    async def _show_metrics(self, exchange: Exchange) -> web.StreamResponse:
        content_type = "text/plain; version=0.0.4; charset=utf-8"
        return web.Response(body=self._metrics.exposition(), headers={"content-type": content_type})


async def _refuse_route(exchange: Exchange) -> web.StreamResponse:
    raise Rejected(
        404,
        "unknown_route",
        "this route is not served, since it is not guarded: "
        "POST to /v1/chat/completions, /v1/responses, /v1/messages or /v1/check",
    )
