"""Runs all calls to one embedded model as one moving batch, on a thread that lives while there is work."""

import re
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from smoothguard.errors import LimitError, ModelError
from smoothguard.local.network import Network
from smoothguard.local.pages import Pages, Sequence, common_length, pages_for
from smoothguard.local.runtime import genai

_CONTEXT_TOKENS = 8192
"""For all running calls together. It bounds the attention cache, and with that the memory."""
_MOST_RUNNING = 48
_STEP_TOKENS = 256
_PREFIX_WORTH_A_WAIT = 16
_CONTROL_TOKEN = re.compile(r"<(?=\|\w+\|>)")


@dataclass(eq=False)
class Job:
    """`deliver` gets each new piece of text, or an error."""

    chat: list[dict[str, str]]
    max_tokens: int
    deliver: Callable[["Job", str | Exception], None]
    cancelled: bool = False
    finish: Literal["stop", "length"] | None = None
    prompt_tokens: int = 0
    sequence: Sequence = field(default_factory=lambda: Sequence([]))
    shown: int = 0

    @property
    def generated(self) -> list[int]:
        return self.sequence.tokens[self.prompt_tokens :]


class Batcher:
    def __init__(self, folder: Path) -> None:
        self._tokenizer = genai().Tokenizer(folder)
        # The tokenizer silently cuts text at the model's context length, which is how to learn it.
        self._context = len(self._tokenize("a " * _CONTEXT_TOKENS)[:_CONTEXT_TOKENS])
        self._network = Network(folder, pages_for(self._context))
        self._pages = Pages(pages_for(self._context), self._network.copy_page)
        self._lock = threading.Lock()
        self._arrived: list[Job] = []
        self._waiting: list[Job] = []
        self._running: list[Job] = []
        self._working = False

    def submit(self, job: Job) -> None:
        with self._lock:
            self._arrived.append(job)
            if not self._working:
                self._working = True
                # Not a daemon: the runtime aborts a process that exits in the middle of a step.
                threading.Thread(target=self._work, name="smoothguard-model", daemon=False).start()

    def _work(self) -> None:
        while True:
            with self._lock:
                arrived, self._arrived = self._arrived, []
                if not (arrived or self._waiting or self._running):
                    self._working = False
                    return
            self._waiting += [job for job in arrived if self._prepare(job)]
            try:
                self._retire()
                self._admit()
                if self._running:
                    self._step()
            except Exception as error:
                for job in self._waiting + self._running:
                    job.cancelled = True
                    job.deliver(job, ModelError(f"the embedded model failed ({type(error).__name__})"))

    def _tokenize(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False).input_ids.data[0].tolist())

    def _prepare(self, job: Job) -> bool:
        # A control token typed by the user must stay text, or it could forge the model's turn.
        chat = [{**message, "content": _CONTROL_TOKEN.sub("< ", message["content"])} for message in job.chat]
        try:
            tokens = self._tokenize(self._tokenizer.apply_chat_template(chat, add_generation_prompt=True))
        except Exception:
            job.deliver(job, ModelError("the embedded model's chat template rejects these messages"))
            return False
        if len(tokens) >= self._context:
            job.deliver(
                job, LimitError(f"the request is past the embedded model's context of {self._context} tokens")
            )
            return False
        job.sequence, job.prompt_tokens = Sequence(tokens), len(tokens)
        job.max_tokens = min(job.max_tokens, self._context - len(tokens))
        return True

    def _retire(self) -> None:
        self._waiting = [job for job in self._waiting if not job.cancelled]
        for job in [job for job in self._running if job.cancelled or job.finish]:
            self._running.remove(job)
            self._pages.close(job.sequence)

    def _admit(self) -> None:
        for job in self._waiting[: _MOST_RUNNING - len(self._running)]:
            if self._prefix_is_being_read(job):
                continue
            if not self._pages.open(job.sequence, job.prompt_tokens + job.max_tokens):
                return
            self._waiting.remove(job)
            self._running.append(job)

    def _prefix_is_being_read(self, job: Job) -> bool:
        """Then it pays to wait a step and share it."""
        return any(
            common_length(job.sequence.tokens, other.sequence.tokens) - other.sequence.read
            >= _PREFIX_WORTH_A_WAIT
            for other in self._running
            if other.sequence.read < other.prompt_tokens
        )

    def _step(self) -> None:
        """Every reply gains a token, and prompts share what is left of the step."""
        ends, left = {}, _STEP_TOKENS
        for job in sorted(self._running, key=lambda job: job.sequence.read < job.prompt_tokens):
            if count := min(left, len(job.sequence.tokens) - job.sequence.read):
                ends[job] = job.sequence.read + count
                left -= count
        following = self._network.read([(job.sequence, end) for job, end in ends.items()])
        for job, token in zip(ends, following, strict=True):
            if job.sequence.read == len(job.sequence.tokens):
                self._extend(job, token)

    def _extend(self, job: Job, token: int) -> None:
        job.sequence.tokens.append(token)
        if token == self._tokenizer.get_eos_token_id():
            job.finish = "stop"
        elif len(job.generated) >= job.max_tokens:
            job.finish = "length"
        # A character that spans tokens decodes as U+FFFD until its last byte comes.
        text = self._tokenizer.decode(job.generated).rstrip("\ufffd")
        piece, job.shown = text[job.shown :], len(text)
        job.deliver(job, piece)
