"""`smoothguard serve`: the gateway."""

import argparse

import msgspec

from smoothguard.cli.common import add_common_flags, config_from, print_json
from smoothguard.config.gateway import GatewaySettings
from smoothguard.errors import ConfigError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--host", help="the address to listen on (default: 127.0.0.1)")
    add("--port", type=int, help="0 takes any free port (default: 8000)")
    add("--workers", type=int, help="processes that serve requests (default: 1)")
    add("--shadow", action="store_true", default=None, help="record verdicts, but pass every request")
    add("--fail-open", action="store_true", default=None, help="pass requests unchecked during an outage")
    add("--playground", action="store_true", default=None, help="add the operator's page, and print its link")
    add("--decision-log", metavar="FILE", help="one JSON line for each verdict; - is standard output")
    add("--review-file", metavar="FILE", help="keep the prompts that were blocked or sent to review")
    add("--check", action="store_true", help="check the configuration offline, and exit")
    add_common_flags(parser)


def run(args: argparse.Namespace) -> int:
    from smoothguard.gateway.launch import check_config, serve

    config = config_from(args)
    settings = msgspec.structs.asdict(config.gateway)
    settings |= {name: value for name in settings if (value := getattr(args, name, None)) is not None}
    try:
        config = msgspec.structs.replace(config, gateway=msgspec.convert(settings, GatewaySettings))
    except msgspec.ValidationError as error:
        raise ConfigError(str(error).replace("`$.", "`--")) from None
    if not args.check:
        serve(config)
        return 0
    check_config(config)
    if args.json:
        print_json({"valid": True})
    else:
        print("The configuration is valid.")
    return 0
