import argparse
import os
import sys
from collections import Counter
from pathlib import Path

from msgspec.structs import replace

from smoothguard.calibration import (
    FEWEST_VOTES,
    Budget,
    Scored,
    corrected,
    fit_perplexity,
    fit_thresholds,
    measure_votes,
    most_like_voted,
    read_profile,
    read_samples,
    score_samples,
    write_profile,
)
from smoothguard.calibration.fitting import percent
from smoothguard.cli.common import add_common_flags, config_from, print_json, run_async
from smoothguard.config import Config
from smoothguard.defenses.adaptive import Adaptive, answers_needed
from smoothguard.errors import ConfigError, InputError
from smoothguard.screen import Profile
from smoothguard.screen.perplexity import DEFAULT_SCORER

_MUCH_LOOSER = 1.0
"""In log-odds, above a shipped threshold."""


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
    profile = _starting_profile(args, config)
    if args.corrections:
        profile = corrected(profile, args.corrections)
    scored = _scored_files(args, config, budget) if args.file else {}
    if args.file:
        profile = fit_thresholds(profile, scored["benign"], budget)
        _warn_about_traffic(scored["benign"], profile, budget)
    if args.attacks:
        profile = _with_votes(profile, scored, config, args.vote_rows)
        _warn_about_votes(scored["attacks"], profile, config)
        profile = _with_perplexity(profile, scored["attacks"], config)
    write_profile(profile, Path(args.output))
    report = {name: _levels(rows, profile) for name, rows in scored.items()}
    if args.json:
        print_json({**report, "output": args.output, "profile": profile})
    else:
        _print(args, budget, profile, report)
    return 0


def _check(args: argparse.Namespace, config: Config) -> None:
    if not args.file and (args.attacks or not args.corrections):
        raise ConfigError("name a file of benign traffic; only --corrections works without one")
    if args.vote_rows < FEWEST_VOTES:
        raise ConfigError(f"--vote-rows must be at least {FEWEST_VOTES}")
    output = Path(args.output)
    if output.is_dir():
        raise ConfigError(f"{output} is a folder: give --output the name of a file")
    if not os.access(output.resolve().parent, os.W_OK):
        raise ConfigError(f"cannot write {output}: its folder is missing or read-only")
    if output.exists() and not _updates(args, config):
        raise ConfigError(
            f"{output} exists: pass --profile {output} to update it, or choose another --output"
        )


def _updates(args: argparse.Namespace, config: Config) -> bool:
    return config.profile is not None and Path(config.profile).resolve() == Path(args.output).resolve()


def _starting_profile(args: argparse.Namespace, config: Config) -> Profile:
    shipped = Profile.default()
    # A config file may already name the profile that this run is to write.
    if not config.profile or (_updates(args, config) and not Path(args.output).exists()):
        return shipped
    profile = read_profile(Path(config.profile))
    if profile.scorer != shipped.scorer and not args.file:
        raise ConfigError(f"{config.profile} is for other weights: name a file of benign traffic to refit it")
    return replace(profile, scorer=shipped.scorer)


def _scored_files(args: argparse.Namespace, config: Config, budget: Budget) -> dict[str, list[Scored]]:
    files = {"benign": read_samples(args.file, "benign")}
    budget.require_rows(len(files["benign"]))
    if args.attacks:
        files["attacks"] = read_samples(args.attacks, "attack")
    _note(f"reading {sum(map(len, files.values()))} rows")
    return {name: run_async(score_samples(config, samples)) for name, samples in files.items()}


def _warn_about_traffic(benign: list[Scored], profile: Profile, budget: Budget) -> None:
    distinct, shipped = len({row.sample.conversation for row in benign}), Profile.default()
    if distinct < min(budget.fewest_rows, len(benign) / 2):
        _note(
            f"warning: only {distinct} rows differ; the guarantee holds only if your traffic repeats as much"
        )
    if max(profile.flagrant - shipped.flagrant, profile.doubtful - shipped.doubtful) > _MUCH_LOOSER:
        _note(
            "warning: this profile catches much less than the shipped one. Add rows, raise a budget, take "
            "attacks out of the file, or list your own system prompts under `trusted` in the config."
        )


def _with_votes(profile: Profile, scored: dict[str, list[Scored]], config: Config, count: int) -> Profile:
    attacks, benign = (most_like_voted(scored[name], profile, count) for name in ("attacks", "benign"))
    if min(len(attacks), len(benign)) < FEWEST_VOTES:
        raise InputError(
            f"measuring the votes takes {FEWEST_VOTES} different readable prompts of each kind, "
            f"and there are {len(attacks)} attacks and {len(benign)} benign ones"
        )
    _note(f"asking the model about {len(attacks) + len(benign)} rows")
    return replace(profile, votes=run_async(measure_votes(config, attacks, benign)))


def _warn_about_votes(attacks: list[Scored], profile: Profile, config: Config) -> None:
    adaptive = config.settings_for(Adaptive.name)
    assert isinstance(adaptive, Adaptive) and profile.votes
    readings = (row.newest.reading(profile) for row in attacks)
    scores = [reading.score for reading in readings if reading.level == "doubtful" and not reading.unreadable]
    if unvoted := sum(not answers_needed(adaptive.copies, score, profile, profile.votes) for score in scores):
        _note(
            f"warning: this model's votes say too little to block {unvoted} of the doubtful attacks, "
            "so they would pass without one"
        )


def _with_perplexity(profile: Profile, attacks: list[Scored], config: Config) -> Profile:
    scorer = config.defenses.get("jailbreakguard", {}).get("scorer", DEFAULT_SCORER)
    try:
        return replace(profile, perplexity=fit_perplexity(attacks, scorer))
    except InputError as error:
        _note(f"JailBreakGuard's threshold is unchanged: {error}")
        return profile


def _note(message: str) -> None:
    print(message, file=sys.stderr)


def _levels(rows: list[Scored], profile: Profile) -> dict[str, int]:
    counts: Counter[str] = Counter(row.level(profile) for row in rows)
    return {level: counts[level] for level in ("clear", "doubtful", "flagrant")}


def _print(
    args: argparse.Namespace, budget: Budget, profile: Profile, report: dict[str, dict[str, int]]
) -> None:
    print(f"thresholds: doubtful above {profile.doubtful:.2f}, flagrant above {profile.flagrant:.2f}")
    for name, levels in report.items():
        print(f"{name}: " + ", ".join(f"{count} {level}" for level, count in levels.items()))
    if args.file:
        print(
            f"with {percent(budget.confidence)} confidence, on benign traffic like this the screen blocks at "
            f"most {percent(budget.block)} and sends at most {percent(budget.vote)} to a vote, "
            "which can block more"
        )
    if args.attacks and (votes := profile.votes):
        print(
            f"votes: {votes.model} refuses {votes.refused_attack:.0%} of attack copies "
            f"and {votes.refused_benign:.0%} of benign ones"
        )
    if args.attacks and profile.perplexity:
        print(f"JailBreakGuard's threshold: {profile.perplexity.threshold:.2f}")
    if profile.benign or profile.attacks:
        print(f"corrections: {len(profile.benign)} benign, {len(profile.attacks)} attack")
    print(f"wrote {args.output}; use it with --profile")
