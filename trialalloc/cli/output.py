"""Printing: JSON for programs; paragraphs and tables for people."""

import dataclasses
import json
import shutil
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

import click

Value = TypeVar("Value")


def report(value: Value, as_json: bool, show: Callable[[Value], None]) -> None:
    if as_json:
        click.echo(json.dumps(value, default=_plain, indent=2, allow_nan=False))
    else:
        show(value)


def _plain(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.isoformat()
    if dataclasses.is_dataclass(value):
        return {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.compare}
    return (
        value.model_dump(mode="json", exclude_none=True)
        if hasattr(value, "model_dump")
        else value.tolist()
    )


def require_writable(file: str | None, *suffixes: str, unless: str | None = None) -> None:
    """Refuse before the work, not after it. Only a file of the same kind is ever replaced, and
    not if it is the input, `unless`."""
    if file and unless and Path(file).resolve() == Path(unless).resolve():
        raise click.ClickException(f"{file} is the file being read. Write to another.")
    if file and not Path(file).parent.is_dir():
        raise click.ClickException(f"Cannot write {file}: there is no such folder.")
    if file and Path(file).is_file() and Path(file).suffix.lower() not in suffixes:
        raise click.ClickException(f"{file} exists, and is not a {suffixes[0]} file to replace.")


@contextmanager
def writing(file: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise click.ClickException(f"Cannot write {file}: {error.strerror}.") from None


def paragraph(text: str, indent: str = "") -> None:
    width = min(shutil.get_terminal_size().columns, 100)
    wrapper = textwrap.TextWrapper(width, indent, indent, break_long_words=False)
    wrapper.break_on_hyphens = False
    click.echo(wrapper.fill(text))


def table(headings: Sequence[str], rows: Iterable[Iterable[object]], labels: int = 1) -> None:
    """The first `labels` columns are text; the rest are figures. Nothing is ever cut short."""
    from rich import box, console, table, text

    grid = table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for position, heading in enumerate(headings):
        grid.add_column(text.Text(heading), justify="left" if position < labels else "right")
    for row in rows:
        grid.add_row(*(text.Text(str(cell)) for cell in row))  # Text, so that nothing is markup
    console.Console(width=100_000).print(grid)


def records(rows: Sequence[dict[str, Any]]) -> None:
    """A table headed by the rows' keys."""
    table(list(rows[0]), [map(_cell, row.values()) for row in rows])


def _cell(value: object) -> str:
    return "" if value is None else f"{value:.5g}" if isinstance(value, float) else str(value)
