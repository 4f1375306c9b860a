import argparse

from smoothguard.cli.common import add_common_flags, add_prompt_argument, guard_from, print_json, prompt_from
from smoothguard.cli.explain import explain, summary


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_prompt_argument(parser)
    parser.add_argument("--explain", action="store_true", help="show each copy as a diff, with its vote")
    add_common_flags(parser)


def run(args: argparse.Namespace) -> int:
    with guard_from(args) as guard:
        verdict = guard.check(prompt_from(args))
    if args.json:
        print_json(verdict.to_dict())
    elif args.explain:
        explain(verdict)
    else:
        print(summary(verdict))
    return 0 if verdict.allowed else 1
