"""The flags and plumbing that the commands share."""

import argparse
import asyncio
import sys
import tomllib
from collections.abc import Coroutine
from typing import Any, TypeVar

import msgspec

from smoothguard.config import Config, load_config
from smoothguard.errors import ConfigError, InputError
from smoothguard.guard import Guard

T = TypeVar("T")
_OVERRIDES = ("defense", "upstream", "protocol", "model", "profile", "seed")


def add_common_flags(parser: argparse.ArgumentParser, *, defense: bool = True) -> None:
    """Without `defense`, the command defines that flag itself."""
    flags = parser.add_argument_group("common flags")
    if defense:
        flags.add_argument("--defense", metavar="NAME", help="see `smoothguard defenses` (default: adaptive)")
    flags.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a setting of the defense, such as copies=3",
    )
    flags.add_argument(
        "--upstream", metavar="URL", help="an API's base URL, ending in /v1 (default: embedded model)"
    )
    flags.add_argument(
        "--protocol", choices=("chat", "responses", "anthropic"), help="the upstream's (default: chat)"
    )
    flags.add_argument(
        "--model", help="the upstream's model, or else a hub model, folder or GGUF file to embed"
    )
    flags.add_argument("--config", metavar="FILE", help="a TOML file; flags override it")
    flags.add_argument("--profile", metavar="FILE", help="a profile from `smoothguard calibrate`")
    flags.add_argument("--seed", type=int, help="makes copies reproducible, in place of the secret key")
    flags.add_argument("--json", action="store_true", help="print JSON")


def add_prompt_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("text", metavar="TEXT", help="the prompt, or - to read it from standard input")


def prompt_from(args: argparse.Namespace) -> str:
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig") if args.text == "-" else str(args.text)
    except UnicodeDecodeError as error:
        raise InputError("standard input is not UTF-8 text") from error


def parse_setting(setting: str) -> tuple[str, Any]:
    """KEY=VALUE, where the value is TOML or else a bare word."""
    key, equals, value = setting.partition("=")
    if not equals:
        raise ConfigError(f"a setting has the form KEY=VALUE, not {setting!r}")
    try:
        return key.strip(), tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key.strip(), value


def config_from(args: argparse.Namespace) -> Config:
    config = load_config(args.config) if args.config else Config()
    given: dict[str, Any] = {
        name: v for name in _OVERRIDES if isinstance(v := getattr(args, name, None), str | int)
    }
    name = given.get("defense", config.defense)
    settings = config.defenses.get(name, {}) | dict(map(parse_setting, args.set))
    return msgspec.structs.replace(config, **given, defenses=config.defenses | {name: settings})


def guard_from(args: argparse.Namespace) -> Guard:
    return Guard(config=config_from(args))


def print_json(value: object) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(msgspec.json.encode(value) + b"\n")
    sys.stdout.buffer.flush()


def run_async(work: Coroutine[Any, Any, T]) -> T:
    return asyncio.run(work)
