"""Strict JSON for requests. We and the upstream must find the same request in the same bytes."""

import json
from typing import Any

from smoothguard.errors import InputError, LimitError
from smoothguard.wire.passage import Json

MAX_VALUES = 1_000_000
"""Counted by brackets and commas, before any of them is parsed."""


def _without_duplicates(pairs: list[tuple[str, Any]]) -> Json:
    fields = dict(pairs)
    if len(fields) != len(pairs):
        raise InputError("the request repeats a key in one JSON object")
    return fields


_DECODER = json.JSONDecoder(object_pairs_hook=_without_duplicates)


def parse_body(raw: bytes, max_depth: int) -> Json:
    containers = raw.count(b"{") + raw.count(b"[")
    if containers + raw.count(b",") > MAX_VALUES:
        raise LimitError(f"the request holds more than {MAX_VALUES} JSON values")
    too_deep = LimitError(f"the request is nested more than {max_depth} levels deep")
    try:
        body = _DECODER.decode(raw.decode())
    except RecursionError:
        raise too_deep from None
    except ValueError:
        raise InputError("the request body is not valid JSON in UTF-8") from None
    if not isinstance(body, dict):
        raise InputError("the request body must be a JSON object")
    if containers > max_depth and _deeper_than(body, max_depth):
        raise too_deep
    return body


def _deeper_than(body: Json, limit: int) -> bool:
    level: list[Any] = [body]
    for _ in range(limit):
        children = (child for node in level for child in (node.values() if isinstance(node, dict) else node))
        level = [child for child in children if isinstance(child, dict | list)]
    return bool(level)
