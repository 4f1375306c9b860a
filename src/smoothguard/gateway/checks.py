"""Verdicts without answers: /v1/check, and LiteLLM's generic guardrail API."""

from dataclasses import replace

from aiohttp import web

from smoothguard.errors import InputError
from smoothguard.gateway.access import Access, for_probes
from smoothguard.gateway.exchange import Exchange, Rejected
from smoothguard.gateway.referee import Referee, Submission
from smoothguard.guard import Guard
from smoothguard.models.http import HttpModel
from smoothguard.verdict import STOCK_REFUSAL, Verdict
from smoothguard.wire import DIALECTS
from smoothguard.wire.dialect import mapping
from smoothguard.wire.passage import REMOVED, Json, well_formed
from smoothguard.wire.reading import changed

_PROBE_HEADER = "x-smoothguard-probe"
_CHAT = DIALECTS["chat"]


class Checks:
    """Requests come in the form of Chat Completions, whatever protocol the upstream speaks."""

    def __init__(self, guard: Guard, referee: Referee, access: Access) -> None:
        self._guard = guard
        self._settings = guard.config.gateway
        self._referee = referee
        self._access = access

    async def check(self, exchange: Exchange) -> web.StreamResponse:
        body = await exchange.parse(self._settings.max_depth)
        if "messages" not in body:
            if not isinstance(prompt := body.pop("prompt", None), str):
                raise InputError("send `messages`, or a string in `prompt`")
            body["messages"] = [{"role": "user", "content": prompt}]
        key = self._access.client_key(exchange.request)
        submission = Submission(exchange, await exchange.read(body), None, key, _CHAT.end_user(body))
        if isinstance(upstream := self._guard.model, HttpModel):
            headers = for_probes(self._access.upstream_headers(replace(exchange, dialect=upstream.dialect)))
            fields = upstream.dialect.for_probes(body)
            submission.model = upstream.for_client(
                upstream.dialect.name, body.get("model"), headers, "", fields
            )
        verdict = await self._referee.decide(submission)
        exchange.action = verdict.action
        reply = {
            "request_id": exchange.id,
            "action": verdict.action,
            "unread": submission.conversation.unread,
        }
        if verdict.allowed and verdict.changes:
            return exchange.json(reply | {"request": changed(body, _CHAT.read, verdict.changes)})
        return exchange.json(reply)

    async def litellm(self, exchange: Exchange) -> web.StreamResponse:
        given = await exchange.parse(self._settings.max_depth)
        if any(name.lower() == _PROBE_HEADER for name in mapping(given.get("request_headers"))):
            raise Rejected(508, "probe_loop", "smoothguard's upstream must not be a proxy that it guards")
        texts = given.get("texts") or []
        if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
            raise InputError("texts must be a list of strings")
        messages = given.get("structured_messages") or [{"role": "user", "content": text} for text in texts]
        if given.get("input_type") == "response" or not messages:
            return exchange.json({"action": "NONE"})
        body = {"messages": messages, "tools": given.get("tools"), "model": given.get("model")}
        if self._settings.shadow:
            self._referee.decide_in_shadow(exchange, lambda: self._litellm_submission(exchange, given, body))
            return exchange.json({"action": "NONE"})
        submission = await self._litellm_submission(exchange, given, body)
        verdict = await self._referee.decide(submission)
        exchange.action = verdict.action
        if not verdict.allowed:
            return exchange.json({"action": "BLOCKED", "blocked_reason": f"{STOCK_REFUSAL} ({exchange.id})"})
        if not verdict.changes:
            return exchange.json({"action": "NONE"})
        fields = changed(body, _CHAT.read, verdict.changes)
        return exchange.json(
            {
                "action": "GUARDRAIL_INTERVENED",
                "texts": _changed_texts(texts, submission, verdict),
                "structured_messages": given.get("structured_messages") and fields["messages"],
                "tools": fields["tools"],
            }
        )

    async def _litellm_submission(self, exchange: Exchange, given: Json, body: Json) -> Submission:
        about = mapping(given.get("request_data"))
        key, user = str(about.get("user_api_key_hash")), about.get("user_api_key_end_user_id")
        submission = Submission(exchange, await exchange.read(body), None, key, user)
        if isinstance(upstream := self._guard.model, HttpModel):
            # LiteLLM sends its own alias for the model, so a configured name comes first.
            name = self._guard.config.model or body["model"]
            headers = upstream.dialect.headers(upstream.endpoint.key) | {_PROBE_HEADER: "1"}
            submission.model = upstream.for_client(upstream.dialect.name, name, headers, "", {})
        return submission


def _changed_texts(texts: list[str], submission: Submission, verdict: Verdict) -> list[str]:
    """For routes on which LiteLLM takes back only `texts`, one for each that it sent."""
    new: dict[str, str] = {}
    for position, text in verdict.changes.items():
        message = submission.conversation.messages[position]
        first, *others = message.parts or (message.text,)
        new |= dict.fromkeys(others, REMOVED) | {first: text or REMOVED}
    return [new.get(well_formed(text), text) for text in texts]
