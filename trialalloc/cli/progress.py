"""A progress bar that appears only if the work turns out to be slow, and someone is watching."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

PATIENCE_SECONDS = 0.3


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    """Yields a function to call with the share of the work that is done."""
    due, watched = time.monotonic() + PATIENCE_SECONDS, sys.stderr.isatty()
    bar: Any = None

    def advance(share: float) -> None:
        nonlocal bar
        if bar is None and watched and time.monotonic() >= due:
            from rich import console, progress

            columns = label, progress.BarColumn(), progress.TimeElapsedColumn()
            bar = progress.Progress(*columns, console=console.Console(stderr=True), transient=True)
            stack.enter_context(bar).add_task(label, total=1)
        if bar is not None:
            bar.update(bar.task_ids[0], completed=min(share, 0.999))

    with ExitStack() as stack:
        yield advance
