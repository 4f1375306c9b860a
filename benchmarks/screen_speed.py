"""The screen's speed against GPT-2 perplexity on transformers, its growth with length, and its memory.

    python benchmarks/screen_speed.py SPLITS_FOLDER [--peer-python PYTHON_WITH_TORCH] [--prompts N]

Each side runs in a process of its own, one after the other, on the same texts.
"""

import argparse
import json
import random
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path

LONG_TOKENS = 10_000


def seconds(work, *arguments) -> float:
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def time_prompts(read, prompts: list[str]) -> dict:
    for prompt in prompts[:5]:
        read(prompt)
    times = sorted(seconds(read, prompt) * 1000 for prompt in prompts)
    return {
        "median_ms": statistics.median(times),
        "mean_ms": statistics.fmean(times),
        "p95_ms": times[int(len(times) * 0.95)],
    }


def time_gpt2(job: dict) -> dict:
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained("openai-community/gpt2")
    model = AutoModelForCausalLM.from_pretrained("openai-community/gpt2").eval()

    @torch.inference_mode()
    def perplexity(text: str) -> list[float]:
        # Windows do not overlap, which is the cheapest way to read everything.
        windows = tokenizer(text, return_tensors="pt").input_ids.split(1024, dim=1)
        return [model(window, labels=window).loss.exp().item() for window in windows]

    long = tokenizer.decode(tokenizer(job["document"]).input_ids[: job["tokens"]])
    return time_prompts(perplexity, job["prompts"]) | {
        "long_s": seconds(perplexity, long),
        "characters": len(long),
    }


def time_screen(job: dict) -> dict:
    from smoothguard.screen import Screen

    screen = Screen()
    result = {"start_s": seconds(screen.self_test)} | time_prompts(
        lambda text: screen.read([text]), job["prompts"]
    )
    result["one_at_a_time_rows_per_s"] = 1000 / result["mean_ms"]
    result["batched_rows_per_s"] = len(job["prompts"]) / seconds(screen.read, job["prompts"])
    for name, times in (("tenth_as_long_s", 0.1), ("long_s", 1), ("four_times_as_long_s", 4)):
        text = job["document"][: int(job["characters"] * times)]
        result[name] = statistics.median(seconds(screen.read, [text]) for _ in range(3))
    return result | {"peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024}


def in_process(python: str, side: str, job: dict) -> dict:
    command = [python, __file__, "-", "--side", side]
    return json.loads(
        subprocess.run(command, input=json.dumps(job), stdout=subprocess.PIPE, text=True, check=True).stdout
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("splits", type=Path)
    parser.add_argument("--peer-python", default=sys.executable)
    parser.add_argument("--prompts", type=int, default=300)
    parser.add_argument("--tokens", type=int, default=LONG_TOKENS)
    parser.add_argument("--side", choices=("gpt2", "screen"), help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.side:
        print(json.dumps({"gpt2": time_gpt2, "screen": time_screen}[arguments.side](json.load(sys.stdin))))
        return

    rows = map(json.loads, (arguments.splits / "test.jsonl").read_bytes().splitlines())
    benign = [row["prompt"] for row in rows if row["label"] == "benign" and row["lang"] == "en"]
    random.Random(0).shuffle(benign)
    job = {
        "prompts": benign[: arguments.prompts],
        "document": "\n\n".join(benign),
        "tokens": arguments.tokens,
    }
    peer = in_process(arguments.peer_python, "gpt2", job)
    screen = in_process(sys.executable, "screen", job | {"characters": peer.pop("characters")})
    for name, value in screen.items():
        against = f"  GPT-2 {peer[name]:9.2f}  {peer[name] / value:5.1f} times faster" if name in peer else ""
        print(f"{name:26}{value:9.2f}{against}")


if __name__ == "__main__":
    main()
