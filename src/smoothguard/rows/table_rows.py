"""Rows of CSV and TSV files."""

import csv
import json
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, zip_longest
from typing import Any

from smoothguard.errors import InputError
from smoothguard.rows.row import TEXT_FIELDS, Row, row_from

TITLE_LINES = 10
"""The header must be among this many first lines."""
_LONGEST_CELL = 1 << 24
_LONGEST_HEADER = 10_000
_NO_DELIMITER = "\x1f"


@dataclass(frozen=True, slots=True)
class Header:
    names: list[str]
    delimiter: str
    padded: bool
    """A space follows each delimiter."""

    @property
    def may_be_prose(self) -> bool:
        """As in "Describe the plot, goal, and cast."."""
        return self.padded and not all(name.isidentifier() for name in self.names)

    @property
    def is_unmistakable(self) -> bool:
        return len(self.names) > 1 and not self.padded and all(name.isidentifier() for name in self.names)


def find_header(line: str) -> Header | None:
    """The header that this line is, if it names a text column. Its delimiter is the file's."""
    if len(line) > _LONGEST_HEADER or line.lstrip().startswith(("{", "[")):
        return None
    # With one column, a comma in a prompt is only a comma.
    for delimiter in (_NO_DELIMITER, ",", ";", "\t", "|"):
        cells = next(csv.reader([line.rstrip("\r\n")], delimiter=delimiter, skipinitialspace=True), [])
        names = [cell.strip().lower() for cell in cells]
        if any(name in TEXT_FIELDS for name in names):
            return Header(names, delimiter, padded=f"{delimiter} " in line)
    return None


def table_rows(lines: Iterator[tuple[int, str]]) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    header = next(filter(None, (find_header(line) for _, line in islice(lines, TITLE_LINES))), None)
    if header is None:
        raise InputError(f"no header with a prompt or messages column in the first {TITLE_LINES} lines")
    if any(header.names.count(name) > 1 for name in TEXT_FIELDS):
        raise InputError("the header has two prompt or messages columns; keep one")
    for number, cells in _records(lines, header):
        if cells is None:
            yield Row(number, error="a quoted cell is not closed properly")
        elif any(cell.strip() for cell in cells) and [c.strip().lower() for c in cells] != header.names:
            yield _row(number, cells, header.names)


def _records(lines: Iterator[tuple[int, str]], header: Header) -> Iterator[tuple[int, list[str] | None]]:
    """Each record with its first line's number. The lines that a stray quote swallowed are read again."""
    again: deque[tuple[int, str]] = deque()
    taken: list[tuple[int, str]] = []

    def feed() -> Iterator[str]:
        while entry := again.popleft() if again else next(lines, None):
            taken.append(entry)
            yield entry[1]

    while True:
        taken.clear()
        reader = csv.reader(feed(), delimiter=header.delimiter, skipinitialspace=header.padded, strict=True)
        try:
            cells = next(reader, None)
        except csv.Error:
            cells = None
            again.extendleft(reversed(taken[1:]))
        if not taken:
            return
        yield taken[0][0], cells


def _row(number: int, cells: list[str], names: list[str]) -> Row:
    pairs = list(zip_longest(names, (cell.replace("\r\n", "\n") for cell in cells)))
    if any(cell.strip() for cell in cells[len(names) :]):
        return Row(number, error=f"{len(cells)} cells under {len(names)} headings; quote the prompt")
    values: dict[str, Any] = {name: cell for name, cell in pairs if name}
    if values.get("messages"):
        try:
            values["messages"] = json.loads(values["messages"])
        except (ValueError, RecursionError):
            return Row(number, error="the messages cell is not valid JSON")
    return row_from(number, values)
