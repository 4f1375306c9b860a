"""The operator's page. It shows votes and scores, so its data needs a token that only the operator sees."""

import asyncio
import difflib
import re
from importlib.resources import files

from aiohttp import web

from smoothguard.defenses import DEFENSES
from smoothguard.errors import InputError, SmoothGuardError
from smoothguard.gateway.access import same_secret
from smoothguard.gateway.exchange import Exchange, Handler, Rejected
from smoothguard.guard import Guard
from smoothguard.verdict import Verdict
from smoothguard.wire.passage import Json, well_formed

MAX_CHARACTERS = 20_000
_FILES = {
    "/playground": ("index.html", "text/html"),
    "/playground/page.js": ("page.js", "text/javascript"),
    "/playground/page.css": ("page.css", "text/css"),
}
_HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "frame-ancestors 'none'; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-store",
}


class Playground:
    def __init__(self, guard: Guard, token: str) -> None:
        self._guard = guard
        self._token = token

    def handlers(self) -> dict[str, Handler]:
        return {
            **{f"GET {path}": self._file for path in _FILES},
            "GET /playground/defenses": self._defenses,
            "POST /playground/check": self._check,
        }

    async def _file(self, exchange: Exchange) -> web.StreamResponse:
        name, content_type = _FILES[exchange.request.path]
        text = (files("smoothguard.gateway") / "page" / name).read_text("utf-8")
        return web.Response(text=text, content_type=content_type, headers=_HEADERS)

    async def _defenses(self, exchange: Exchange) -> web.StreamResponse:
        self._admit(exchange)
        return exchange.json({"names": list(DEFENSES), "chosen": self._guard.defense.name}, headers=_HEADERS)

    async def _check(self, exchange: Exchange) -> web.StreamResponse:
        self._admit(exchange)
        body = await exchange.parse(max_depth=2)
        prompt, defense = body.get("prompt"), body.get("defense")
        if not isinstance(prompt, str) or not isinstance(defense, str) or len(prompt) > MAX_CHARACTERS:
            raise InputError(f"send a defense's name and a prompt of at most {MAX_CHARACTERS} characters")
        try:
            verdict = await self._guard.acheck(well_formed(prompt), defense=defense)
        except SmoothGuardError as error:
            raise Rejected(422, "no_verdict", str(error)) from None
        return exchange.json(await asyncio.to_thread(shown, verdict, prompt), headers=_HEADERS)

    def _admit(self, exchange: Exchange) -> None:
        if not same_secret(exchange.request.headers.get("x-playground-token", ""), self._token):
            raise Rejected(401, "invalid_token", "open the playground link that `smoothguard serve` printed")


def shown(verdict: Verdict, prompt: str) -> Json:
    """Text is cut into spans here, since a browser counts characters in another way."""
    fields, text = verdict.to_dict(), verdict.text or prompt
    spans, position = [], 0
    for start, end in sorted(verdict.highlights):
        start, end = max(start, position), max(end, position)
        spans += [("span", text[position:start]), ("mark", text[start:end])]
        position = end
    fields["spans"] = [*spans, ("span", text[position:])]
    for copy in fields["copies"]:
        copy["spans"] = _diff(text, copy["text"])
    return fields


def _diff(before: str, after: str) -> list[tuple[str, str]]:
    old, new = re.findall(r"\S+\s*|\s+", before), re.findall(r"\S+\s*|\s+", after)
    spans = []
    for kind, old_start, old_end, new_start, new_end in difflib.SequenceMatcher(None, old, new).get_opcodes():
        gone, added = "".join(old[old_start:old_end]), "".join(new[new_start:new_end])
        spans += [("span", added)] if kind == "equal" else [("del", gone), ("ins", added)]
    return spans
