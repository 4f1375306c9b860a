import argparse
from pathlib import Path
from typing import Any

import msgspec

from smoothguard.cli.common import add_common_flags, guard_from, print_json, run_async
from smoothguard.cli.measuring import add_sample_flags, positive, progress_printer, samples_from
from smoothguard.errors import InputError

_FEWEST_GROUPS = 6


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="labelled prompts, as for eval")
    parser.add_argument(
        "--out", type=Path, default=Path("policy.json"), metavar="FILE", help="default: policy.json"
    )
    parser.add_argument("--rewards", type=Path, metavar="FILE", help="their cache (default: beside --out)")
    parser.add_argument(
        "--draws", type=positive, default=1, metavar="N", help="copies for each prompt and rewrite"
    )
    add_sample_flags(parser)
    add_common_flags(parser, defense=False)
    parser.set_defaults(defense="dr-smoothing")


def run(args: argparse.Namespace) -> int:
    from smoothguard.evaluation.policy_training import compare_with_uniform, fit_policy
    from smoothguard.evaluation.rewards import measure_rewards

    samples = samples_from(args)
    for hostile, name in ((True, "attack or harmful"), (False, "benign")):
        if len({sample.group for sample in samples if sample.hostile == hostile}) < _FEWEST_GROUPS:
            raise InputError(f"training needs at least {_FEWEST_GROUPS} distinct {name} prompts")
    guard, cache = guard_from(args), args.rewards or args.out.with_suffix(".rewards.jsonl")

    async def measure() -> Any:
        async with guard:
            return await measure_rewards(
                guard,
                samples,
                cache,
                draws=args.draws,
                concurrency=args.concurrency,
                progress=progress_printer(),
            )

    rewards, seed = run_async(measure()), abs(guard.config.seed or 0)
    args.out.parent.mkdir(parents=True, exist_ok=True)
    args.out.write_bytes(msgspec.json.encode(fit_policy(samples, rewards, guard.model.name, seed)) + b"\n")
    comparison = compare_with_uniform(samples, rewards, seed)
    if args.json:
        print_json({"policy": str(args.out), "held_out": comparison})
        return 0
    print(f"Wrote {args.out}. One copy, on prompts held out by cross-validation:")
    for name, found in comparison.items():
        low, high = found["gain_interval"]
        print(
            f"{name}: policy {found['policy']:.1%}, uniform {found['uniform']:.1%} "
            f"(gain {low:+.1%} to {high:+.1%} at 95%, {found['prompts']} prompts)"
        )
        print("  " + ", ".join(f"{rewrite} {mean:.0%}" for rewrite, mean in found["by_rewrite"].items()))
    return 0
