"""The `trialalloc` command. Each subcommand parses, calls the public API, and prints."""

import atexit
import errno
import gc
import io
import os
import sys
from contextlib import suppress
from typing import Any

import click

from trialalloc.cli import (
    administration,
    analysing,
    conduct,
    demo,
    designing,
    indices,
    inspection,
    lifecycle,
    mistakes,
    planning,
    replaying,
    transfers,
)
from trialalloc.cli.progress import noting_compilation
from trialalloc.errors import TrialallocError

SECTIONS: dict[str, list[click.Command]] = {
    "Design": [
        demo.demo,
        planning.policies,
        planning.new,
        designing.simulate,
        designing.calibrate,
        replaying.replay,
        indices.index,
    ],
    "Run": [
        conduct.init,
        conduct.allocate,
        conduct.outcome,
        transfers.import_outcomes,
        transfers.import_allocations,
        conduct.look,
        conduct.decide,
    ],
    "Put right": [
        conduct.correct,
        conduct.enter,
        conduct.correct_entry,
        conduct.recover,
        mistakes.in_error,
        mistakes.withdraw,
        mistakes.wrong_stratum,
        mistakes.received,
        mistakes.unflag,
        mistakes.redact,
    ],
    "Change": [
        lifecycle.amend,
        lifecycle.unavailable,
        lifecycle.available,
        lifecycle.pause,
        lifecycle.resume,
        lifecycle.close,
        lifecycle.lock,
        lifecycle.unlock,
    ],
    "Inspect": [
        inspection.status,
        inspection.log,
        inspection.overdue,
        inspection.corrections,
        inspection.explain,
        inspection.unblind,
        transfers.dispensing,
        transfers.trial_report,
        transfers.export,
        inspection.verify,
        analysing.analyse,
    ],
    "Administer": [
        transfers.backup,
        transfers.restore,
        administration.db,
        administration.token,
        administration.serve,
        administration.completion,
    ],
}


_STILL_DONE = "Whatever the command recorded stands."


def _abandon_output() -> None:
    """Otherwise Python would try again as it exits, and print a traceback."""
    with suppress(OSError, ValueError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


class _Commands(click.Group):
    def main(self, *arguments: Any, **keywords: Any) -> Any:
        # On Windows click would expand ~, ? and %, even in an id or a reason.
        keywords["windows_expand_args"] = False
        try:
            return super().main(*arguments, **keywords)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            _abandon_output()
            click.echo(f"Error: Cannot write the output: {error.strerror}. {_STILL_DONE}", err=True)
            raise SystemExit(1) from None

    def invoke(self, ctx: click.Context) -> None:
        try:
            with noting_compilation():
                super().invoke(ctx)
            sys.stdout.flush()
        except TrialallocError as error:
            raise click.ClickException(str(error)) from error

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for title, commands in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl(
                    [(f"{c.name:<{width}}", c.get_short_help_str(70)) for c in commands]
                )


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
    commands=[command for commands in SECTIONS.values() for command in commands],
)
@click.version_option(package_name="trialalloc")
def main() -> None:
    """Allocate participants to the arms of a clinical trial, and prove how it was done."""
    # Importing makes many objects and no garbage. Searching them takes a fifth of a short command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # an arm must be shown even in an ASCII locale
        sys.stdout.reconfigure(errors="backslashreplace")
