"""Any server that speaks Chat Completions, Responses or Anthropic Messages, as a Model."""

import copy
import json
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Self

import aiohttp

from smoothguard.errors import ConfigError, ModelError
from smoothguard.models.base import Call, Chunk, Finish
from smoothguard.models.http_endpoint import Endpoint
from smoothguard.models.http_replies import Complaint, VisibleText, read_capped, read_complaint, read_deltas
from smoothguard.models.http_settings import HttpSettings
from smoothguard.wire import DIALECTS
from smoothguard.wire.passage import Json

_DEFAULTS = HttpSettings()
_CHARACTERS_PER_TOKEN = 12
"""Far above any tokenizer's mean, so only a server that ignores the limit is cut by us."""
_MAX_MODELS_REMEMBERED = 256
_HISTORY_FIELD = "previous_response_id"


@dataclass(frozen=True, slots=True)
class _Habits:
    """What one model has taught us. A lesson is kept only once a call has succeeded with it."""

    limit_field: str
    takes_optional_fields: bool = True
    reasoning_step: int | None = None
    """None for a model that replies at once, or else an index into the ways to turn reasoning down."""


class HttpModel:
    def __init__(
        self,
        url: str,
        model: str | None = None,
        *,
        protocol: str = "chat",
        settings: HttpSettings = _DEFAULTS,
        api_key_env: str | None = None,
    ) -> None:
        if protocol not in DIALECTS:
            raise ConfigError(f"unknown protocol {protocol!r}: choose one of {', '.join(DIALECTS)}")
        self.endpoint = Endpoint(url, protocol, settings, api_key_env)
        self.dialect = DIALECTS[protocol]
        self._model = self._named = model
        self._settings = settings
        self._headers: Mapping[str, str] = self.dialect.headers(self.endpoint.key)
        self._query = ""
        self._fields: Json = {}
        self._habits: dict[tuple[str, str], _Habits] = {}

    @property
    def name(self) -> str:
        name = f"{self._named} at {self.endpoint.label}" if self._named else self.endpoint.label
        # History that the provider holds is part of what a cached vote depends on.
        history = self._fields.get(_HISTORY_FIELD)
        return f"{name} after {history}" if history else name

    def for_client(
        self, protocol: str, model: str | None, headers: Mapping[str, str], query: str, fields: Json
    ) -> Self:
        """The same upstream and connections, called as one client of the gateway."""
        bound = copy.copy(self)
        bound.dialect = DIALECTS[protocol]
        bound._model = bound._named = model or self._model
        bound._headers, bound._query, bound._fields = headers, query, fields
        return bound

    async def aclose(self) -> None:
        await self.endpoint.aclose()

    async def generate(self, call: Call) -> AsyncGenerator[Chunk, None]:
        try:
            self._model = self._model or await self.listed_model()
            key = (self.dialect.name, self._model)
            habits = self._habits.get(key) or _Habits(self._limit_fields()[0])
            while True:
                response, habits = await self._accepted(call, habits)
                if response is None:
                    yield Chunk(finish="refusal")
                    return
                silent, may_retry = True, call.max_tokens and habits.reasoning_step is None
                async with response, aclosing(self._chunks(response, call, habits)) as chunks:
                    async for chunk in chunks:
                        if silent and chunk.text.strip():
                            silent = False
                            self._remember(key, habits)
                        if silent and chunk.finish == "length" and may_retry:
                            break  # Reasoning took the whole limit.
                        yield chunk
                    else:
                        return
                habits = replace(habits, reasoning_step=0)
        except (aiohttp.ClientError, TimeoutError) as error:
            raise self.endpoint.failure(error) from None

    async def _accepted(self, call: Call, habits: _Habits) -> tuple[aiohttp.ClientResponse | None, _Habits]:
        """Varies the call until the upstream takes it. There is no response if the provider blocks it."""
        tried = {habits}
        while (response := await self._send(call, habits)).status != 200:
            async with response:
                complaint = await read_complaint(response)
            if complaint.is_policy_block:
                return None, habits
            lesson = self._lesson(complaint, habits)
            if lesson is None or lesson in tried:
                raise complaint.as_error()
            tried.add(habits := lesson)
        return response, habits

    async def _chunks(
        self, response: aiohttp.ClientResponse, call: Call, habits: _Habits
    ) -> AsyncGenerator[Chunk, None]:
        """The finish waits for the end of the stream, since a filter's verdict or an error may follow it."""
        visible = VisibleText()
        room = call.max_tokens * _CHARACTERS_PER_TOKEN if call.max_tokens else self._settings.max_reply_bytes
        finish: Finish | None = None
        prompt_tokens = completion_tokens = None
        spoke = False
        async with aclosing(read_deltas(response, self.dialect, self._settings.max_reply_bytes)) as deltas:
            async for delta in deltas:
                if delta.error and not (complaint := Complaint(delta.error)).is_policy_block:
                    raise complaint.as_error()
                if delta.error or (delta.finish and finish != "refusal"):
                    finish = "refusal" if delta.error else delta.finish
                prompt_tokens = delta.prompt_tokens or prompt_tokens
                completion_tokens = delta.completion_tokens or completion_tokens
                text = visible.feed(delta.text)
                spoke = spoke or bool(text)
                if len(text) > room:
                    text, finish = text[:room], "refusal" if finish == "refusal" else "length"
                    break
                room -= len(text)
                if delta.last or delta.error or (finish == "refusal" and call.purpose == "probe"):
                    finish = finish or ("stop" if spoke else None)
                    break
                if text:
                    yield Chunk(text)
            else:
                text = ""
        if finish is None:
            raise ModelError("the upstream ended its reply early")
        if finish == "stop" and self.dialect.name == "responses" and (limit := self._limit(call, habits)):
            # llama-server calls a response completed even when the limit cut it.
            finish = "length" if (completion_tokens or 0) >= limit else finish
        yield Chunk(text + visible.rest(), finish, prompt_tokens, completion_tokens)

    async def _send(self, call: Call, habits: _Habits) -> aiohttp.ClientResponse:
        dialect, settings = self.dialect, self._settings
        answering = call.purpose == "answer"
        body = {"model": self._model, **dialect.prompt(call.original or _alternating(call)), "stream": True}
        body |= {k: v for k, v in self._fields.items() if k != _HISTORY_FIELD or call.purpose == "probe"}
        if habits.takes_optional_fields:
            body |= dialect.optional_fields
        if limit := self._limit(call, habits):
            body[habits.limit_field] = limit
        if not answering:
            body |= self._less_reasoning(habits) | settings.extra_body
        return await self.endpoint.send(
            "POST",
            dialect.path,
            query=self._query,
            headers={**self._headers, "content-type": "application/json"},
            body=json.dumps(body).encode(),
            timeout=self.endpoint.answer_timeout if answering else self.endpoint.call_timeout,
        )

    def _lesson(self, complaint: Complaint, habits: _Habits) -> _Habits | None:
        """Another way to make a call that the upstream rejected, if its complaint suggests one."""
        if complaint.status not in (400, 422):
            return None
        text = complaint.text.lower()
        if "output limit was reached" in text:
            return replace(habits, reasoning_step=habits.reasoning_step or 0)
        if self._less_reasoning(habits) and any(word in text for word in ("reasoning", "think", "effort")):
            return replace(habits, reasoning_step=(habits.reasoning_step or 0) + 1)
        if habits.takes_optional_fields and any(name in text for name in self.dialect.optional_fields):
            return replace(habits, takes_optional_fields=False)
        others = [name for name in self._limit_fields() if name != habits.limit_field]
        return replace(habits, limit_field=others[0]) if others and habits.limit_field in text else None

    def _limit(self, call: Call, habits: _Habits) -> int | None:
        wanted = call.max_tokens or (self.dialect.needs_limit and self._settings.answer_tokens)
        allowance = 0 if habits.reasoning_step is None else self._settings.reasoning_tokens
        return max(wanted + allowance, self.dialect.least_tokens) if wanted else None

    def _limit_fields(self) -> tuple[str, ...]:
        chosen = self._settings.token_field
        return (chosen,) if chosen and self.dialect.name == "chat" else self.dialect.limit_fields

    def _less_reasoning(self, habits: _Habits) -> Json:
        ways, step = self.dialect.less_reasoning, habits.reasoning_step
        return ways[step] if step is not None and step < len(ways) else {}

    def _remember(self, key: tuple[str, str], habits: _Habits) -> None:
        if len(self._habits) >= _MAX_MODELS_REMEMBERED:
            self._habits.clear()
        self._habits[key] = habits

    async def listed_model(self) -> str:
        async with await self.endpoint.send(
            "GET", "/models", headers=self._headers, timeout=self.endpoint.call_timeout
        ) as response:
            if response.status not in (200, 404, 405, 501):
                raise (await read_complaint(response)).as_error()
            raw = b"".join([part async for part in read_capped(response, self._settings.max_reply_bytes)])
        try:
            names = [str(entry["id"]) for entry in json.loads(raw)["data"]]
        except (ValueError, TypeError, LookupError):
            names = []
        if len(names) > 1:
            raise ModelError(
                f"the upstream has {len(names)} models, such as {names[0]!r}: name one with --model",
                status=400,
            )
        # A server that lists nothing serves one model, under any name.
        return names[0] if names else "default"


def _alternating(call: Call) -> list[Json]:
    """Many chat templates reject a second system message, or two user messages in a row."""
    messages = sorted(call.as_chat(), key=lambda message: message["role"] != "system")
    return [
        {"role": role, "content": "\n\n".join(message["content"] for message in run)}
        for role, run in groupby(messages, key=lambda message: message["role"])
    ]
