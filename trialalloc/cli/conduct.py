"""The commands for every day: starting a trial, allocating, and recording outcomes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import click

import trialalloc
from trialalloc.cli import options
from trialalloc.cli.output import report, report_event

occurred = click.option("--occurred", metavar="DATE", help="When it happened, as in 2027-03-31.")


def _outcome(*words: str) -> Callable[[options.Command], options.Command]:
    return click.argument(
        "outcome",
        metavar="|".join([*words, "NUMBER"]),
        shell_complete=lambda _, __, begun: [word for word in words if word.startswith(begun)],
    )


_made_at = click.option("--at", metavar="DATE", help="When it was made, as in 2027-03-31.")


@click.command()
@click.argument("protocol", type=options.FILE)
@options.stacked(options.database, options.key_file, options.actor, options.as_json)
def init(protocol: str, db: str, key_file: str | None, actor: str | None, as_json: bool) -> None:
    """Start the trial that a protocol file describes.

    This creates the database, and the key file, if they are absent.
    """
    trial = trialalloc.Trial.create(db, protocol, key_file=key_file, actor=actor)

    def show(status: trialalloc.Status) -> None:
        arms = "blinded" if status.arms is None else f"on {', '.join(status.arms)}"
        click.echo(
            f"Started {status.trial}: up to {status.size} participants, {arms}, allocated by "
            f"{status.policy}.\nReceipt: {status.receipt}"
        )
        if trial.is_keyed:
            click.echo("Keep a safe copy of the key: without it, nobody can be allocated.")

    report(trial.status(), as_json, show)


@click.command()
@click.argument("participant")
@options.factors("Once for each factor in the protocol.")
@click.option("--unavailable", multiple=True, metavar="ARM", help="If the protocol has exclusions.")
@click.option("--reason", help="Why they cannot, for the log.")
@options.on_trial_unblinded
def allocate(trial: trialalloc.Trial, as_json: bool, **arguments: Any) -> None:
    """Allocate a participant to an arm.

    Asking again for the same participant shows the same allocation. In a blinded trial, that is a
    randomisation code.
    """
    _report_allocation(trial, trial.allocate(**arguments), as_json)


@click.command()
@click.argument("participant")
@click.argument("arm")
@options.factors("Once for each factor in the protocol.")
@_made_at
@options.stacked(options.reason, options.on_trial)
def enter(trial: trialalloc.Trial, as_json: bool, **arguments: Any) -> None:
    """Record an allocation that was made elsewhere."""
    _report_allocation(trial, trial.enter(**arguments), as_json)


@click.command()
@click.argument("participant")
@click.argument("code")
@options.factors("Once for each factor, as it was first given.")
@_made_at
@options.stacked(options.reason, options.on_trial)
def recover(trial: trialalloc.Trial, as_json: bool, **arguments: Any) -> None:
    """Take back an allocation that a restore lost, from its code."""
    _report_allocation(trial, trial.recover(**arguments), as_json)


@click.command("correct-entry")
@click.argument("participant")
@click.option("--arm", help="The arm that they were really allocated to.")
@click.option("--at", metavar="DATE", help="When that really was.")
@options.stacked(options.reason, options.on_trial_unblinded)
def correct_entry(trial: trialalloc.Trial, as_json: bool, **arguments: Any) -> None:
    """Correct the arm or the date of an entered allocation."""
    report_event(trial.correct_entry(**arguments), as_json)


def _report_allocation(
    trial: trialalloc.Trial, allocation: trialalloc.Allocation, as_json: bool
) -> None:
    def show(_: object) -> None:
        if allocation.repeated:
            from trialalloc.live.dates import stated_in_words

            when = stated_in_words(allocation.allocated_at)
            warning = f"{allocation.participant} was already allocated, on {when}."
            click.secho(warning, bold=True, fg="yellow")
            click.echo("Nothing has changed. If this is another person, check the id.")
        given = click.style(allocation.arm or f"code {allocation.code}", bold=True)
        click.echo(
            f"{allocation.participant}: {given} (number {allocation.number} in {trial.name})"
        )
        click.echo(f"Receipt: {allocation.receipt}")

    report(allocation, as_json, show)


@click.command(cls=options.WithNegatives)
@click.argument("participant")
@_outcome("success", "failure", "missing")
@options.stacked(occurred, options.on_trial)
def outcome(trial: trialalloc.Trial, as_json: bool, **arguments: Any) -> None:
    """Record a participant's outcome.

    "missing" means that it will never be known. Until it is recorded, an outcome is pending.
    """
    _report_outcome(trial, trial.record_outcome(**arguments), "recorded", as_json)


@click.command(cls=options.WithNegatives)
@click.argument("participant")
@_outcome("success", "failure", "missing", "pending")
@options.stacked(occurred, options.reason, options.on_trial)
def correct(trial: trialalloc.Trial, as_json: bool, **arguments: Any) -> None:
    """Correct a recorded outcome, or its date.

    The old value stays in the log, and past allocations stand. "pending" withdraws an outcome
    that was entered for the wrong person.
    """
    _report_outcome(trial, trial.correct_outcome(**arguments), "corrected", as_json)


def _report_outcome(
    trial: trialalloc.Trial, recorded: trialalloc.RecordedOutcome, verb: str, as_json: bool
) -> None:
    note = f"({'already recorded' if recorded.repeated else verb} in {trial.name})"
    words = f"{recorded.participant}: {recorded.outcome} {note}\nReceipt: {recorded.receipt}"
    report(recorded, as_json, lambda _: click.echo(words))


@click.command()
@options.on_trial_unblinded
def look(trial: trialalloc.Trial, as_json: bool, **arguments: Any) -> None:
    """Take the interim look that is due.

    The next allocation would take it anyway; the last look needs this command.
    """
    event = trial.look(**arguments)
    words = "No look is due."
    report(
        {"look": event},
        as_json,
        lambda _: report_event(event, False) if event else click.echo(words),
    )


@click.command()
@click.argument("decision", type=click.Choice(["accept", "decline"]))
@options.stacked(options.reason, options.on_trial_unblinded)
def decide(trial: trialalloc.Trial, decision: str, as_json: bool, **arguments: Any) -> None:
    """Accept or decline what the latest look advised."""
    report_event(trial.decide(decision == "accept", **arguments), as_json)
