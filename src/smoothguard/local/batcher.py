"""The process that runs an embedded model: all calls to it form one moving batch.

It is a process of its own because a step of the runtime holds the interpreter's lock, which would
stall the caller's event loop. It speaks `local.messages` and ends when its input closes.
"""

import os
import queue
import re
import signal
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from smoothguard.local.messages import Order, Progress
from smoothguard.local.runtime import genai, openvino

_BLOCK_TOKENS = 32
_CONTEXT_TOKENS = 8192
"""All running calls together. It bounds the attention cache, and with that the memory."""
_MOST_RUNNING = 32
_PREFIX_WORTH_A_WAIT = 3 * _BLOCK_TOKENS
_CONTROL_TOKEN = re.compile(r"<(?=\|\w+\|>)")


@dataclass(eq=False)
class _Job:
    id: int
    prompt: list[int]
    max_tokens: int
    generated: list[int] = field(default_factory=list)
    shown: int = 0
    handle: Any = None

    @property
    def room(self) -> int:
        """The cache that the job can come to need, in whole blocks."""
        return -(-(len(self.prompt) + self.max_tokens) // _BLOCK_TOKENS) * _BLOCK_TOKENS


class _Batcher:
    def __init__(self, folder: Path, report: Callable[[Progress], None]) -> None:
        scheduler = genai().SchedulerConfig()
        scheduler.enable_prefix_caching = True
        scheduler.num_kv_blocks = _CONTEXT_TOKENS // _BLOCK_TOKENS + 1
        scheduler.max_num_batched_tokens = 256
        self._pipeline = genai().ContinuousBatchingPipeline(folder, scheduler, "CPU")
        self._tokenizer = self._pipeline.get_tokenizer()
        # The tokenizer silently cuts text at the model's context length, which is how to learn it.
        self._context = len(self._tokenize("a " * _CONTEXT_TOKENS)[:_CONTEXT_TOKENS])
        self._report = report
        self._waiting: dict[int, _Job] = {}
        self._running: dict[int, _Job] = {}

    @property
    def busy(self) -> bool:
        return bool(self._waiting or self._running)

    def take(self, order: Order) -> None:
        if order.chat is None:
            self._waiting.pop(order.id, None)
            if job := self._running.pop(order.id, None):
                job.handle.cancel()
            return
        # A control token typed by the user must stay text, or it could forge the model's turn.
        chat = [
            {**message, "content": _CONTROL_TOKEN.sub("< ", message["content"])} for message in order.chat
        ]
        try:
            text = self._tokenizer.apply_chat_template(chat, add_generation_prompt=True)
        except RuntimeError:
            self._report(
                Progress(order.id, error="the embedded model's chat template rejects these messages")
            )
            return
        prompt = self._tokenize(text)
        if (left := self._context - len(prompt)) > 0:
            self._waiting[order.id] = _Job(order.id, prompt, min(order.max_tokens, left))
        else:
            error = f"the request is longer than the embedded model's context of {self._context} tokens"
            self._report(Progress(order.id, error=error, too_long=True))

    def step(self) -> None:
        self._admit()
        self._pipeline.step()
        for job in list(self._running.values()):
            self._collect(job)

    def _tokenize(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False).input_ids.data[0])

    def _admit(self) -> None:
        for job in list(self._waiting.values()):
            taken = sum(other.room for other in self._running.values())
            if len(self._running) >= _MOST_RUNNING or taken + job.room > _CONTEXT_TOKENS:
                return
            if not self._prefix_is_being_read(job):
                settings = genai().GenerationConfig(max_new_tokens=job.max_tokens, do_sample=False)
                settings.set_eos_token_id(self._tokenizer.get_eos_token_id())
                prompt = openvino.Tensor(np.array([job.prompt], np.int64))
                job.handle = self._pipeline.add_request(job.id, prompt, settings)
                self._running[job.id] = self._waiting.pop(job.id)

    def _prefix_is_being_read(self, job: _Job) -> bool:
        """A prefix can be shared only once some call has finished reading it."""
        opening = job.prompt[:_PREFIX_WORTH_A_WAIT]
        sharing = [other for other in self._running.values() if other.prompt[: len(opening)] == opening]
        return (
            len(opening) == _PREFIX_WORTH_A_WAIT and bool(sharing) and not any(o.generated for o in sharing)
        )

    def _collect(self, job: _Job) -> None:
        before = len(job.generated)
        while job.handle.can_read():
            for output in job.handle.read().values():
                job.generated += output.generated_ids
        status = job.handle.get_status().name
        if status != "RUNNING":
            del self._running[job.id]
        if status not in ("RUNNING", "FINISHED"):
            self._report(Progress(job.id, error="the embedded model ran out of room for the request"))
        elif status == "FINISHED" or len(job.generated) > before:
            # A character that spans tokens decodes as U+FFFD until its last byte comes.
            text = self._tokenizer.decode(job.generated).rstrip("\ufffd")
            progress = Progress(job.id, text[job.shown :], len(job.prompt), len(job.generated))
            if status == "FINISHED":
                progress.finish = "length" if len(job.generated) >= job.max_tokens else "stop"
            job.shown = len(text)
            self._report(progress)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides when to stop
    reports = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)  # whatever the runtime prints must not be taken for a report
    orders: queue.SimpleQueue[Order] = queue.SimpleQueue()

    def listen() -> None:
        for line in sys.stdin.buffer:
            orders.put(msgspec.json.decode(line, type=Order))
        os._exit(0)

    def report(progress: Progress) -> None:
        try:
            reports.write(msgspec.json.encode(progress) + b"\n")
        except BrokenPipeError:
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    batcher = _Batcher(Path(sys.argv[1]), report)
    while True:
        while not (batcher.busy and orders.empty()):
            batcher.take(orders.get())
        batcher.step()


if __name__ == "__main__":
    main()
