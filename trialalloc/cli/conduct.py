"""The commands that write to a trial's database."""

from __future__ import annotations

from functools import partial

import click

import trialalloc
from trialalloc.cli import options
from trialalloc.cli.inspection import in_words
from trialalloc.cli.output import paragraph, report


@click.command()
@click.argument("protocol")
@options.database
@options.actor
@options.as_json
def init(protocol: str, db: str, actor: str | None, as_json: bool) -> None:
    """Start the trial that a protocol file describes.

    This is the only command that creates a database.
    """
    trial = trialalloc.Trial.create(db, trialalloc.Protocol.load(protocol), actor=actor)
    report(trial.status(), as_json, _show_start)


def _show_start(status: trialalloc.Status) -> None:
    click.echo(
        f"Started {status.trial}: up to {status.size} participants on "
        f"{', '.join(status.arms)}, allocated by {status.policy}.\nReceipt: {status.receipt}"
    )


@click.command()
@click.argument("participant")
@click.option(
    "--factor",
    "factors",
    multiple=True,
    metavar="NAME=LEVEL",
    callback=options.pairs,
    help="Once for each factor in the protocol.",
)
@options.on_trial
def allocate(
    trial: trialalloc.Trial,
    participant: str,
    factors: dict[str, str],
    actor: str | None,
    as_json: bool,
) -> None:
    """Allocate a participant to an arm.

    Asking again for the same participant shows the same allocation.
    """
    allocation = trial.allocate(participant, factors, actor=actor)
    if allocation.repeated and not as_json:
        click.echo(f"{allocation.participant} was already allocated; nothing has changed.")
    report(allocation, as_json, partial(_show_allocation, trial.name))


def _show_allocation(trial: str, allocation: trialalloc.Allocation) -> None:
    arm = click.style(allocation.arm, bold=True)
    click.echo(f"{allocation.participant}: {arm} (number {allocation.number} in {trial})")
    click.echo(f"Receipt: {allocation.receipt}")


@click.command(cls=options.WithNegatives)
@click.argument("participant")
@click.argument("outcome", metavar="success|failure|missing|NUMBER")
@options.on_trial
def outcome(
    trial: trialalloc.Trial, participant: str, outcome: str, actor: str | None, as_json: bool
) -> None:
    """Record a participant's outcome.

    "missing" means that it will never be known. Until it is recorded, an outcome is pending.
    """
    report(
        trial.record_outcome(participant, outcome, actor=actor),
        as_json,
        partial(_show_outcome, trial.name),
    )


@click.command(cls=options.WithNegatives)
@click.argument("participant")
@click.argument("outcome", metavar="success|failure|missing|pending|NUMBER")
@click.option("--reason", required=True, help="Why, for the log.")
@options.on_trial
def correct(
    trial: trialalloc.Trial,
    participant: str,
    outcome: str,
    reason: str,
    actor: str | None,
    as_json: bool,
) -> None:
    """Correct a recorded outcome.

    The old value stays in the log, and past allocations stand. "pending" withdraws an outcome
    that was entered for the wrong person.
    """
    corrected = trial.correct_outcome(participant, outcome, reason=reason, actor=actor)
    report(corrected, as_json, partial(_show_outcome, trial.name))


def _show_outcome(trial: str, recorded: trialalloc.RecordedOutcome) -> None:
    note = f" ({'already ' * recorded.repeated}recorded in {trial})"
    click.echo(f"{recorded.participant}: {recorded.outcome}{note}\nReceipt: {recorded.receipt}")


@click.command()
@options.on_trial
def look(trial: trialalloc.Trial, actor: str | None, as_json: bool) -> None:
    """Take the interim look that is due.

    The next allocation would take it anyway; the last look needs this command.
    """
    report({"look": trial.look(actor=actor)}, as_json, lambda found: _show_event(found["look"]))


@click.command()
@click.argument("decision", type=click.Choice(["accept", "decline"]))
@click.option("--reason", required=True, help="Why, for the log.")
@options.on_trial
def decide(
    trial: trialalloc.Trial, decision: str, reason: str, actor: str | None, as_json: bool
) -> None:
    """Accept or decline what the latest look advised."""
    report(trial.decide(decision == "accept", reason=reason, actor=actor), as_json, _show_event)


def _show_event(event: trialalloc.Event | None) -> None:
    if event is None:
        click.echo("No look is due.")
    else:
        paragraph(f"{event.actor} {in_words(event)}.")
        click.echo(f"Receipt: {event.receipt}")


@click.group()
def db() -> None:
    """Look after the database."""


@db.command()
@options.database
@options.as_json
def upgrade(db: str, as_json: bool) -> None:
    """Bring an older release's database up to date."""
    before, after = trialalloc.upgrade_database(db)
    done = "Already up to date" if before == after else f"Upgraded from schema {before}"
    report(
        {"before": before, "after": after},
        as_json,
        lambda _: click.echo(f"{done}: schema {after}."),
    )
