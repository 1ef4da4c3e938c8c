"""Tables for spreadsheets, in which text that looks like a formula stays text."""

import csv
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from trialalloc.errors import InvalidInputError

FORMULA_STARTS = ("=", "+", "-", "@")
MAX_SHEET_ROWS = 2**20 - 1


def write_table(rows: Sequence[Mapping[str, Any]], file: str | os.PathLike[str]) -> None:
    """As xlsx if the file's name ends so, and otherwise as CSV."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    cells = ([row.get(name) for name in names] for row in rows)
    if Path(file).suffix.lower() != ".xlsx":
        return write_csv(names, cells, file)
    if len(rows) > MAX_SHEET_ROWS:
        raise InvalidInputError(f"A workbook holds {MAX_SHEET_ROWS:,} rows at most. Write CSV.")
    import xlsxwriter

    options = {"strings_to_formulas": False, "strings_to_urls": False, "constant_memory": True}
    with Path(file).open("wb") as output, xlsxwriter.Workbook(output, options) as book:
        sheet = book.add_worksheet()
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))  # even {=A1}
        sheet.freeze_panes(1, 0)
        sheet.set_column(0, max(len(names) - 1, 0), 18)
        sheet.write_row(0, 0, names, book.add_format({"bold": True}))
        for place, row in enumerate(cells, 1):
            sheet.write_row(place, 0, row)
    return None


def write_csv(
    names: Sequence[str], rows: Iterable[Sequence[Any]], file: str | os.PathLike[str]
) -> None:
    # With a byte-order mark, without which Excel misreads every accent.
    with Path(file).open("w", encoding="utf-8-sig", newline="") as output:
        writer = csv.writer(output)
        writer.writerow(map(_inert, names))
        writer.writerows(map(_inert, row) for row in rows)


def _inert(cell: Any) -> Any:
    return "'" + cell if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell
