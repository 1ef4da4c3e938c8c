"""The commands that read a trial's database."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import click

import trialalloc
from trialalloc.cli import options
from trialalloc.cli.output import paragraph, records, report

_CHECKS = {
    "chain": "every event is as it was written, and in order",
    "projections": "the running totals follow from the events",
    "draws": "every random number follows from the secret, and selects its arm",
    "derivation": "every decision follows from the protocol and what was known",
}


@click.command()
@options.on_trial
def status(trial: trialalloc.Trial, as_json: bool) -> None:
    """Show the counts on each arm."""
    report(trial.status(), as_json, show_status)


def show_status(status: trialalloc.Status) -> None:
    click.echo(
        f"{status.trial}: {status.allocated} of {status.size} allocated, by {status.policy}."
    )
    if status.ending:
        click.echo(
            f"Enrolment has ended, by {status.ending}. Selected: {status.selected or 'no arm'}."
        )
    if status.dropped:
        click.echo(f"Dropped: {', '.join(status.dropped)}.")
    if status.advice and not status.ending:
        paragraph(f"Awaiting a decision (trialalloc decide): {_advice(status.advice)}.")
    if status.look_due:
        click.echo("A look is due: trialalloc look")
    click.echo()
    records([{"arm": arm, **vars(tally)} for arm, tally in status.arms.items()])
    click.echo(f"\nReceipt: {status.receipt}")


@click.command()
@click.argument("participant", required=False)
@options.on_trial
def log(trial: trialalloc.Trial, participant: str | None, as_json: bool) -> None:
    """List the events, or one participant's."""
    events = trial.log(participant)
    if as_json:
        report({"trial": trial.name, "events": list(events)}, as_json, print)
    else:
        _show_events(events)


def _show_events(events: Iterable[trialalloc.Event]) -> None:
    for event in events:
        when = f"{event.time:%Y-%m-%d %H:%M:%S} UTC"
        click.echo(f"{event.sequence:>5}  {when}  {event.actor}  {in_words(event)}")


def in_words(event: trialalloc.Event) -> str:
    data = event.data
    match event.kind:
        case "created":
            return f"started the trial, with the policy {data['protocol']['policy']['name']}"
        case "allocated":
            details = [f"number {data['number']}", *map("=".join, data["factors"].items())]
            return f"allocated {data['participant']} to {data['arm']} ({', '.join(details)})"
        case "outcome":
            return f"recorded {data['participant']} as {data['outcome']}"
        case "corrected":
            change = f"from {data['previous']} to {data['outcome']}"
            return f"corrected {data['participant']} {change}: {event.reason}"
        case "stopped":
            return f"asked for an allocation; the policy selected {data['arm']} and ended enrolment"
        case "look":
            chances = "; ".join(
                f"P({claim}): {', '.join(f'{arm} {p:.4f}' for arm, p in by_arm.items())}"
                for claim, by_arm in data["chances"].items()
            )
            verb = "applied" if data["applied"] else "advised"
            seen = f"{data['outcomes']} outcomes ({chances or 'too few'})"
            return f"looked at {seen}, and {verb}: {_advice(data)}"
        case "decided":
            verb = "accepted" if data["accepted"] else "declined"
            return f"{verb} the advice to {_advice(data)}: {event.reason}"
    return event.kind


def _advice(found: dict[str, Any]) -> str:
    steps = [f"drop {arm}" for arm in found["drop"]]
    steps += [f"stop for {found['ending']}"] * bool(found["ending"])
    steps += [f"select {found['arm']}"] * bool(found["arm"])
    return ", ".join(steps) or "continue"


@click.command()
@click.argument("participant")
@options.on_trial
def explain(trial: trialalloc.Trial, participant: str, as_json: bool) -> None:
    """Say in plain words why a participant got their arm."""
    report(trial.explain(participant), as_json, show_explanation)


def show_explanation(why: trialalloc.Explanation) -> None:
    factors = "".join(f", {name} {level}" for name, level in why.factors.items())
    paragraph(
        f"{why.participant} (number {why.number}{factors}) was allocated to {why.arm} on "
        f"{why.time:%Y-%m-%d at %H:%M} UTC. This was known then:"
    )
    click.echo()
    scored = any(score is not None for score in why.scores.values())
    rows = []
    for arm, tally in why.counts.items():
        row = {"arm": arm} | {name: n for name, n in vars(tally).items() if name != "allocated"}
        row |= {why.score_name: why.scores[arm]} if scored else {}
        rows.append(row | {"chance": f"{why.probabilities[arm]:.1%}"})
    records(rows)
    click.echo()
    paragraph(" ".join(why.sentences))


@click.command()
@click.option(
    "--receipt",
    "receipts",
    multiple=True,
    help="A receipt kept from an earlier command. Only these can reveal a restored backup.",
)
@click.option("--complete", is_flag=True, help="Fail if anything could not be checked.")
@options.on_trial
def verify(
    trial: trialalloc.Trial, receipts: tuple[str, ...], complete: bool, as_json: bool
) -> None:
    """Check the record, and derive every decision again."""
    verification = trial.verify(receipts)
    report(verification, as_json, show_verification)
    if not verification.ok or (complete and not verification.complete):
        raise SystemExit(1)


def show_verification(verification: trialalloc.Verification) -> None:
    for name, meaning in _CHECKS.items():
        check = getattr(verification, name)
        colour = {"passed": "green", "failed": "red"}.get(check.status, "yellow")
        detail = f": {meaning}" if check.status == "passed" else ""
        click.echo(f"{name:<12} {click.style(check.status, fg=colour)}{detail}")
        for note in check.notes:
            paragraph(note, indent="    ")
    size = f"{verification.events:,} events, {verification.decisions:,} of them decisions"
    if not verification.ok:
        click.echo(f"\nVerification FAILED ({size}).")
    else:
        extent = "Verified" if verification.complete else "Verified only in part"
        click.echo(f"\n{extent}: {size}.\nReceipt: {verification.receipt}")
