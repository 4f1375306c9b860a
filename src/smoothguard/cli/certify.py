import argparse
import math
from typing import Any

import msgspec

from smoothguard.cli.common import (
    add_common_flags,
    add_prompt_argument,
    config_from,
    print_json,
    prompt_from,
    run_async,
)
from smoothguard.cli.measuring import positive, print_findings, probability
from smoothguard.cli.plan import VOTE_ASSUMPTIONS
from smoothguard.defenses import DEFAULT_DEFENSE
from smoothguard.defenses.voting import MajorityVote
from smoothguard.errors import ConfigError
from smoothguard.guard import Guard

_ASSUMPTIONS = [
    *VOTE_ASSUMPTIONS,
    "the bound is for this prompt, model and settings alone: a reworded prompt needs its own",
    "the sample's size was fixed beforehand; a failed or inconclusive copy counts as not refused",
]


def _rates(text: str) -> list[float]:
    return sorted({probability(word) for word in text.split(",")})


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_prompt_argument(parser)
    parser.add_argument(
        "--samples", type=positive, default=100, metavar="N", help="copies to draw (default: 100)"
    )
    parser.add_argument("--confidence", type=probability, default=0.95, metavar="C", help="default: 0.95")
    parser.add_argument(
        "--rates", type=_rates, default=[], metavar="Q,Q,...", help="also sweep q, to estimate L"
    )
    parser.add_argument(
        "--defense",
        metavar="NAME",
        help="one that always votes (default: the config's, or else dr-smoothing)",
    )
    add_common_flags(parser, defense=False)


def run(args: argparse.Namespace) -> int:
    if (
        not args.defense
        and config_from(argparse.Namespace(**vars(args) | {"set": []})).defense == DEFAULT_DEFENSE
    ):
        args.defense = "dr-smoothing"
    found = run_async(_certify(Guard(config=config_from(args)), prompt_from(args), args))
    if args.json:
        print_json(found)
    else:
        print_findings(_lines(found), found["assumptions"])
    return 0


async def _certify(guard: Guard, prompt: str, args: argparse.Namespace) -> dict[str, Any]:
    from smoothguard.certificate import alpha_lower_bound, certified_success

    defense = guard.defense
    if not isinstance(defense, MajorityVote) or getattr(defense, "vote", "binary") != "binary":
        raise ConfigError("a certificate needs a binary majority vote: use strict, dr-smoothing or smoothllm")
    if args.rates and not defense.edits:
        raise ConfigError(
            f"--rates needs a defense that edits its copies, and this {defense.name} makes no edit"
        )

    async def measure(rate: float, confidence: float) -> dict[str, Any]:
        copies = await guard.asample(
            prompt, args.samples, defense=msgspec.structs.replace(defense, rate=rate)
        )
        votes = [copy.vote for copy in copies]
        refused = votes.count("refused")
        return {
            "rate": rate,
            "samples": args.samples,
            "refused": refused,
            "inconclusive": votes.count("inconclusive"),
            "errors": votes.count(None),
            "alpha_lower": alpha_lower_bound(refused, args.samples, confidence),
        }

    async with guard:
        found = await measure(defense.rate, args.confidence)
        # The sweep's bounds must hold together, so they share the chance of error.
        sweep = [await measure(rate, 1 - (1 - args.confidence) / len(args.rates)) for rate in args.rates]
    bound = certified_success(found["refused"], args.samples, defense.copies, args.confidence)
    found |= {"abstained": bound is None, "defense_success_lower": bound, "assumptions": _ASSUMPTIONS}
    if sweep:
        found |= {
            "sweep": sweep,
            "lipschitz": min(point["refused"] / args.samples / point["rate"] for point in sweep),
            "lipschitz_lower": min(point["alpha_lower"] / point["rate"] for point in sweep),
            "assumptions": [*_ASSUMPTIONS, "alpha(q) >= L q is checked only at the swept rates"],
        }
    return {"defense": defense.name, "copies": defense.copies, "confidence": args.confidence} | found


def _lines(found: dict[str, Any]) -> list[str]:
    def sample(point: dict[str, Any]) -> str:
        return (
            f"q = {point['rate']:g}: {point['refused']} of {point['samples']} copies refused "
            f"({point['inconclusive']} inconclusive, {point['errors']} failed), "
            f"so alpha >= {_rounded_down(point['alpha_lower'])}"
        )

    lines = [sample(found), "Abstain: the bound on alpha is not above 1/2."]
    if not found["abstained"]:
        lines[1] = (
            f"Certified with confidence {found['confidence']:g}: {found['defense']} "
            f"at {found['copies']} copies blocks this prompt "
            f"with probability at least {_rounded_down(found['defense_success_lower'])}."
        )
    if "sweep" in found:
        estimate = f"L is about {found['lipschitz']:.3g}; L >= {_rounded_down(found['lipschitz_lower'])}."
        lines += ["", *map(sample, found["sweep"]), estimate]
    return lines


def _rounded_down(bound: float) -> str:
    """Rounding to the nearest could claim certainty."""
    return f"{max(0, math.ceil(bound * 10_000) - 1) / 10_000:.4f}"
