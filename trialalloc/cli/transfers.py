"""The commands that bring files in, and take them out."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import click

import trialalloc
from trialalloc.cli import columns, options
from trialalloc.cli.inspection import show_status
from trialalloc.cli.output import (
    confirmed,
    is_attended,
    paragraph,
    report,
    require_writable,
    write_page,
)
from trialalloc.text import listed, quoted

SHOWN = 20
AFTER_RESTORING = (
    "Before you resume, put back what happened after the backup: any amendment; each allocation, "
    "in order, with recover or enter; each unblinding, with unblind --already; outcomes, flags, "
    "shortages and redactions; and any look, decision, close or lock. Then reinstate or revoke "
    "each token."
)

allow_damaged = click.option(
    "--allow-damaged", is_flag=True, help="Copy even a damaged trial, and mark the copy as such."
)


@click.command("import-outcomes", cls=options.Variadic)
@click.argument("source", type=options.FILE, metavar="FILE")
@options.stacked(columns.rows, columns.outcomes)
@click.option("--correct", is_flag=True, help="Record conflicting outcomes as corrections.")
@click.option("--skip-unknown", is_flag=True, help="Pass over ids that are not in the trial.")
@options.stacked(options.reason, options.yes, options.on_trial)
def import_outcomes(trial: trialalloc.Trial, **arguments: Any) -> None:
    """Record the outcomes in a file, after a preview: all or nothing.

    By default the columns are "participant" and "outcome", with success, failure or missing.
    """
    _import(trial.import_outcomes, **arguments)


@click.command("import-allocations", cls=options.Variadic)
@click.argument("source", type=options.FILE, metavar="FILE")
@options.stacked(columns.rows, columns.allocations)
@options.stacked(options.reason, options.yes, options.on_trial_unblinded)
def import_allocations(trial: trialalloc.Trial, **arguments: Any) -> None:
    """Take over a running trial, from a file of its allocations.

    By default the columns are "participant", "arm", and one named after each factor.
    """
    _import(trial.import_allocations, **arguments)


def _import(
    method: Callable[..., trialalloc.Import], yes: bool, as_json: bool, **arguments: Any
) -> None:
    agreed = True

    def confirm(preview: trialalloc.Import) -> bool:
        nonlocal agreed
        if not as_json:
            _show_preview(preview)
        blocked = (preview.conflicting and not arguments.get("correct")) or (
            preview.unknown and not arguments.get("skip_unknown")
        )
        if blocked and as_json:  # the refusal that follows names only a few
            report(preview, as_json, print)
        agreed = (
            bool(blocked) or not (preview.new or preview.conflicting) or confirmed(yes, as_json)
        )
        return agreed

    done = method(**arguments, confirm=confirm)
    words = f"Imported.\nReceipt: {done.receipt}" if done.receipt else "There is nothing new."
    report(done, as_json, lambda _: click.echo(words) if agreed else None)
    if not agreed:
        raise click.ClickException("Nothing was imported. To accept this, give --yes.")


def _show_preview(preview: trialalloc.Import) -> None:
    meanings = [f"{quoted(value)} as {meaning}" for value, meaning in preview.meanings.items()]
    if preview.notes or meanings:
        paragraph(" ".join([*preview.notes, f"Reading {', '.join(meanings)}." * bool(meanings)]))
    counts = ", ".join(f"{count:,} {name}" for name, count in preview.counts.items())
    click.echo(f"New:          {len(preview.new):,}{f' ({counts})' * bool(counts)}")
    click.echo(f"Unchanged:    {len(preview.unchanged):,}")
    click.echo(f"Conflicting:  {len(preview.conflicting):,}")
    for name, difference in list(preview.conflicting.items())[:SHOWN]:
        click.echo(f"    {name}: {difference}")
    if len(preview.conflicting) > SHOWN:
        click.echo("    ... --json lists them all.")
    unknown = f" ({listed(preview.unknown)})" * bool(preview.unknown)
    click.echo(f"Unknown:      {len(preview.unknown):,}{unknown}")


@click.command()
@click.argument("file", type=options.FILE, required=False)
@options.stacked(options.as_of, allow_damaged, options.on_trial_unblinded)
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
        report(document, as_json, lambda _: _print_table(history.participants))
    else:
        require_writable(file, ".csv", ".xlsx", ".zip")
        _report_file(file, trial.export(file, as_of=as_of, allow_damaged=allow_damaged), as_json)


@click.command()
@options.factors("Only those with this level.")
@options.on_trial_unblinded
def dispensing(trial: trialalloc.Trial, factors: dict[str, str], as_json: bool, **_: Any) -> None:
    """Print each randomisation code with its arm, as CSV."""
    rows = trial.dispensing_list(factors)
    report({"codes": rows}, as_json, lambda _: _print_table(rows))


def _print_table(rows: list[dict[str, Any]]) -> None:
    from trialalloc.records.writing import write_csv

    if rows:
        write_csv(list(rows[0]), (list(row.values()) for row in rows), sys.stdout.buffer, "utf-8")


@click.command()
@click.argument("target", type=options.FILE, metavar="FILE|URL")
@options.stacked(allow_damaged, options.on_trial_unblinded)
def backup(trial: trialalloc.Trial, target: str, as_json: bool, **arguments: Any) -> None:
    """Copy the trial to a new database, while it runs."""
    receipt = trial.backup(target, **arguments)
    _report_file("the database" if "://" in target else target, receipt, as_json)


@click.command()
@click.argument("backup", type=options.FILE)
@click.option("--receipt", "receipts", multiple=True, help="The latest that the original gave.")
@click.option("--lost", type=options.FILE, help="Allocations made since the backup.")
@click.option("--dates", type=click.Choice(["day-first", "month-first"]), help="In that file.")
@click.option("--reason", help="Why, for the log.")
@options.stacked(options.database, options.trial_name, options.key_file)
@options.stacked(options.actor, options.as_json)
def restore(backup: str, db: str, trial: str | None, as_json: bool, **arguments: Any) -> None:
    """Put a backup to use, in a new database.

    The file of lost allocations has the columns "participant", "code", one named after each
    factor, and optionally "allocated_at". The trial is left paused, with its tokens suspended.
    """
    if not arguments["receipts"] and is_attended():
        question = "Without --receipt, nobody can tell how much was lost. Restore anyway?"
        click.confirm(question, abort=True, err=True)

    def show(status: trialalloc.Status) -> None:
        show_status(status)
        click.echo()
        paragraph(AFTER_RESTORING)

    report(trialalloc.Trial.restore(backup, db, trial, **arguments).status(), as_json, show)


@click.command("report")
@click.argument("file", type=options.FILE)
@click.option("--closed", is_flag=True, help="By arm, for a closed session.  [default: pooled]")
@options.stacked(options.as_of, options.on_trial_unblinded)
def trial_report(
    trial: trialalloc.Trial, file: str, closed: bool, as_of: str | None, as_json: bool, **_: Any
) -> None:
    """Write an HTML report for a monitoring committee."""
    require_writable(file, ".html", ".htm")
    history = trial.history(as_of=as_of, purpose="report", by_arm=closed)
    write_page(file, trialalloc.trial_report(history), private=closed)
    _report_file(file, history.status.receipt, as_json)


def _report_file(file: str, receipt: str, as_json: bool) -> None:
    words = f"Wrote {file}.\nReceipt: {receipt}"
    report({"file": file, "receipt": receipt}, as_json, lambda _: click.echo(words))
