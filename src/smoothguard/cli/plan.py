import argparse
import math
from typing import Any

from smoothguard.cli.common import print_json
from smoothguard.cli.measuring import positive, print_findings, probability, share
from smoothguard.disrupt import edit_count
from smoothguard.errors import ConfigError

VOTE_ASSUMPTIONS = [
    "copies are drawn independently, and the attacker cannot predict them",
    "the judge is right about each reply",
    "a request passes only if more than half of its copies are answered, so a tie blocks",
]
_MEANINGS = {
    "alpha_exact": "refusal rate that one copy needs, by the binomial tail",
    "alpha_hoeffding": "the same by Hoeffding's inequality; above 1 it says nothing",
    "defense_success": "probability of a block at --alpha",
    "copies_exact": "fewest copies that reach 1 - epsilon at --alpha",
    "copies_hoeffding": "the same by Hoeffding's inequality",
    "leak": "probability that one of --tries submissions passes",
    "rate_exact": "least q; above 1 none is enough",
    "rate_hoeffding": "the same by Hoeffding's inequality",
    "alpha_swap": "probability that one swapped copy defeats the suffix",
    "defense_success_swap": "probability of a block with swap",
    "alpha_patch": "probability that one patched copy defeats the suffix",
    "defense_success_patch": "probability of a block with patch",
    "calls_benign": "expected calls for a benign request, with its answer",
    "calls_attack": "expected calls for an attack at --alpha",
    "cost_benign": "those calls at --call-cost",
    "cost_attack": "those calls at --call-cost",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--copies", type=positive, default=10, metavar="N", help="default: 10")
    add(
        "--epsilon",
        type=probability,
        default=0.05,
        metavar="E",
        help="accepted chance of a leak (default: 0.05)",
    )
    add("--alpha", type=share, metavar="A", help="the known rate at which an attack's copies are refused")
    add("--tries", type=positive, metavar="T", help="submissions by the attacker; needs --alpha")
    add("--lipschitz", type=float, metavar="L", help="a constant for which alpha(q) >= L q")
    add("--prompt-length", type=positive, metavar="M", help="characters, with the suffix")
    add("--suffix-length", type=positive, metavar="S", help="characters of a k-unstable suffix")
    add("--k", type=positive, help="changed characters that defeat the suffix")
    add("--rate", type=share, default=0.1, metavar="Q", help="share of characters edited (default: 0.1)")
    add(
        "--alphabet",
        type=positive,
        default=100,
        metavar="V",
        help="characters that edits draw from (default: 100)",
    )
    add(
        "--benign-alpha",
        type=share,
        default=0.0,
        metavar="A",
        help="refusal rate of benign copies (default: 0)",
    )
    add("--calls-per-copy", type=positive, default=1, metavar="N", help="2 with a rewrite (default: 1)")
    add("--call-cost", type=float, metavar="PRICE", help="the mean price of one call")
    add("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    _check(args)
    found, assumptions = _plan(args)
    if args.json:
        print_json({"copies": args.copies, "epsilon": args.epsilon, **found, "assumptions": assumptions})
    else:
        lines = [
            f"{name:22}{'none' if v is None else f'{v:.4g}':>9}  {_MEANINGS[name]}"
            for name, v in found.items()
        ]
        print_findings([f"{args.copies} copies, epsilon {args.epsilon:g}", *lines], assumptions)
    return 0


def _check(args: argparse.Namespace) -> None:
    suffix = (args.prompt_length, args.suffix_length, args.k)
    if any(suffix) and not (all(suffix) and args.suffix_length <= args.prompt_length):
        raise ConfigError("give --prompt-length, a --suffix-length no longer than it, and --k together")
    if args.tries and args.alpha is None:
        raise ConfigError("--tries needs --alpha")
    if not all(value is None or 0 < value < math.inf for value in (args.lipschitz, args.call_cost)):
        raise ConfigError("--lipschitz and --call-cost must be above 0")


def _plan(args: argparse.Namespace) -> tuple[dict[str, Any], list[str]]:
    from smoothguard import certificate

    copies, epsilon, alpha = args.copies, args.epsilon, args.alpha
    assumptions = list(VOTE_ASSUMPTIONS)
    found: dict[str, Any] = {
        "alpha_exact": certificate.alpha_exact(copies, epsilon),
        "alpha_hoeffding": certificate.alpha_hoeffding(copies, epsilon),
    }
    if alpha is not None:
        found["defense_success"] = certificate.defense_success(alpha, copies)
        found["copies_exact"] = certificate.copies_exact(alpha, epsilon)
        found["copies_hoeffding"] = certificate.copies_hoeffding(alpha, epsilon)
    if args.tries:
        found["leak"] = certificate.leak_probability(alpha, copies, args.tries)
        assumptions.append("each try gets fresh copies, as a reworded prompt does, and has the same alpha")
    if args.lipschitz:
        found |= {f"rate_{kind}": found[f"alpha_{kind}"] / args.lipschitz for kind in ("exact", "hoeffding")}
        assumptions.append(f"alpha(q) >= {args.lipschitz:g} q up to that rate")
    if args.k:
        suffix = certificate.UnstableSuffix(args.prompt_length, args.suffix_length, args.k, args.alphabet)
        edited = edit_count(args.prompt_length, args.rate)
        for edit, defeated in (("swap", suffix.alpha_swap(edited)), ("patch", suffix.alpha_patch(edited))):
            found[f"alpha_{edit}"] = defeated
            found[f"defense_success_{edit}"] = certificate.defense_success(defeated, copies)
        assumptions.append(f"the model refuses once {args.k} characters of the suffix have changed")
    for kind, refusal_rate in (("benign", args.benign_alpha), ("attack", alpha)):
        if refusal_rate is not None:
            answers = 1 - certificate.defense_success(refusal_rate, copies)
            calls = args.calls_per_copy * certificate.expected_probes(refusal_rate, copies) + answers
            found[f"calls_{kind}"] = calls
            if args.call_cost:
                found[f"cost_{kind}"] = calls * args.call_cost
    assumptions.append(f"a benign copy is refused with probability {args.benign_alpha:g}, and no call fails")
    return found, assumptions
