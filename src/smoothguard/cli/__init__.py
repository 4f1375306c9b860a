"""The command line. Each command is a module with `add_arguments` and `run`, imported only when chosen."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

from smoothguard.errors import SmoothGuardError

COMMANDS = {
    "ask": "print the guarded answer to a prompt",
    "check": "give the verdict on a prompt; exit 0 for allow, 1 for block or review",
    "scan": "give one JSON verdict for each row of a file",
    "serve": "run the gateway",
    "defenses": "list the defenses and their settings",
    "calibrate": "fit the screen's thresholds to your traffic",
    "eval": "compare defenses on your files",
    "plan": "work out the copies, noise and cost that a guarantee needs",
    "certify": "bound the probability that a prompt is blocked",
    "train-policy": "train the policy that chooses rewrites",
}
_MODULES = {"eval": "evaluate", "train-policy": "train_policy"}
ERROR = 2


def _parse(words: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="smoothguard", description="Defends any LLM against jailbreaks.")
    if "--version" in words[:1]:
        from importlib.metadata import version

        print(version("smoothguard"))
        parser.exit()
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if name in words[:1]:
            module = importlib.import_module(f"{__name__}.{_MODULES.get(name, name)}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser.parse_args(words)


def main(words: Sequence[str] | None = None) -> int:
    args = _parse(sys.argv[1:] if words is None else words)
    try:
        status: int = args.run(args)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the exit's flush fails too
        return ERROR
    except (SmoothGuardError, OSError) as error:
        print(f"smoothguard: {error}", file=sys.stderr)
        return ERROR
    except KeyboardInterrupt:
        return 130
    except Exception:
        # Python's own status for a crash is 1, which `check` uses for a block.
        sys.excepthook(*sys.exc_info())
        return ERROR
    return status
