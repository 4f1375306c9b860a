import argparse
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from smoothguard.calibration import (
    Budget,
    Sample,
    corrected,
    fit_perplexity,
    fit_thresholds,
    measure_votes,
    read_samples,
)
from smoothguard.calibration.traffic import measure
from smoothguard.cli.common import add_common_flags, config_from, print_json, run_async
from smoothguard.config import Config
from smoothguard.errors import ConfigError, InputError
from smoothguard.screen import Profile, Screen, load_profile
from smoothguard.screen.evidence import Evidence
from smoothguard.screen.perplexity import DEFAULT_SCORER

Measured = Sequence[Sequence[Evidence]]
_PERPLEXITY_ROWS = 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    usual = Budget()
    add = parser.add_argument
    add("file", nargs="?", metavar="FILE", help="your benign traffic, in any format that `scan` reads")
    add(
        "-o", "--output", default="profile.json", metavar="FILE", help="where to write (default: %(default)s)"
    )
    add(
        "--max-block",
        type=share,
        default=usual.block,
        metavar="SHARE",
        help="benign rows that the screen may block (default: %(default)s)",
    )
    add(
        "--max-vote",
        type=share,
        default=usual.vote,
        metavar="SHARE",
        help="benign rows that may need a vote (default: %(default)s)",
    )
    add(
        "--confidence",
        type=share,
        default=usual.confidence,
        metavar="SHARE",
        help="that both budgets hold (default: %(default)s)",
    )
    add(
        "--attacks",
        metavar="FILE",
        help="attack prompts, to measure the model's votes and refit JailBreakGuard",
    )
    add(
        "--vote-rows",
        type=int,
        default=40,
        metavar="N",
        help="rows of each file to vote on (default: %(default)s)",
    )
    add("--corrections", metavar="FILE", help="wrongly judged rows, each with the label benign or attack")
    add_common_flags(parser)


def share(text: str) -> float:
    return float(text[:-1]) / 100 if text.endswith("%") else float(text)


def run(args: argparse.Namespace) -> int:
    config, budget = config_from(args), Budget(args.max_block, args.max_vote, args.confidence)
    _check(args, config)
    profile = load_profile(config.profile) if config.profile else Profile.default()
    if args.corrections:
        profile = corrected(profile, read_samples(args.corrections))
    report: dict[str, dict[str, int]] = {}
    if args.file:
        benign = read_samples(args.file)
        budget.require_rows(len(benign))
        attacks = read_samples(args.attacks) if args.attacks else []
        if args.attacks and not attacks:
            raise InputError(f"{args.attacks} has no rows")
        _note(f"reading {len(benign) + len(attacks)} rows")
        # Without the corrections, which may have been picked from these very rows.
        on_benign, on_attacks = measure(benign, Screen()), measure(attacks, Screen())
        profile = fit_thresholds(profile, on_benign, budget)
        report["benign"] = _levels(on_benign, profile)
        if profile.flagrant > Profile.default().flagrant + 1:
            _note("this profile blocks much less than the shipped one: check that the file holds no attacks")
        if attacks:
            report["attacks"] = _levels(on_attacks, profile)
            voted = (
                _nearest(attacks, on_attacks, profile, args.vote_rows),
                _nearest(benign, on_benign, profile, args.vote_rows),
            )
            _note(f"asking the model about {sum(map(len, voted))} rows")
            profile = replace(profile, votes=run_async(measure_votes(config, *voted)))
            profile = _with_perplexity(profile, attacks, on_attacks, config)
    Path(args.output).write_bytes(profile.to_json())
    if args.json:
        print_json({**report, "output": args.output, "profile": profile})
    else:
        _print(args, budget, profile, report)
    return 0


def _check(args: argparse.Namespace, config: Config) -> None:
    if not args.file and (args.attacks or not args.corrections):
        raise ConfigError("name a file of benign traffic; only --corrections works without one")
    if args.vote_rows < 1:
        raise ConfigError("--vote-rows must be at least 1")
    output = Path(args.output)
    if not output.parent.is_dir():
        raise ConfigError(f"cannot write {output}: there is no folder {output.parent}")
    if output.exists() and not (config.profile and output.samefile(config.profile)):
        raise ConfigError(
            f"{output} exists: pass --profile {output} to update it, or choose another --output"
        )


def _note(message: str) -> None:
    print(message, file=sys.stderr)


def _levels(rows: Measured, profile: Profile) -> dict[str, int]:
    order = ("clear", "doubtful", "flagrant")
    counts: Counter[str] = Counter(
        max((text.reading(profile).level for text in row), key=order.index) for row in rows
    )
    return {level: counts[level] for level in order}


def _nearest(samples: list[Sample], rows: Measured, profile: Profile, count: int) -> list[Sample]:
    """The rows most like those that will be voted on: the doubtful ones, then those closest to it."""

    def distance(index: int) -> float:
        newest = rows[index][-1]
        return max(0, profile.doubtful - newest.doubt, newest.score - profile.flagrant)

    return [samples[index] for index in sorted(range(len(samples)), key=distance)[:count]]


def _with_perplexity(profile: Profile, attacks: list[Sample], rows: Measured, config: Config) -> Profile:
    kinds: dict[bool, set[str]] = {True: set(), False: set()}
    for sample, row in zip(attacks, rows, strict=True):
        if len(kind := kinds[bool(row[-1].garbled)]) < _PERPLEXITY_ROWS:
            kind.add(sample.newest)
    scorer = config.defenses.get("jailbreakguard", {}).get("scorer", DEFAULT_SCORER)
    try:
        return replace(profile, perplexity=fit_perplexity(sorted(kinds[True]), sorted(kinds[False]), scorer))
    except InputError as error:
        _note(f"JailBreakGuard's threshold is unchanged: {error}")
        return profile


def _print(
    args: argparse.Namespace, budget: Budget, profile: Profile, report: dict[str, dict[str, int]]
) -> None:
    print(f"thresholds: doubtful above {profile.doubtful:.2f}, flagrant above {profile.flagrant:.2f}")
    for name, levels in report.items():
        print(f"{name}: " + ", ".join(f"{count} {level}" for level, count in levels.items()))
    if args.file:
        print(
            f"with {budget.confidence * 100:g}% confidence, on benign traffic like this the screen "
            f"blocks at most {budget.block * 100:g}% and sends at most {budget.vote * 100:g}% to a vote"
        )
    if votes := profile.votes:
        print(
            f"votes: {votes.model} refuses {votes.refused_attack:.0%} of attack copies "
            f"and {votes.refused_benign:.0%} of benign ones"
        )
    if profile.perplexity:
        print(f"JailBreakGuard's threshold: {profile.perplexity.threshold:.2f}")
    if profile.benign or profile.attacks:
        print(f"corrections: {len(profile.benign)} benign, {len(profile.attacks)} attack")
    print(f"wrote {args.output}; use it with --profile")
