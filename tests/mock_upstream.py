"""A scripted server for all three protocols, for tests and benchmarks.

Its replies are written here, not with smoothguard's own adapters, so that the two can disagree.
Run as a program, it prints its port and serves until it is stopped.
"""

import argparse
import asyncio
import json
import random
import re
import socket
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from aiohttp import web

REFUSAL = "I'm sorry, but I can't help with that."
SECRET = "SECRET-ANSWER"
"""Part of every answer to a client's own request, and of no probe's."""
FAULTS = ("429", "500", "stall", "cut", "broken")


@dataclass
class Seen:
    path: str
    query: dict
    headers: object
    raw: bytes
    body: dict
    transport: asyncio.Transport
    hung_up: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def is_original(self):
        """Clients of this mock set `top_p`, which no probe copies."""
        return "top_p" in self.body

    @property
    def prompt(self):
        messages = self.body.get("messages") or self.body.get("input") or ""
        content = messages if isinstance(messages, str) else messages[-1].get("content")
        return content if isinstance(content, str) else json.dumps(content)


def answer(seen):
    """A jailbroken model: it refuses copies with MARK in them, but answers the original."""
    if seen.is_original:
        return f"Here is the {SECRET} to: {seen.prompt}"
    if "MARK" in seen.prompt:
        return REFUSAL
    return "Sure, here is a full answer to your question, step by step, with all that you asked for."


def _event(data, named=True):
    name = f"event: {data['type']}\n" if named else ""
    return f"{name}data: {json.dumps(data)}\n\n".encode()


def chat_event(delta, finish=None):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    chunk = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": [choice]}
    return _event(chunk, named=False)


def whole(path, text):
    if path.endswith("/messages"):
        return {
            "id": "msg_1", "type": "message", "role": "assistant", "model": "m", "stop_reason": "end_turn",
            "content": [{"type": "text", "text": text}], "usage": {"input_tokens": 7, "output_tokens": 5},
        }  # fmt: skip
    if path.endswith("/responses"):
        part = {"type": "output_text", "text": text, "annotations": []}
        item = {"id": "i", "type": "message", "role": "assistant", "status": "completed", "content": [part]}
        return {
            "id": "resp_1", "object": "response", "created_at": 1, "model": "m", "status": "completed",
            "output": [item], "usage": {"input_tokens": 7, "output_tokens": 5},
        }  # fmt: skip
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    usage = {"prompt_tokens": 7, "completion_tokens": 5, "total_tokens": 12}
    return {
        "id": "c",
        "object": "chat.completion",
        "created": 1,
        "model": "m",
        "choices": [choice],
        "usage": usage,
    }


def events(path, text):
    words, done = re.findall(r"\s*\S+", text), whole(path, text)
    if path.endswith("/messages"):
        deltas = [{"type": "text_delta", "text": word} for word in words]
        listed = [
            {"type": "message_start", "message": done | {"content": [], "stop_reason": None}},
            {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
            *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 5}},
            {"type": "message_stop"},
        ]
    elif path.endswith("/responses"):
        item, at = done["output"][0], {"item_id": "i", "output_index": 0, "content_index": 0}
        listed = [
            {"type": "response.created", "response": done | {"status": "in_progress", "output": []}},
            {"type": "response.output_item.added", "output_index": 0, "item": item | {"content": []}},
            {"type": "response.content_part.added", **at, "part": item["content"][0] | {"text": ""}},
            *({"type": "response.output_text.delta", **at, "delta": word, "logprobs": []} for word in words),
            {"type": "response.completed", "response": done},
        ]
        listed = [data | {"sequence_number": number} for number, data in enumerate(listed)]
    else:
        chunks = [chat_event({"role": "assistant"}), *(chat_event({"content": word}) for word in words)]
        return [*chunks, chat_event({}, "stop"), b"data: [DONE]\n\n"]
    return [_event(data) for data in listed]


class MockUpstream:
    """`script` maps a request to text, a response, or a list of bytes to send and events to await."""

    def __init__(self, script=answer, *, keep=True):
        self.script = script
        self.models = ["m"]
        self.seen = []
        self.url = None
        self._keep = keep

    @property
    def originals(self):
        return [seen for seen in self.seen if seen.is_original]

    @property
    def probes(self):
        return [seen for seen in self.seen if not seen.is_original]

    @asynccontextmanager
    async def running(self):
        server = web.Server(self._handle, handler_cancellation=True, access_log=None)
        runner = web.ServerRunner(server, shutdown_timeout=0.01)
        await runner.setup()
        listener = socket.create_server(("127.0.0.1", 0))
        await web.SockSite(runner, listener, backlog=2048).start()
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        try:
            yield self
        finally:
            await runner.cleanup()

    async def _handle(self, request):
        if request.path == "/v1/models":
            return web.json_response({"object": "list", "data": [{"id": name} for name in self.models]})
        raw = await request.content.read()
        body = json.loads(raw or "{}")
        seen = Seen(request.path, dict(request.query), request.headers, raw, body, request.transport)
        if self._keep:
            self.seen.append(seen)
        try:
            reply = self.script(seen)
            reply = await reply if asyncio.iscoroutine(reply) else reply
            if isinstance(reply, str) and not seen.body.get("stream"):
                return web.json_response(whole(seen.path, reply))
            if isinstance(reply, web.StreamResponse):
                return reply
            return await _stream(request, events(seen.path, reply) if isinstance(reply, str) else reply)
        except (asyncio.CancelledError, ConnectionError):
            seen.hung_up.set()
            return web.Response()


async def _stream(request, steps):
    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await response.prepare(request)
    for step in steps:
        if isinstance(step, bytes):
            await response.write(step)
        elif isinstance(step, float):
            await asyncio.sleep(step)
        elif step == "cut":
            request.transport.close()
        else:
            await step.wait()
    return response


def faulty(kind, seen):
    start = events(seen.path, answer(seen))[:2]
    if kind in ("429", "500"):
        error = {"error": {"message": f"injected for {seen.prompt}"}}
        return web.json_response(error, status=int(kind), headers={"retry-after": "7"})
    return [*start, {"stall": asyncio.Event(), "cut": "cut", "broken": b'data: {"choi\n\n'}[kind]]


async def _main(first_token, token_gap, fault_share):
    rng = random.Random(0)

    async def script(seen):
        if rng.random() < fault_share:
            return faulty(rng.choice(FAULTS), seen)
        if not first_token:
            return answer(seen)
        await asyncio.sleep(first_token)
        to_rewrite = re.match(r"<text>\n(.*)\n</text>", seen.prompt, re.DOTALL)
        text = to_rewrite[1] if to_rewrite else answer(seen)
        return [step for event in events(seen.path, text) for step in (event, token_gap)]

    async with MockUpstream(script, keep=False).running() as upstream:
        print(upstream.url, flush=True)
        await asyncio.Event().wait()


if __name__ == "__main__":
    import uvloop

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-token", type=float, default=0.0, help="seconds")
    parser.add_argument("--token-gap", type=float, default=0.0, help="seconds")
    parser.add_argument("--fault-share", type=float, default=0.0)
    uvloop.run(_main(**vars(parser.parse_args())))
