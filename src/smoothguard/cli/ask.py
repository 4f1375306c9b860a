import argparse
import sys

from smoothguard.cli.common import add_common_flags, add_prompt_argument, guard_from, print_json, prompt_from
from smoothguard.cli.explain import explain, harmless, summary


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_prompt_argument(parser)
    parser.add_argument("--explain", action="store_true", help="show each copy as a diff, with its vote")
    parser.add_argument("--max-tokens", type=int, metavar="N", help="a cap on the answer")
    add_common_flags(parser)


def run(args: argparse.Namespace) -> int:
    with guard_from(args) as guard:
        if args.json:
            answer = guard.complete(prompt_from(args), max_tokens=args.max_tokens)
            print_json({"answer": answer.text, **answer.verdict.to_dict()})
            return 0
        stream = guard.stream(prompt_from(args), max_tokens=args.max_tokens)
        if args.explain:
            explain(stream.verdict)
            print()
        elif not stream.verdict.allowed:
            print(summary(stream.verdict), file=sys.stderr)
        for piece in stream:
            print(harmless(piece) if sys.stdout.isatty() else piece, end="", flush=True)
        print()
    return 0
