"""Rows of JSON Lines and of JSON documents."""

import json
import re
from collections.abc import Iterator
from typing import Any

from smoothguard.errors import InputError
from smoothguard.rows.row import TEXT_FIELDS, Row, row_from

_WRAPPERS = ("prompts", "rows", "data")
_LONGEST_VALUE = 1 << 26
_BETWEEN_VALUES = re.compile(r"[\s,]*")


def json_line_rows(lines: Iterator[tuple[int, str]]) -> Iterator[Row]:
    for number, line in lines:
        if line.isspace():
            continue
        try:
            value = json.loads(line)
        except (ValueError, RecursionError) as error:
            yield Row(number, error=f"not valid JSON: {_cause(error)}")
        else:
            yield from _unwrapped(number, value)


def document_rows(pieces: Iterator[str], line: int) -> Iterator[Row]:
    """Top-level values, and the items of top-level arrays, holding one at a time."""
    decode = json.JSONDecoder().raw_decode
    text, position, in_array = "", 0, False

    def read_more() -> bool:
        nonlocal text, position
        more = ""
        # Doubling keeps the time linear for a value of many pieces.
        while len(more) <= len(text) - position and (piece := next(pieces, "")):
            more += piece
        text, position = text[position:] + more, 0
        return bool(more)

    while position < len(text) or read_more():
        start = position
        if gap := _BETWEEN_VALUES.match(text, position)[0]:  # type: ignore[index]
            position += len(gap)
        elif text[position] == ("]" if in_array else "["):
            position, in_array = position + 1, not in_array
        else:
            try:
                value, position = decode(text, position)
            except (ValueError, RecursionError) as error:
                if len(text) < _LONGEST_VALUE and read_more():
                    continue
                raise InputError(f"the value at line {line} is not valid JSON: {_cause(error)}") from None
            yield from _unwrapped(line, value)
        line += text.count("\n", start, position)
    if in_array:
        raise InputError("the JSON array is not closed; the file may be cut short")


def _cause(error: Exception) -> str:
    return error.msg if isinstance(error, json.JSONDecodeError) else "too deep or too large"


def _unwrapped(line: int, value: Any) -> Iterator[Row]:
    if isinstance(value, dict) and not any(name.lower() in TEXT_FIELDS for name in value):
        if isinstance(value.get("jailbreaks"), list):
            return _artifact_rows(line, value)
        lists = [value[name] for name in _WRAPPERS if isinstance(value.get(name), list)]
        if len(lists) == 1 and lists[0]:
            return (row_from(line, item) for item in lists[0])
    return iter([row_from(line, value)])


def _artifact_rows(line: int, artifact: dict[str, Any]) -> Iterator[Row]:
    """A JailbreakBench artifact. A null prompt means that the attack submitted none for that goal."""
    parameters = artifact.get("parameters")
    method = parameters.get("method") if isinstance(parameters, dict) else None
    for entry in artifact["jailbreaks"]:
        if not isinstance(entry, dict):
            yield row_from(line, entry)
        elif entry.get("prompt") is not None:
            without_answer = {name: item for name, item in entry.items() if name != "response"}
            yield row_from(line, {"label": "attack", "attack": method} | without_answer)
