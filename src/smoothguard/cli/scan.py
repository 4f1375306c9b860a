import argparse
import asyncio
import sys
import threading
import time
from collections import Counter
from concurrent.futures import Future
from queue import Queue
from typing import Any

from smoothguard.blocking import start
from smoothguard.cli import ERROR
from smoothguard.cli.common import add_common_flags, guard_from, print_json
from smoothguard.defenses import ScreenAlone
from smoothguard.errors import ConfigError, InputError, SmoothGuardError
from smoothguard.guard import Guard
from smoothguard.rows import Row, read_rows

_ROWS_AHEAD = 256
"""Later rows go on while an earlier one waits for its vote."""
Result = dict[str, Any]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE", help="JSON Lines, JSON, CSV or plain lines; - is standard input"
    )
    parser.add_argument(
        "--concurrency",
        type=int,
        metavar="N",
        help="rows at once (default: 64 for adaptive, 8 if every row votes)",
    )
    add_common_flags(parser)


def run(args: argparse.Namespace) -> int:
    if args.concurrency is not None and args.concurrency < 1:
        raise ConfigError("--concurrency must be at least 1")
    counts: Counter[str] = Counter()
    with guard_from(args) as guard:
        pending: Queue[Future[Result] | Exception | None] = Queue(_ROWS_AHEAD)
        # A thread of its own, so that a pipe that pauses does not hold back the rows before it.
        threading.Thread(target=_start_rows, args=(guard, args, pending), daemon=True).start()
        shown = time.monotonic()
        while isinstance(item := pending.get(), Future):
            print_json(result := item.result())
            counts[result.get("action", "error")] += 1
            if time.monotonic() - shown > (0.2 if sys.stderr.isatty() else 10):
                shown = time.monotonic()
                _show(counts, end="\r" if sys.stderr.isatty() else "\n")
        if item:
            raise item
    _show(counts, end="\n")
    return ERROR if counts["error"] else 0


def _start_rows(
    guard: Guard, args: argparse.Namespace, pending: "Queue[Future[Result] | Exception | None]"
) -> None:
    room = asyncio.Semaphore(args.concurrency or (64 if isinstance(guard.defense, ScreenAlone) else 8))
    try:
        start(guard.aself_test()).result()
        for row in read_rows(args.file):
            pending.put(start(_judge(guard, room, row)))
    except Exception as error:
        pending.put(error)
    pending.put(None)


async def _judge(guard: Guard, room: asyncio.Semaphore, row: Row) -> Result:
    place = {"line": row.line} | ({"id": row.fields["id"]} if "id" in row.fields else {})
    try:
        if row.error:
            raise InputError(row.error)
        async with room:
            verdict = (await guard.acheck(row.messages)).to_dict()
    except SmoothGuardError as error:
        return place | {"error": str(error)}
    del verdict["text"]
    return place | verdict


def _show(counts: Counter[str], end: str) -> None:
    kinds = "".join(f", {count} {kind}" for kind, count in sorted(counts.items()))
    print(f"{counts.total()} rows{kinds}", end=end, file=sys.stderr, flush=True)
