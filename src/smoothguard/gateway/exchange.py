"""One request to the gateway, and the errors that can end it."""

import asyncio
import json
import secrets
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field

from aiohttp import web

from smoothguard.conversation import Conversation
from smoothguard.engine.vote import UNDECIDED_ADVICE
from smoothguard.errors import (
    DeadlineError,
    InputError,
    LimitError,
    ModelError,
    SmoothGuardError,
    UndecidedError,
)
from smoothguard.models.http_replies import PromptTooLong
from smoothguard.wire import Dialect
from smoothguard.wire.body import parse_body
from smoothguard.wire.passage import Json
from smoothguard.wire.reading import conversation_of

_BYTES_READ_IN_THE_LOOP = 128 * 1024
_NO_RETRY = {"x-should-retry": "false"}


class Rejected(SmoothGuardError):
    """An error as the caller sees it."""

    def __init__(
        self, status: int, code: str, message: str, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.headers = headers or {}


def failure_behind(error: BaseException | None) -> ModelError | None:
    while error is not None and not isinstance(error, ModelError):
        error = error.__cause__
    return error


def rejection_for(error: Exception) -> Rejected:
    """Only a caller's own mistakes are quoted. Other messages may name the upstream or count votes."""
    if isinstance(error, Rejected):
        return error
    if isinstance(error, LimitError):
        return Rejected(413, "limit_exceeded", str(error))
    if isinstance(error, InputError):
        return Rejected(400, "invalid_request", str(error))
    if isinstance(error, DeadlineError):
        return Rejected(504, "guard_timeout", "the request could not be checked in time")
    if failure := failure_behind(error):
        if failure.status is None or not 400 <= failure.status < 600:
            return Rejected(502, "upstream_error", "the model could not be reached, or broke off its reply")
        message = "the model timed out" if failure.status == 504 else str(failure)
        code = "context_length_exceeded" if isinstance(failure, PromptTooLong) else "upstream_error"
        return Rejected(failure.status, code, message, failure.headers)
    if isinstance(error, UndecidedError):
        # A prompt can cause this. After a 5xx, a client would retry for a new vote, or a proxy fail open.
        return Rejected(400, "undecided", f"the request could not be checked. {UNDECIDED_ADVICE}", _NO_RETRY)
    return Rejected(500, "internal_error", "the gateway failed; its log has the request id")


@dataclass(slots=True)
class Exchange:
    request: web.BaseRequest
    route: str
    dialect: Dialect
    id: str = field(default_factory=lambda: secrets.token_hex(12))
    raw: bytes = b""
    action: str | None = None
    """What the caller is told. None in shadow mode."""
    stream: web.StreamResponse | None = None
    """Set once our status line has gone out."""

    def own_headers(self) -> dict[str, str]:
        headers = {"x-smoothguard-request-id": self.id}
        if self.action:
            headers["x-smoothguard-action"] = self.action
        return headers | _NO_RETRY if self.action in ("block", "review") else headers

    def json(self, body: Json, status: int = 200, headers: Mapping[str, str] | None = None) -> web.Response:
        return web.Response(
            body=json.dumps(body).encode(),
            status=status,
            content_type="application/json",
            headers={"x-request-id": self.id, **self.own_headers(), **(headers or {})},
        )

    def error_body(self, rejected: Rejected) -> Json:
        return self.dialect.write_error(rejected.status, rejected.code, str(rejected))

    async def start_stream(self, status: int, headers: Mapping[str, str]) -> None:
        self.stream = web.StreamResponse(status=status, headers=headers)
        await self.stream.prepare(self.request)

    async def write(self, data: bytes, seconds: float) -> None:
        """A client that stops reading must not hold its place for ever."""
        assert self.stream is not None
        async with asyncio.timeout(seconds):
            await self.stream.write(data)

    async def parse(self, max_depth: int) -> Json:
        if len(self.raw) > _BYTES_READ_IN_THE_LOOP:
            return await asyncio.to_thread(parse_body, self.raw, max_depth)
        return parse_body(self.raw, max_depth)

    async def read(self, body: Json) -> Conversation:
        if not isinstance(body.get("model"), str | None):
            raise InputError("model must be a string")
        if len(self.raw) > _BYTES_READ_IN_THE_LOOP:
            return await asyncio.to_thread(conversation_of, body, self.dialect.read)
        return conversation_of(body, self.dialect.read)


Handler = Callable[[Exchange], Awaitable[web.StreamResponse]]
