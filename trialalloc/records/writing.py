"""Writing files, and tables for spreadsheets in which text that looks like a formula stays text."""

import csv
import io
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from trialalloc.errors import InvalidInputError

File = str | os.PathLike[str]

FORMULA_STARTS = ("=", "+", "-", "@")
MAX_SHEET_ROWS = 2**20 - 1


def write_table(rows: Sequence[Mapping[str, Any]], file: File, names: Sequence[str] = ()) -> None:
    """As xlsx if the file's name ends so, and otherwise as CSV. `names` head an empty one."""
    names = list(dict.fromkeys(name for row in rows for name in row)) or names
    cells = ([row.get(name) for name in names] for row in rows)
    if Path(file).suffix.lower() != ".xlsx":
        return write_csv(names, cells, file)
    if len(rows) > MAX_SHEET_ROWS:
        raise InvalidInputError(f"A workbook holds {MAX_SHEET_ROWS:,} rows at most. Write CSV.")
    import xlsxwriter

    with replacing(file) as output, xlsxwriter.Workbook(output, {"constant_memory": True}) as book:
        sheet = book.add_worksheet()
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))  # no formulas
        sheet.freeze_panes(1, 0)
        sheet.set_column(0, max(len(names) - 1, 0), 18)
        sheet.write_row(0, 0, names, book.add_format({"bold": True}))
        for place, row in enumerate(cells, 1):
            sheet.write_row(place, 0, row)
    return None


def write_csv(names: Sequence[str], rows: Iterable[Sequence[Any]], file: File) -> None:
    # With a byte-order mark, without which Excel misreads every accent.
    with replacing(file) as output, io.TextIOWrapper(output, "utf-8-sig", newline="") as text:
        print_csv(names, rows, text)


def print_csv(names: Sequence[str], rows: Iterable[Sequence[Any]], output: TextIO) -> None:
    writer = csv.writer(output)
    writer.writerow(map(_inert, names))
    writer.writerows(map(_inert, row) for row in rows)


@contextmanager
def replacing(file: File) -> Iterator[BinaryIO]:
    """A file that takes its place only when it is whole, and is no more readable than the old."""
    target = Path(os.path.realpath(file))
    partial = Path(f"{target}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as output:
            with suppress(FileNotFoundError):
                shutil.copymode(target, partial)
            yield output
        partial.replace(target)
    except OSError as error:
        raise InvalidInputError(f"Cannot write {file}: {error.strerror}.") from None
    finally:
        with suppress(OSError):
            partial.unlink()


def _inert(cell: Any) -> Any:
    return "'" + cell if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell
