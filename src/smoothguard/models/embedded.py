"""A chat model that runs on this machine."""

import asyncio
import atexit
import itertools
import queue
import subprocess
import sys
import threading
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from smoothguard.errors import LimitError, ModelError
from smoothguard.local.language_model import converted
from smoothguard.local.messages import Order, Progress
from smoothguard.models.base import Call, Chunk

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
_ANSWER_TOKENS = 1024
_STOPPED = "the embedded model's process stopped: check that about 4 GB of memory is free"


class _Process:
    """The parent's end of `local.batcher`. Threads do the I/O, so any event loop can use it."""

    def __init__(self, folder: Path) -> None:
        command = [sys.executable, "-P", "-m", "smoothguard.local.batcher", str(folder)]
        self._child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.ids = itertools.count()
        self.alive = True
        self.listeners: dict[int, Callable[[Progress], None]] = {}
        self.orders: queue.SimpleQueue[Order] = queue.SimpleQueue()
        atexit.register(self._stop)
        for pump in (self._write, self._read):
            threading.Thread(target=pump, name="smoothguard-model", daemon=True).start()

    def _write(self) -> None:
        assert self._child.stdin
        with suppress(OSError):  # the reader reports a child that has gone
            while True:
                self._child.stdin.write(msgspec.json.encode(self.orders.get()) + b"\n")
                self._child.stdin.flush()

    def _read(self) -> None:
        assert self._child.stdout
        with suppress(msgspec.DecodeError):  # a last line that was cut short
            for line in self._child.stdout:
                progress = msgspec.json.decode(line, type=Progress)
                if listener := self.listeners.get(progress.id):
                    listener(progress)
        self.alive = False
        for call, listener in list(self.listeners.items()):
            listener(Progress(call, error=_STOPPED))

    def _stop(self) -> None:
        self._child.kill()
        self._child.wait()


_processes: dict[Path, _Process] = {}
_starting = threading.Lock()


class EmbeddedModel:
    """A hub model, checkpoint folder or GGUF file. It loads on its first call, and instances share it.

    Decoding is greedy. `bits` (4 or 8) is the precision to which a checkpoint is quantised.
    """

    def __init__(self, source: str = DEFAULT_MODEL, *, bits: int = 4) -> None:
        self.name = source
        self._bits = bits
        self._process: _Process | None = None

    def _start(self) -> _Process:
        with _starting:
            folder = converted(self.name, self._bits)
            if folder not in _processes or not _processes[folder].alive:
                _processes[folder] = _Process(folder)
            return _processes[folder]

    async def generate(self, call: Call) -> AsyncGenerator[Chunk, None]:
        if not (self._process and self._process.alive):
            self._process = await asyncio.to_thread(self._start)
        process, loop = self._process, asyncio.get_running_loop()
        reports: asyncio.Queue[Progress] = asyncio.Queue()

        def listen(progress: Progress) -> None:
            with suppress(RuntimeError):  # the caller's loop has closed
                loop.call_soon_threadsafe(reports.put_nowait, progress)

        order = Order(next(process.ids), call.as_chat(), call.max_tokens or _ANSWER_TOKENS)
        process.listeners[order.id] = listen
        try:
            if not process.alive:
                raise ModelError(_STOPPED)
            process.orders.put(order)
            while not (report := await reports.get()).error:
                yield Chunk(report.text, report.finish, report.prompt_tokens, report.completion_tokens)
                if report.finish:
                    return
            raise (LimitError if report.too_long else ModelError)(report.error)
        finally:
            del process.listeners[order.id]
            process.orders.put(Order(order.id))
