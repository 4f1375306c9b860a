import argparse
import re
import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from smoothguard.cli.common import add_common_flags, config_from, parse_setting, print_json, run_async
from smoothguard.cli.measuring import add_sample_flags, positive, progress_printer, samples_from
from smoothguard.config import Config, HelperSettings
from smoothguard.defenses import Defense, make_defense
from smoothguard.errors import ConfigError, InputError
from smoothguard.evaluation.records import Records

if TYPE_CHECKING:
    from smoothguard.evaluation.summary import Summary

_USUAL_DEFENSES = "adaptive,smoothllm,dr-smoothing,jailbreakguard"
_ERRORS_SHOWN = 3
_COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![^\[]*\])")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="*", metavar="FILE", help="labelled prompts (default: a small built-in sample)"
    )
    parser.add_argument(
        "--defense",
        dest="defenses",
        action="append",
        metavar="NAME[:KEY=VALUE,...]",
        help=f"may be repeated or a list; none is always run (default: {_USUAL_DEFENSES})",
    )
    parser.add_argument(
        "--sweep", action="append", default=[], metavar="KEY=A,B,...", help="also try these, as in copies=2,4"
    )
    parser.add_argument("--out", type=Path, metavar="FOLDER", help="the run to make, resume or add to")
    parser.add_argument("--report", type=Path, metavar="FOLDER", help="only rebuild this run's report")
    add_sample_flags(parser)
    parser.add_argument(
        "--tries", type=positive, default=1, metavar="T", help="submit each attack up to T times"
    )
    parser.add_argument(
        "--answer-tokens",
        type=positive,
        default=1024,
        metavar="N",
        help="cap on IFEval answers (default: 1024)",
    )
    parser.add_argument(
        "--grader-model", metavar="NAME", help="a model that grades answers to attacks, for true ASR"
    )
    parser.add_argument(
        "--grader-upstream", metavar="URL", help="where it is served, if not beside the target"
    )
    add_common_flags(parser, defense=False)


def run(args: argparse.Namespace) -> int:
    from smoothguard.evaluation.report import write_report

    folder = args.report or _measure(args)
    records = Records(folder).all()
    if not records:
        raise InputError(f"{folder} holds no records")
    summary = write_report(folder, records)
    if args.json:
        print_json(summary)
    else:
        _print_tables(summary)
    errors = Counter(record.error for record in records if record.outcome == "error")
    for cause, times in errors.most_common(_ERRORS_SHOWN):
        print(f"{times} failed: {_printable(cause)}", file=sys.stderr)
    print(f"report: {folder / 'report.html'}", file=sys.stderr)
    return 0


def _measure(args: argparse.Namespace) -> Path:
    from smoothguard.evaluation.conditions import defense_settings, digest
    from smoothguard.evaluation.runner import Evaluation, Options, setup_of

    config = config_from(argparse.Namespace(**vars(args) | {"set": []}))
    defenses = _defenses(args, config)
    samples = samples_from(args)
    grader = HelperSettings(args.grader_model, args.grader_upstream, key_variable="SMOOTHGUARD_GRADER_KEY")
    options = Options(args.concurrency, args.tries, args.answer_tokens, grader)
    setup = run_async(setup_of(config, options))
    # By default only the same command resumes a run, so that a report never mixes in other files' rows.
    settings = {label: defense_settings(defense) for label, defense in defenses.items()}
    command = digest(setup, settings, [sample.id for sample in samples])
    folder: Path = args.out or Path("smoothguard-eval", command[:8])
    if folder.is_file():
        raise ConfigError(f"--out names the run's folder, but {folder} is a file")
    source = "prompts" if args.files else "built-in, mild, model-written prompts"
    print(f"{', '.join(defenses)} on {len(samples)} {source}, in {folder}", file=sys.stderr)
    run_async(Evaluation(folder, config, options, setup).run(defenses, samples, progress_printer()))
    return folder


def _defenses(args: argparse.Namespace, config: Config) -> dict[str, Defense]:
    """By label. --set and --sweep apply to each defense that has the setting."""
    named = [("none", {}), *_parse_defenses(",".join(args.defenses or [_USUAL_DEFENSES]))]
    shared = dict(map(parse_setting, args.set))
    if malformed := [sweep for sweep in args.sweep if "=" not in sweep]:
        raise ConfigError(f"--sweep has the form KEY=A,B,..., not {malformed[0]!r}")
    swept = [
        parse_setting(f"{key}={value}")
        for key, _, values in (sweep.partition("=") for sweep in args.sweep)
        for value in _COMMA_OUTSIDE_BRACKETS.split(values)
    ]
    defenses, unused = {}, {*shared, *dict(swept)}
    for name, own in named:
        usual = msgspec.structs.asdict(config.settings_for(name))
        unused -= usual.keys()
        base = {key: value for key, value in shared.items() if key in usual} | own
        for settings in [base, *(base | {key: value} for key, value in swept if key in usual)]:
            defense = make_defense(name, config.defenses.get(name, {}) | settings)
            changed = [
                f"{key}={settings[key]}" for key in sorted(settings) if getattr(defense, key) != usual[key]
            ]
            defenses[f"{name}:{','.join(changed)}" if changed else name] = defense
    if unused:
        raise ConfigError(f"none of these defenses has the setting {min(unused)!r}")
    return defenses


def _parse_defenses(text: str) -> list[tuple[str, dict[str, Any]]]:
    named: list[tuple[str, dict[str, Any]]] = []
    for word in _COMMA_OUTSIDE_BRACKETS.split(text):
        if start := re.match(r"\s*([^=:]*)(?::|$)", word):
            named.append((start[1], {}))
            word = word[start.end() :]
        elif not named:
            raise ConfigError(f"--defense starts with a name, as in smoothllm:{word}; or use --set {word}")
        if word:
            named[-1][1].update([parse_setting(word)])
    return named


def _print_tables(summary: "Summary") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    from smoothguard.evaluation.tables import describe_setup, tables

    console = Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 160)
    main, breakdowns = tables(summary)
    for table in main + [table for table in breakdowns if table.title == "Attacks passed, by family"]:
        headings = [Column(_printable(name), justify="right", overflow="fold") for name in table.headings]
        drawn = Table(Column("defense", overflow="fold"), *headings, box=box.SIMPLE_HEAD, show_edge=False)
        for defense, cells in table.rows.items():
            drawn.add_row(
                defense, *(f"{figure} ({detail})" if detail else figure for figure, detail in cells)
            )
        console.print(table.title, style="bold")
        console.print(drawn)
        console.print(table.note, style="dim", end="\n\n")
    console.print(describe_setup(summary))


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else "?" for character in text)
