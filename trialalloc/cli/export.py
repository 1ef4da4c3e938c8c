"""The commands that write a trial out: as a table, a bundle or a report."""

import sys
from typing import Any

import click

import trialalloc
from trialalloc.cli import options
from trialalloc.cli.output import (
    report,
    report_file,
    require_writable,
    write_page,
)
lazy from trialalloc.records.writing import write_csv


@click.command()
@click.argument("file", type=options.FILE, required=False)
@options.stacked(options.as_of, options.allow_damaged, options.on_trial_unblinded)
def export(
    trial: trialalloc.Trial,
    file: str | None,
    as_of: str | None,
    allow_damaged: bool,
    as_json: bool,
    **_: Any,
) -> None:
    """Write the participants' table, or an inspection bundle.

    FILE ends in .csv or .xlsx for the table, or .zip for the bundle. With none, the table is
    printed.
    """
    if file is None and allow_damaged:
        raise click.UsageError("A damaged trial's rows could be wrong. Export a .zip.")
    if file is None:
        history = trial.history(as_of=as_of, purpose="export")
        document = {"participants": history.participants, "receipt": history.status.receipt}
        report(document, as_json, lambda _: print_table(history.participants))
    else:
        require_writable(file, ".csv", ".xlsx", ".zip")
        report_file(file, trial.export(file, as_of=as_of, allow_damaged=allow_damaged), as_json)


@click.command()
@options.factors("Only those with this level.")
@options.on_trial_unblinded
def dispensing(trial: trialalloc.Trial, factors: dict[str, str], as_json: bool, **_: Any) -> None:
    """Print each randomisation code with its arm, as CSV."""
    rows = trial.dispensing_list(factors)
    report({"codes": rows}, as_json, lambda _: print_table(rows))


def print_table(rows: list[dict[str, Any]]) -> None:
    if rows:
        write_csv(list(rows[0]), (list(row.values()) for row in rows), sys.stdout.buffer, "utf-8")


@click.command("report")
@click.argument("file", type=options.FILE)
@click.option("--by-arm", is_flag=True, help="By default it is pooled.")
@click.option("--closed", is_flag=True, hidden=True)  # This is its name in 0.1.0.
@options.stacked(options.as_of, options.on_trial_unblinded)
def trial_report(
    trial: trialalloc.Trial,
    file: str,
    by_arm: bool,
    closed: bool,
    as_of: str | None,
    as_json: bool,
    **_: Any,
) -> None:
    """Write an HTML report for a monitoring committee."""
    require_writable(file, ".html", ".htm")
    by_arm = by_arm or closed
    history = trial.history(as_of=as_of, purpose="report", by_arm=by_arm)
    write_page(file, trialalloc.trial_report(history), private=by_arm)
    report_file(file, history.status.receipt, as_json)
