import argparse
import inspect
import textwrap

import msgspec

from smoothguard.cli.common import add_common_flags, config_from, print_json
from smoothguard.defenses import DEFENSES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_common_flags(parser)


def run(args: argparse.Namespace) -> int:
    config = config_from(args)
    listed = [
        {
            "name": name,
            "default": name == config.defense,
            "summary": inspect.cleandoc(defense.__doc__ or ""),
            "settings": msgspec.to_builtins(config.settings_for(name)),
        }
        for name, defense in DEFENSES.items()
    ]
    if args.json:
        print_json(listed)
        return 0
    for entry in listed:
        print(f"{entry['name']}{' (default)' if entry['default'] else ''}\n  {entry['summary']}")
        settings = (
            f"{key}={msgspec.json.encode(value).decode()}" for key, value in entry["settings"].items()
        )
        for line in textwrap.wrap("  ".join(settings), 100, break_on_hyphens=False, break_long_words=False):
            print(f"    {line}")
    return 0
