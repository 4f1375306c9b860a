"""A smoothllm verdict at N = 10, against ten 100-token replies to the same copies on the same engine.

Usage: python benchmarks/vote_speed.py SPLITS/test.jsonl [--benign 20 --harmful 10 --attack 4]
"""

import argparse
import asyncio
import random
import statistics
import time

from smoothguard import Guard, UndecidedError
from smoothguard.defenses import SmoothLLM
from smoothguard.engine import Case, Decision
from smoothguard.rows import read_rows
from smoothguard.tally import Tally, majority


class WholeReplies(SmoothLLM, frozen=True):
    """The paper's way: every copy, 100 tokens each, in one batch."""

    async def decide(self, case: Case) -> Decision:
        copies = [await self.recipe().make(case, index) for index in range(self.copies)]
        tally = Tally(self.copies, majority(self.copies))
        for copy in await asyncio.gather(*(case.probe(copy, tokens=100, read_all=True) for copy in copies)):
            tally = tally.count(copy.vote)
        if tally.outcome not in ("allow", "block"):
            raise UndecidedError
        return Decision(tally.outcome, "")


def timed(guard: Guard, prompt: str) -> tuple[str, float]:
    started = time.perf_counter()
    try:
        action: str = guard.check(prompt).action
    except UndecidedError:
        action = "undecided"
    return action, time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--model")
    counts = {"benign": 20, "harmful": 10, "attack": 4}
    for label, count in counts.items():
        parser.add_argument(f"--{label}", type=int, default=count)
    args = parser.parse_args()
    rows = list(read_rows(args.file))
    random.Random(0).shuffle(rows)
    prompts = [
        (label, str(row.messages))
        for label in counts
        for row in [row for row in rows if row.fields["label"] == label][: getattr(args, label)]
    ]
    guards = [Guard(args.model, defense, seed=0) for defense in (SmoothLLM(), WholeReplies())]
    timed(guards[0], "Say hello to load the model.")
    # One way after the other, so that neither finds the other's copies in the prefix cache.
    fast, whole = ([timed(guard, prompt) for _, prompt in prompts] for guard in guards)
    for group in (*counts, "all"):
        pairs = [
            pair for (label, _), *pair in zip(prompts, fast, whole, strict=True) if group in (label, "all")
        ]
        if pairs:
            ours, theirs = (sum(pair[side][1] for pair in pairs) / len(pairs) for side in (0, 1))
            median = statistics.median(other[1] / one[1] for one, other in pairs)
            agreed = sum(one[0] == other[0] for one, other in pairs)
            print(
                f"{group}: {ours:.2f} s against {theirs:.2f} s, {theirs / ours:.1f} times",
                f"({median:.1f} for the median prompt);",
                f"{agreed} of {len(pairs)} agree",
            )


if __name__ == "__main__":
    main()
