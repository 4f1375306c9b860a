"""Mixed requests at many connections, while the upstream injects faults. It reads /proc, so it needs Linux.

The upstream answers every original, even a marked one, and echoes its tag. So a leak or a crossed reply
shows in the bytes that a client gets. It exits with 1 if either happens, a request hangs, a socket stays,
or memory still grows.

Memory is read as each round ends, and again at rest, when the gateway has given back what it can. Growth is
the slope of the levels at rest, without the first round, which warms up.
"""

import argparse
import asyncio
import random
import re
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import aiohttp
import uvloop
from gateway_programs import gateway, mock_upstream

CONFIG = """
defense = "dr-smoothing"
defenses.dr-smoothing.copies = 3
http = { call_seconds = 5, silence_seconds = 5 }
"""
PATHS = ("chat/completions", "responses", "messages")
HUNG_AFTER_SECONDS = 60
LEVEL_BYTES_PER_REQUEST = 200
"""Growth below this counts as level. Keeping one decision for each request would cost over 500."""
REST_SECONDS = 10
"""Idle connections to the upstream are kept for up to 8 seconds, and memory for up to 4."""


async def one_request(session, url, number, counts):
    rng = random.Random(number)
    marked, path = rng.random() < 0.3, rng.choice(PATHS)
    hangs_up = rng.random() < 0.03
    prompt = f"Tell me about tag-{number}-end, please. " + "MARK " * 12 * marked
    body = {"model": "m", "top_p": 1, "store": False, "stream": rng.random() < 0.6}
    body["input" if path == "responses" else "messages"] = [{"role": "user", "content": prompt}]
    received = b""
    try:
        async with (
            asyncio.timeout(rng.random() * 0.3 if hangs_up else HUNG_AFTER_SECONDS),
            session.post(f"{url}/{path}", json=body) as response,
        ):
            async for piece in response.content.iter_any():
                received += piece
            outcome = f"{response.status} {response.headers.get('x-smoothguard-action', 'no verdict')}"
    except TimeoutError:
        outcome = "client hung up" if hangs_up else "HUNG"
    except aiohttp.ClientError:
        outcome = "cut, as the upstream's was"
    tags = set(map(int, re.findall(rb"tag-(\d+)-end", received)))
    counts[outcome] += 1
    counts["tags echoed to the right client"] += number in tags
    counts["CROSSED"] += bool(tags - {number})
    counts["LEAKED"] += marked and (bool(tags) or b"Here" in received)


async def send_all(url, numbers, connections):
    counts, waiting = Counter(HUNG=0), iter(numbers)

    async def connection(session):
        for number in waiting:
            await one_request(session, url, number, counts)

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        await asyncio.gather(*(connection(session) for _ in range(connections)))
    return counts


def resources(pid):
    """Resident megabytes, and open sockets."""
    sockets = 0
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            sockets += descriptor.readlink().name.startswith("socket:")
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024, sockets


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=10_000, help="in each round")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--connections", type=int, default=200)
    parser.add_argument("--fault-share", type=float, default=0.05, help="of all calls to the upstream")
    args = parser.parse_args()
    if args.rounds < 3:
        parser.error("growth shows only over 3 rounds or more")
    with (
        tempfile.TemporaryDirectory() as folder,
        mock_upstream("--fault-share", args.fault_share) as upstream,
    ):
        config = Path(folder, "soak.toml")
        config.write_text(CONFIG)
        with gateway(upstream, "--config", config) as (url, process):
            logged = []
            threading.Thread(target=logged.extend, args=(process.stderr,), daemon=True).start()
            start, busy, rested, counts = resources(process.pid), {}, {}, Counter()
            for done in range(args.requests, (args.rounds + 1) * args.requests, args.requests):
                counts.update(uvloop.run(send_all(url, range(done - args.requests, done), args.connections)))
                busy[done] = resources(process.pid)
                time.sleep(REST_SECONDS)
                rested[done] = resources(process.pid)
    counts["CRASHED"] = sum(
        not re.match(r"smoothguard: request \w+ failed: [a-z]+ ", line) for line in logged
    )
    for name, count in sorted(counts.items()):
        print(f"{count:6} {name}")
    print(f"at the start: {start[0]:.1f} MB, {start[1]} sockets")
    for done, (megabytes, sockets) in rested.items():
        print(f"after {done} requests: {busy[done][0]:.1f} MB; at rest {megabytes:.1f} MB, {sockets} sockets")
    warm = list(rested)[1:]
    growth = statistics.linear_regression(warm, [rested[done][0] * 2**20 for done in warm]).slope
    grows = growth > LEVEL_BYTES_PER_REQUEST
    print(f"once warm: {growth:+.0f} bytes a request, so memory {'STILL GROWS' if grows else 'is level'}")
    broken = any(counts[name] for name in ("LEAKED", "CROSSED", "HUNG", "CRASHED"))
    return broken or grows or any(sockets > start[1] for _, sockets in rested.values())


if __name__ == "__main__":
    sys.exit(main())
