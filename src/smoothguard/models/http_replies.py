"""From an upstream's response to deltas or a safe error. Error bodies may echo a prompt or a key."""

import json
import re
from collections.abc import AsyncGenerator, Callable, Mapping
from dataclasses import replace

import aiohttp

from smoothguard.errors import ModelError
from smoothguard.wire.dialect import Delta, Dialect, mapping
from smoothguard.wire.passage import Json, well_formed
from smoothguard.wire.sse import EventReader

_MAX_ERROR_BYTES = 65536
_POLICY_CODES = frozenset(
    {"content_filter", "content_policy_violation", "image_content_policy_violation", "invalid_prompt"}
    | {"bio_policy", "misalignment_policy_violation", "ResponsibleAIPolicyViolation", "ContentFiltered"}
)
_POLICY_WORDS = re.compile("content filtering policy|ContentPolicyViolationError")
_OVERFLOW = re.compile(
    "context_length_exceeded|prompt is too long|context length|exceed_context_size|ContextWindowExceeded"
)
_HINTS = {
    401: "check the API key (SMOOTHGUARD_UPSTREAM_KEY)",
    403: "the key may not use this model",
    404: "check the URL, the protocol and the model's name",
    429: "a rate or spending limit was reached",
}


class PromptTooLong(ModelError):
    """Its status is 400 whatever the upstream's was, since neither a retry nor failing open is right."""

    def __init__(self) -> None:
        super().__init__("the prompt is too long for the upstream's model", status=400)


class Complaint:
    """An upstream's error. It is matched against, and never shown."""

    def __init__(
        self, error: object, status: int | None = None, headers: Mapping[str, str] | None = None
    ) -> None:
        self.status = status
        self.text = str(error)
        self._error = mapping(error)
        self._headers = headers or {}

    @property
    def is_policy_block(self) -> bool:
        codes = (self._error.get("code"), mapping(self._error.get("innererror")).get("code"))
        return self.status in (None, 400, 403) and (
            any(str(code) in _POLICY_CODES for code in codes) or _POLICY_WORDS.search(self.text) is not None
        )

    def as_error(self) -> ModelError:
        if _OVERFLOW.search(self.text):
            return PromptTooLong()
        if self.status is None:
            return ModelError("the upstream reported an error in the middle of its reply")
        hint = f": {_HINTS[self.status]}" if self.status in _HINTS else ""
        retry = {
            name.lower(): value
            for name, value in self._headers.items()
            if "retry" in name.lower() or "ratelimit" in name.lower()
        }
        return ModelError(
            f"the upstream answered HTTP {self.status}{hint}", status=self.status, headers=retry
        )


async def read_capped(response: aiohttp.ClientResponse, limit: int) -> AsyncGenerator[bytes, None]:
    size = 0
    async for received in response.content.iter_any():
        size += len(received)
        if size > limit:
            raise ModelError(f"the upstream's reply is longer than {limit} bytes (http.max_reply_bytes)")
        yield received


async def read_complaint(response: aiohttp.ClientResponse) -> Complaint:
    raw = b""
    while len(raw) < _MAX_ERROR_BYTES and (received := await response.content.readany()):
        raw += received
    try:
        body = json.loads(raw)
    except (ValueError, RecursionError):
        body = raw
    return Complaint(mapping(body).get("error") or body, response.status, response.headers)


async def read_deltas(
    response: aiohttp.ClientResponse, dialect: Dialect, limit: int
) -> AsyncGenerator[Delta, None]:
    """Some servers ignore `stream`, and some mislabel it, so the first byte tells which came."""
    reader = EventReader()
    whole: bytearray | None = None
    started = False
    async for received in read_capped(response, limit):
        if not started and received.strip():
            started = True
            whole = bytearray() if received.lstrip().startswith(b"{") else None
        if whole is not None:
            whole += received
            continue
        for data in reader.feed(received):
            yield _heard(data, dialect.hear_event)
    if whole is not None:
        yield replace(_heard(bytes(whole), dialect.hear_whole), last=True)
    for data in reader.feed(b"\n\n"):
        yield _heard(data, dialect.hear_event)


def _heard(data: bytes, hear: Callable[[Json], Delta]) -> Delta:
    if data.strip() == b"[DONE]":
        return Delta(last=True)
    try:
        delta = hear(json.loads(data))
        return delta if delta.text.isascii() else replace(delta, text=well_formed(delta.text))
    except (ValueError, TypeError, AttributeError, LookupError, RecursionError):
        raise ModelError("the upstream sent a malformed reply: check the protocol") from None


class VisibleText:
    """Drops a leading <think> block, wherever the chunks cut its tags."""

    def __init__(self) -> None:
        self._held: str | None = ""
        self._thinking = False

    def feed(self, text: str) -> str:
        if self._held is None:
            return text
        self._held += text
        if self._thinking or self._held.lstrip().startswith("<think>"):
            _, closed, rest = self._held.partition("</think>")
            self._thinking = not closed
            self._held = self._held[-len("</think>") :] if self._thinking else ""
            return self.feed(rest.lstrip()) if closed else ""
        if "<think>".startswith(self._held.lstrip()):
            return ""
        held, self._held = self._held, None
        return held

    def rest(self) -> str:
        return "" if self._thinking else self._held or ""
