"""Named columns from a CSV file, or from text with another separator."""

import csv
import io
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import charset_normalizer

from trialalloc.errors import InvalidInputError
from trialalloc.protocol.outcomes import MAX_MAGNITUDE
from trialalloc.text import fold, quoted, suggestion

SEPARATORS = ",;\t| "
HEADER_WITHIN = 30  # rows; a title or notes may stand above it
MAX_BYTES = 2**30


def read_columns(
    path: str | os.PathLike[str], columns: Sequence[str], text: str | None = None
) -> Iterator[tuple[int, list[str]]]:
    """Each row's line number and its cells in `columns`. Empty rows are passed over."""
    text = text_of(Path(path)) if text is None else text
    separator, header = _find_header(text, columns, str(path))
    places = {fold(cell): position for position, cell in enumerate(header)}
    positions = [places[fold(name)] for name in columns]
    width = _filled_width(header)
    rows, line = _rows(text, separator), 0
    try:
        next(row for row in rows if row == header)
        line = rows.line_num
        for row in rows:
            line = rows.line_num
            if not any(row) or row == header:
                continue
            # A stray separator would shift another column's value into the one being read.
            if len(row) != len(header) and not max(positions) < len(row) == width:
                if not "".join(row).strip():
                    continue
                if len(row) < len(header) or _filled_width(row) > width:
                    raise InvalidInputError(
                        f"{path}, line {rows.line_num}: there are {len(row)} cells, but the "
                        f"header has {len(header)}."
                    )
            yield rows.line_num, [row[position] for position in positions]
    except csv.Error as error:
        raise InvalidInputError(
            f"{path}, line {line + 1}: {error}. Check its quotation marks."
        ) from None


def text_of(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InvalidInputError(f"{path} is larger than the limit of 1 GiB.")
        content = path.read_bytes()
    except OSError as error:
        raise InvalidInputError(f"Cannot read {path}: {error.strerror}.") from None
    encodings = ["utf_8", "utf_16", "cp1252"]
    text = charset_normalizer.from_bytes(content, cp_isolation=encodings, threshold=1.0).best()
    if text is None or "\0" in str(text):
        raise InvalidInputError(f"{path} is not a text file. Save it as CSV.")
    return str(text)


def _rows(text: str, separator: str) -> Any:
    lines = io.StringIO(text, newline="")
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)


def _find_header(text: str, columns: Sequence[str], path: str) -> tuple[str, list[str]]:
    """The separator and the row that hold the most of `columns`."""
    top = list(islice(io.StringIO(text[:1_000_000], newline=""), HEADER_WITHIN))
    candidates = [
        (separator, next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True)))
        for separator in SEPARATORS
        for line in top
    ]
    if not text.strip():
        raise InvalidInputError(f"{path} is empty.")

    wanted = set(map(fold, columns))

    def fit(candidate: tuple[str, list[str]]) -> tuple[int, bool, int]:
        separator, row = candidate
        found = len(wanted.intersection(map(fold, row)))
        return found, separator != " " and len(row) > 1, len(row)

    separator, header = max(candidates, key=fit)
    tally = Counter(map(fold, header))
    for name in columns:
        copies = tally[fold(name)]
        if copies == 0:
            advice = suggestion(name, filter(None, header))
            raise InvalidInputError(f"{path} has no column {quoted(name)}. {advice}")
        if copies > 1:
            raise InvalidInputError(f"{path} has {copies} columns named {quoted(name)}.")
    return separator, header


def _filled_width(row: list[str]) -> int:
    return max((position + 1 for position, cell in enumerate(row) if cell.strip()), default=0)


def read_number(cell: str, place: str, is_chance: bool = False, advice: str = "") -> float:
    """With a decimal point or a decimal comma."""
    text = cell.strip() if cell.isascii() else fold(cell)
    if "," in text and not is_chance and re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", text):
        raise InvalidInputError(f"{place}: the comma in {quoted(cell)} could mark thousands.")
    with suppress(ValueError):
        if abs(number := float(text.replace(",", "."))) <= MAX_MAGNITUDE:
            return number
    raise InvalidInputError(f"{place}: {quoted(cell)} is not a number up to 1e15.{advice}")
