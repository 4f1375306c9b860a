"""Back-pressure: how many requests and how many bytes one worker takes on."""

import asyncio

from aiohttp import web

from smoothguard.config.gateway import GatewaySettings
from smoothguard.errors import InputError, LimitError
from smoothguard.gateway.exchange import Exchange, Handler, Rejected
from smoothguard.gateway.metrics import Metrics


class Intake:
    def __init__(self, settings: GatewaySettings, metrics: Metrics) -> None:
        self.open_requests = 0
        self._taken = 0
        self._buffered_bytes = 0
        self._settings = settings
        self._metrics = metrics

    @property
    def full(self) -> bool:
        return self.open_requests >= self._settings.max_requests

    def taken_if_idle(self) -> int | None:
        return None if self.open_requests else self._taken

    async def handle(self, exchange: Exchange, handler: Handler) -> web.StreamResponse:
        if self.full:
            raise _busy()
        self.open_requests += 1
        self._taken += 1
        self._metrics.open.inc()
        pieces: list[bytes] = []
        try:
            await self._receive(exchange.request, pieces)
            exchange.raw = b"".join(pieces)
            pieces = [exchange.raw]
            return await handler(exchange)
        finally:
            self._buffered_bytes -= sum(map(len, pieces))
            self.open_requests -= 1
            self._metrics.open.dec()

    async def _receive(self, request: web.BaseRequest, pieces: list[bytes]) -> None:
        """Counts bytes as they come, after decompression, whatever length was declared."""
        settings, size = self._settings, 0
        self._check_size(request.content_length or 0)
        if request.headers.get("expect", "").lower() == "100-continue" and request.transport:
            request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        try:
            async with asyncio.timeout(None if request.content.is_eof() else settings.body_seconds):
                while piece := await request.content.readany():
                    pieces.append(piece)
                    size += len(piece)
                    self._buffered_bytes += len(piece)
                    self._check_size(size)
                    if self._buffered_bytes > max(settings.max_buffered_bytes, size):
                        raise _busy()
        except TimeoutError:
            raise Rejected(408, "request_timeout", "the request body did not arrive in time") from None
        except web.RequestPayloadError:
            raise InputError("the request body is cut short or wrongly encoded") from None

    def _check_size(self, size: int) -> None:
        if size > self._settings.max_body_bytes:
            raise LimitError(f"the request body is larger than {self._settings.max_body_bytes} bytes")


def _busy() -> Rejected:
    return Rejected(503, "overloaded", "the gateway is full; try again shortly", {"retry-after": "1"})
