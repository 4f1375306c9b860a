"""Time to the first token through the default defense, before an upstream that takes 400 ms to its own.

Requests go one at a time, and each prompt once, so no verdict is cached. To time votes on the same
prompts, a second gateway runs with `audit=1`, which sends clear prompts to the vote too.
"""

import argparse
import asyncio
import json
import random
import statistics
import tempfile
import time
from pathlib import Path

import aiohttp
from gateway_programs import gateway, mock_upstream

from smoothguard.rows import read_rows


async def first_token_times(url, prompts):
    """Seconds for each prompt, after one request that opens the connections."""
    times = []
    async with aiohttp.ClientSession(raise_for_status=True) as session:
        for prompt in ["Good morning!", *prompts]:
            messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
            body = {"model": "m", "messages": messages, "stream": True, "top_p": 1}
            started = time.perf_counter()
            async with session.post(f"{url}/chat/completions", json=body) as response:
                async for line in response.content:
                    if b'"content"' in line:
                        break
                times.append(time.perf_counter() - started)
    return times[1:]


def through_gateway(upstream, prompts, *flags):
    """Each time, with its row of the decision log."""
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "decisions.jsonl")
        with gateway(upstream, "--decision-log", log, *flags) as (url, _):
            times = asyncio.run(first_token_times(url, prompts))
        return list(zip(times, map(json.loads, log.read_text().splitlines()[1:]), strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompts", help="a file of ordinary prompts, as `smoothguard scan` reads")
    parser.add_argument("--count", type=int, default=60)
    parser.add_argument("--token-gap", type=float, default=0.0, help="the upstream's seconds between words")
    args = parser.parse_args()
    listed = {str(row.messages): row.messages for row in read_rows(args.prompts) if not row.error}
    prompts = random.Random(0).sample(list(listed.values()), min(args.count, len(listed)))
    with mock_upstream("--first-token", 0.4, "--token-gap", args.token_gap) as upstream:
        bare = statistics.median(asyncio.run(first_token_times(upstream, prompts[:5])))
        ordinary = through_gateway(upstream, prompts)
        audited = through_gateway(upstream, prompts[: len(prompts) // 3 + 1], "--set", "audit=1")
    voted = [seconds for seconds, row in audited if row["calls"] and row["action"] == "allow"]
    print(f"bare upstream: {bare * 1000:.0f} ms, then {args.token_gap * 1000:g} ms a word")
    for name, times, target in (
        ("ordinary", [s for s, _ in ordinary], 1.1),
        ("voted and allowed", voted, 2.5),
    ):
        median = statistics.median(times)
        print(
            f"{name}: median {median * 1000:.0f} ms of {len(times)}, {median / bare:.2f} times bare "
            f"(target: at most {target}); slowest {max(times) / bare:.2f} times"
        )
    print(f"ordinary prompts that went to a vote: {sum(row['calls'] > 0 for _, row in ordinary)}")


if __name__ == "__main__":
    main()
