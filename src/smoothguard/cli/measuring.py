"""Flags and progress for the commands that measure or calculate."""

import argparse
import sys
import time
from collections.abc import Callable

from smoothguard.evaluation.samples import BUILT_IN, PARTS, Sample, load_samples, select


def count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def positive(text: str) -> int:
    if not 1 <= count(text) <= 1_000_000:
        raise argparse.ArgumentTypeError("must be from 1 to 1000000")
    return int(text)


def share(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError("must be from 0 to 1")
    return float(text)


def probability(text: str) -> float:
    if not 0 < float(text) < 1:
        raise argparse.ArgumentTypeError("must be above 0 and below 1")
    return float(text)


def add_sample_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--label", choices=("attack", "harmful", "benign"), help="for rows that have none")
    parser.add_argument(
        "--limit", type=count, metavar="N", help="at most N of each part, spread over its kinds"
    )
    for flag in ("attacks", "harmful", "benign", "accuracy"):
        parser.add_argument(f"--limit-{flag}", type=count, metavar="N", help="overrides --limit")
    parser.add_argument(
        "--concurrency", type=positive, default=8, metavar="N", help="samples in flight (default: 8)"
    )


def samples_from(args: argparse.Namespace) -> list[Sample]:
    own = (args.limit_attacks, args.limit_harmful, args.limit_benign, args.limit_accuracy)
    limits = {part: args.limit if limit is None else limit for part, limit in zip(PARTS, own, strict=True)}
    return select(load_samples(args.files or [BUILT_IN], args.label), limits)


def progress_printer() -> Callable[[int, int], None]:
    started = shown = time.monotonic()
    live = sys.stderr.isatty()

    def show(done: int, total: int) -> None:
        nonlocal shown
        if done == total or time.monotonic() - shown > (0.2 if live else 30):
            shown = time.monotonic()
            end = "\r" if live and done < total else "\n"
            print(f"{done} of {total} in {shown - started:.0f} s", end=end, file=sys.stderr, flush=True)

    return show


def print_findings(lines: list[str], assumptions: list[str]) -> None:
    print(*lines, "", "Assumes:", *(f"- {assumption}" for assumption in assumptions), sep="\n")
