"""How the default defense scales through the library, the CLI and the gateway, before an instant upstream.

Usage: python benchmarks/scaling.py SPLITS/test.jsonl [--rows 10 1000 10000]

Texts are benign English test prompts, joined to length. No text is sent twice, so nothing is cached.
"""

import argparse
import itertools
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

import psutil
from gateway_programs import gateway, mock_upstream

from smoothguard import Guard
from smoothguard.rows import read_rows

CLI = [sys.executable, "-m", "smoothguard"]
CHARACTERS_PER_TOKEN = 4


def seconds(work, *arguments):
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def run_cli(words, text=""):
    """Seconds until it ends, and its peak memory in MB."""
    with tempfile.TemporaryFile() as given:
        given.write(text.encode())
        given.seek(0)
        started, peak = time.perf_counter(), 0
        process = psutil.Popen(
            [*CLI, *words], stdin=given, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.01)
    if process.returncode not in (0, 1):
        raise SystemExit(f"smoothguard {words[0]} failed")
    return time.perf_counter() - started, peak / 2**20


def post(url, messages):
    body = json.dumps({"model": "m", "messages": messages}).encode()
    request = urllib.request.Request(f"{url}/chat/completions", body, {"content-type": "application/json"})
    urllib.request.urlopen(request).read()


def chat(texts):
    return [{"role": ("user", "assistant")[index % 2], "content": text} for index, text in enumerate(texts)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--rows", type=int, nargs="*", default=[10, 1000, 10_000])
    parser.add_argument("--tokens", type=int, nargs="*", default=[7, 1000, 10_000, 100_000])
    parser.add_argument("--turns", type=int, nargs="*", default=[1, 20, 200])
    args = parser.parse_args()
    rows = [
        row for row in read_rows(args.file) if row.fields["label"] == "benign" and row.fields["lang"] == "en"
    ]
    random.Random(0).shuffle(rows)
    prompts = (f"{row.messages} ({number})" for number, row in enumerate(itertools.cycle(rows)))

    def text_of(tokens):
        text = ""
        while len(text) < tokens * CHARACTERS_PER_TOKEN:
            text += next(prompts) + "\n\n"
        return text[: tokens * CHARACTERS_PER_TOKEN]

    print(f"--help: {run_cli(['--help'])[0]:.2f} s")
    with mock_upstream() as upstream, gateway(upstream) as (url, _), Guard("m", upstream=upstream) as guard:
        flags = ["--upstream", upstream, "--model", "m"]
        guard.check("Warm up.")
        for tokens in args.tokens:
            texts = [text_of(tokens) for _ in range(9 if tokens <= 1000 else 1)]
            library = statistics.median(seconds(guard.check, text) for text in texts)
            served = statistics.median(seconds(post, url, chat([text])) for text in texts)
            command, peak = run_cli(["check", "-", *flags], texts[0])
            print(
                f"{tokens} tokens: library {library:.3f} s, gateway {served:.3f} s,",
                f"CLI {command:.2f} s, {peak:.0f} MB",
            )
        for turns in args.turns:
            texts = list(itertools.islice(prompts, 2 * turns + 1))
            times = [
                seconds(send, chat(history))
                for send in (guard.check, lambda messages: post(url, messages))
                for history in (texts[:-2], texts)
            ]
            library, served = (f"{first:.3f} and {more:.3f} s" for first, more in (times[:2], times[2:]))
            print(f"{turns} turns, first seen and then one more: library {library}, gateway {served}")
        singly = 1 / statistics.fmean(seconds(guard.check, next(prompts)) for _ in range(500))
        print(f"one check at a time: {singly:.0f} rows/s")
        for count in args.rows:
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, "rows.jsonl")
                path.write_text("".join(json.dumps({"prompt": next(prompts)}) + "\n" for _ in range(count)))
                taken, peak = run_cli(["scan", str(path), *flags])
            print(f"scan of {count} rows: {taken:.1f} s, {count / taken:.0f} rows/s, {peak:.0f} MB")


if __name__ == "__main__":
    main()
