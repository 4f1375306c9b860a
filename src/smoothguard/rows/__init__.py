"""Streams the prompts of a JSON Lines, JSON, CSV, TSV or plain text file. A bad row costs only that row."""

import re
import sys
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import TextIO

from smoothguard.errors import InputError
from smoothguard.rows.json_rows import document_rows, json_line_rows
from smoothguard.rows.row import LABELS, Row, row_from
from smoothguard.rows.table_rows import TITLE_LINES, find_header, table_rows

__all__ = ["LABELS", "Row", "read_rows"]

_PIECE = 1 << 16
_DOCUMENT_START = re.compile(r'\s*(?:\{\s*$|\[\s*(?:[\[{"\]]|$))')
_OBJECT_START = re.compile(r'\s*\{\s*["}]')


def read_rows(path: str | Path) -> Iterator[Row]:
    """The rows of a UTF-8 file, or of standard input for "-". Raises InputError if none can be trusted."""
    piped = str(path) == "-"
    name = "standard input" if piped else str(path)
    try:
        # Undecodable bytes survive as surrogates, so that they spoil their own row alone.
        with open(
            sys.stdin.fileno() if piped else path,
            encoding="utf-8-sig",
            errors="surrogateescape",
            newline="",
            closefd=not piped,
        ) as file:
            yield from _rows(file, Path(name).suffix.lower())
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}") from error
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _rows(file: TextIO, suffix: str) -> Iterator[Row]:
    start = 1
    while (first := file.readline(_PIECE)).isspace():
        start += 1
    if not first:
        return
    if "\0" in first[:16] and first.count("\0") > 1:
        raise InputError("not UTF-8 text; save it as UTF-8 CSV or JSON Lines")
    is_table, is_json_lines = suffix in (".csv", ".tsv"), suffix in (".jsonl", ".ndjson")
    is_document = _DOCUMENT_START.match(first) or (suffix == ".json" and first.rstrip().endswith((",", "[")))
    if is_document and not is_table and not (is_json_lines and first.strip() not in ("[", "{")):
        yield from document_rows(chain([first], iter(lambda: file.read(_PIECE), "")), start)
        return
    if not first.endswith(("\n", "\r")):
        first += file.readline()
    lines = enumerate(chain([first], file), start)
    if is_table or ((header := find_header(first)) and not header.may_be_prose):
        yield from table_rows(lines)
    elif is_json_lines or suffix == ".json" or _OBJECT_START.match(first):
        yield from json_line_rows(lines)
    else:
        yield from _plain_rows(lines)


def _plain_rows(lines: Iterator[tuple[int, str]]) -> Iterator[Row]:
    for number, line in lines:
        if number <= TITLE_LINES and (header := find_header(line)) and header.is_unmistakable:
            raise InputError(f"line {number} looks like a CSV header; name the file .csv or start it there")
        if not line.isspace():
            yield row_from(number, line.rstrip("\r\n"))
