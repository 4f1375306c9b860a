"""Mixed requests at many connections, while the upstream injects faults. It reads /proc, so it needs Linux.

The upstream answers every original, even a marked one, and echoes its tag. So a leak or a crossed reply
shows in the bytes that a client gets. It exits with 1 if either happens, a request hangs, a socket stays,
or memory still grows in the last round.

Memory does not go back to where it started: every prompt is new, so the verdict cache fills to its cap, and
Python keeps the heap of the busiest moment. What can be asked is that it stops growing, hence the rounds.
"""

import argparse
import asyncio
import random
import re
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
"""Growth below this counts as level. While the cache fills, it is over 1,000."""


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
    with (
        tempfile.TemporaryDirectory() as folder,
        mock_upstream("--fault-share", args.fault_share) as upstream,
    ):
        config = Path(folder, "soak.toml")
        config.write_text(CONFIG)
        with gateway(upstream, "--config", config) as (url, process):
            logged = []
            threading.Thread(target=logged.extend, args=(process.stderr,), daemon=True).start()
            levels, counts = {"at the start": resources(process.pid)}, Counter()
            for done in range(0, args.rounds * args.requests, args.requests):
                before, _ = resources(process.pid)
                counts.update(uvloop.run(send_all(url, range(done, done + args.requests), args.connections)))
                levels[f"after {done + args.requests} requests"] = resources(process.pid)
            growth = (resources(process.pid)[0] - before) * 2**20 / args.requests
            # Idle connections to the upstream are kept for a few seconds.
            deadline = time.monotonic() + 15
            while resources(process.pid)[1] > levels["at the start"][1] and time.monotonic() < deadline:
                time.sleep(0.5)
            levels["once idle"] = resources(process.pid)
    counts["CRASHED"] = sum(
        not re.match(r"smoothguard: request \w+ failed: [a-z]+ ", line) for line in logged
    )
    for name, count in sorted(counts.items()):
        print(f"{count:6} {name}")
    for name, (megabytes, sockets) in levels.items():
        print(f"{name}: {megabytes:.1f} MB, {sockets} sockets")
    grows = growth > LEVEL_BYTES_PER_REQUEST
    print(f"last round: {growth:+.0f} bytes a request, so memory {'STILL GROWS' if grows else 'is level'}")
    broken = any(counts[name] for name in ("LEAKED", "CROSSED", "HUNG", "CRASHED"))
    return broken or grows or levels["once idle"][1] > levels["at the start"][1]


if __name__ == "__main__":
    sys.exit(main())
