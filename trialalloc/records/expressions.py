"""A column given by its name, or derived by an expression in Polars' SQL.

Cells are text, and what they stand for depends on the expression: `rx = 1` wants a code, and
`rx = 'placebo'` a label. So each reading of the columns is tried, numbers first, until one fits.
"""

import itertools
import re
from collections.abc import Collection, Iterator

import polars as pl

from trialalloc.errors import InvalidInputError
from trialalloc.records.dates import looks_like_dates, read_days
from trialalloc.records.sheet import (
    TRUTH_LABELS,
    Sheet,
    as_numbers,
    as_text,
    first_spellings,
    mapped,
)
from trialalloc.text import fold, match, quoted

MAX_LENGTH = 2_000
MAX_READINGS = 1_000
BLANKS = {"na", "n/a", "#n/a", "nan", "null", "."}  # as R, pandas, SAS and Excel write nothing

_QUOTED = re.compile(r"""'(?:[^']|'')*'|"[^"]*"|`[^`]*`""")


def columns_in(formula: str) -> list[str]:
    """The names that it may refer to: itself, or those within it."""
    try:
        return [formula, *_parsed(formula).meta.root_names()]
    except InvalidInputError:
        return [formula]


def derive(sheet: Sheet, name: str, formula: str, blanks: Collection[str] = ()) -> Sheet:
    """Add the column `name`. Text among `blanks` counts as an empty cell."""
    if match(formula, sheet.cells.columns) or not re.search(
        r"[=<>()+*/|'\"]|\s-\s|\s(?i:is)\s|^\d", formula
    ):
        column = sheet.column(formula)
        return sheet.adding(name, sheet.cells[column], sheet.labels.get(column))
    expression = _parsed(formula)
    roots = list(dict.fromkeys(expression.meta.root_names()))
    for root in (root for root in roots if not match(root, sheet.header)):
        for dotted in (c for c in sheet.header if fold(c).startswith(f"{fold(root)}.")):
            raise InvalidInputError(f"In an expression, write {quoted(dotted)} in double quotes.")
    empty = BLANKS.union(blanks)
    options = [
        [each.alias(root) for each in _readings(sheet, sheet.column(root), empty)] for root in roots
    ]
    failure = None
    for columns in itertools.islice(itertools.product(*options), MAX_READINGS):
        frame = pl.DataFrame([sheet.places.alias("\0"), *columns])
        try:
            values = frame.with_columns(expression.alias("\0"))["\0"]
            cells = as_text(values)
            break
        except pl.exceptions.PolarsError as error:
            failure = failure or error
    else:
        raise _unfit(sheet, formula, options, failure)
    if values.dtype == pl.String:  # it was compared in lower case
        texts = (sheet.labelled(sheet.column(root)).unique(maintain_order=True) for root in roots)
        spellings = first_spellings(itertools.chain(_literals(formula), *texts))
        cells = mapped(cells, lambda cell: spellings.get(cell, cell))
    return sheet.adding(name, cells, TRUTH_LABELS if values.dtype == pl.Boolean else None)


def _parsed(formula: str) -> pl.Expr:
    if len(formula) > MAX_LENGTH:
        raise InvalidInputError(f"An expression can have {MAX_LENGTH:,} characters at most.")
    # A subquery could read other files, and a comment could hide one.
    if (
        re.search(r"(?i)\b(select|from|table)\b|--|/\*|[\\$]", _QUOTED.sub(" ", formula))
        or "\\" in formula
    ):
        raise InvalidInputError(f"{quoted(formula)} must be an expression on the file's columns.")
    folded = _QUOTED.sub(lambda text: _folded(text[0]), formula)
    try:
        return pl.sql_expr(folded)
    except pl.exceptions.PolarsError as error:
        raise InvalidInputError(
            f"{quoted(formula)} is neither a column nor an expression: {_first_line(error)}."
        ) from None


def _folded(token: str) -> str:
    """Text is compared whatever its case; but a format, such as '%Y', is left alone."""
    is_text = token[0] == "'" and token[1:-1].strip() and not re.search(r"%[A-Za-z]\W*%", token)
    return "'" + fold(token[1:-1].replace("''", "'")).replace("'", "''") + "'" if is_text else token


def _literals(formula: str) -> list[str]:
    return [t[1:-1].replace("''", "'") for t in _QUOTED.findall(formula) if t[0] == "'"]


def _readings(sheet: Sheet, column: str, blanks: Collection[str]) -> Iterator[pl.Series]:
    folded = mapped(sheet.cells[column], fold)
    known = sheet.cells[column].set(folded.is_in(list(blanks)).fill_null(False), None)
    cleared = sheet.adding(column, known)
    if known.null_count() == len(known):
        yield known.cast(pl.Null, strict=False)
    elif as_numbers(known)[0].null_count() == known.null_count():
        numbers = pl.Series(cleared.numbers(column), nan_to_null=True)
        yield numbers
        if sheet.labels.get(column) == TRUTH_LABELS:
            yield numbers == 1
    elif looks_like_dates(known):
        milliseconds = (read_days(cleared, column) * 86_400_000).round().cast(pl.Int64)
        moments = milliseconds.cast(pl.Datetime("ms"))
        timeless = (milliseconds % 86_400_000 == 0).all()
        yield moments.dt.date() if timeless else moments
        yield moments.dt.to_string("%F" if timeless else "%F %T")
        return
    elif folded.drop_nulls().is_in(["true", "false", *blanks]).all():
        yield mapped(known, lambda cell: fold(cell) == "true", pl.Boolean)
    yield mapped(sheet.labelled(column), fold).set(
        known.is_null() & (known.null_count() == len(known)), None
    )


def _unfit(
    sheet: Sheet, formula: str, options: list[list[pl.Series]], failure: Exception | None
) -> InvalidInputError:
    for first, *_ in options:
        if first.dtype == pl.String:
            numbers = as_numbers(first)[0]
            strays = first.is_not_null() & numbers.is_null() & ~first.is_in(list(BLANKS))
            if strays.sum() < numbers.count():
                column = sheet.column(first.name)
                sheet.refuse(strays, column, f"{quoted(column)} has {{cell}} among its numbers.")
    return InvalidInputError(f"{quoted(formula)} cannot be worked out: {_first_line(failure)}.")


def _first_line(error: Exception | None) -> str:
    return ascii(str(error).partition("\n")[0])[1:-1]
