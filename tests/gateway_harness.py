"""A gateway in the test's own event loop, and requests in each protocol."""

import asyncio
import os
import shutil
import socket
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial

import aiohttp
import msgspec
import pytest

from smoothguard import Guard
from smoothguard.config import Config
from smoothguard.engine import Defense, hold_vote
from smoothguard.gateway.server import serving

ROUTES = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "anthropic": "/v1/messages"}
TOKEN = "operator-token"


class PlainVote(Defense, frozen=True):
    """Three probes of each untouched text, so that the mock's refusal of MARK alone decides."""

    name = "plain-vote"
    reads_standing_text = True

    async def decide(self, case):
        return await hold_vote(case, lambda *_: case.probe(case.untouched), 3)


def user(content):
    return {"role": "user", "content": content}


def assistant(content):
    return {"role": "assistant", "content": content}


def request_in(protocol, messages, **fields):
    messages = [user(messages)] if isinstance(messages, str) else messages
    own = {"input": messages, "store": False} if protocol == "responses" else {"messages": messages}
    limit = {"max_tokens": 500} if protocol == "anthropic" else {}
    return {"model": "m", "top_p": 1, **own, **limit, **fields}


@dataclass
class Got:
    status: int
    headers: object
    text: str

    @property
    def action(self):
        return self.headers.get("x-smoothguard-action")

    @property
    def json(self):
        return msgspec.json.decode(self.text)


@dataclass
class Client:
    url: str
    session: aiohttp.ClientSession
    gateway: object

    async def call(self, method, path, **options):
        async with self.session.request(method, self.url + path, **options) as response:
            return Got(response.status, response.headers, await response.text())

    async def ask(self, messages, protocol="chat", headers=None, **fields):
        body = request_in(protocol, messages, **fields)
        return await self.call("POST", ROUTES[protocol], json=body, headers=headers)

    def open(self, messages, protocol="chat", **fields):
        return self.session.post(self.url + ROUTES[protocol], json=request_in(protocol, messages, **fields))


@asynccontextmanager
async def running_gateway(config, **guard_options):
    listener = socket.create_server(("127.0.0.1", 0))
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    config = msgspec.convert(config, Config)
    token = TOKEN if config.gateway.playground else None
    async with (
        serving(config, listener, token, partial(Guard, **guard_options)) as gateway,
        aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(60), cookie_jar=aiohttp.DummyCookieJar()
        ) as session,
    ):
        yield Client(url, session, gateway)


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


def program(*names):
    """The path of a program that CI must have and a developer may lack."""
    if found := next(filter(None, map(shutil.which, names)), None):
        return found
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{names[0]} is not on PATH")
