"""The commands that read a trial's database."""

from __future__ import annotations

from typing import Any

import click

import trialalloc
from trialalloc.cli import options
from trialalloc.cli.output import paragraph, records, report, report_event

_CHECKS = {
    "chain": "every event is as it was written, and in order",
    "storage": "the database's pages, indexes, keys and triggers are sound",
    "projections": "the running totals follow from the events",
    "draws": "every random number follows from the secret, and selects its arm",
    "derivation": "every decision follows from the protocol and what was known",
}


@click.command()
@options.stacked(options.as_of, options.on_trial_unblinded)
def status(trial: trialalloc.Trial, as_of: str | None, as_json: bool, **_: Any) -> None:
    """Show where the trial stands."""
    report(trial.status(as_of=as_of), as_json, show_status)


def show_status(status: trialalloc.Status) -> None:
    from trialalloc.live.wording import status_in_words

    amended = f", amended {status.amendments} time{'s' * (status.amendments > 1)}" * bool(
        status.amendments
    )
    click.echo(
        f"{status.trial} is {status.phase}: {status.allocated:,} of {status.size:,} allocated, by "
        f"{status.policy}{amended}."
    )
    for line in status_in_words(status):
        paragraph(line)
    click.echo()
    total = "all" if status.arms else "all (blinded)"
    tallies = [*(status.arms or {}).items(), (total, status.totals)]
    records([{"arm": arm, **vars(tally)} for arm, tally in tallies])
    click.echo()
    for factor, levels in status.factors.items():
        paragraph(f"By {factor}: {', '.join(f'{level} {n:,}' for level, n in levels.items())}.")
    click.echo(f"Receipt: {status.receipt}")


@click.command()
@click.argument("participant", required=False)
@options.on_trial_unblinded
def log(trial: trialalloc.Trial, participant: str | None, as_json: bool, **_: Any) -> None:
    """List the events, or one participant's."""
    events = trial.log(participant)
    if as_json:
        return report({"trial": trial.name, "events": list(events)}, as_json, print)
    for event in events:
        when = f"{event.time:%Y-%m-%d %H:%M:%S} UTC"
        click.echo(f"{event.sequence:>5}  {when}  {event.actor}  {trialalloc.describe(event)}")
    return None


@click.command()
@click.option("--days", type=float, help="Since allocation.  [default: the protocol's due_days]")
@options.on_trial
def overdue(trial: trialalloc.Trial, days: float | None, as_json: bool, **_: Any) -> None:
    """List those whose outcomes are overdue."""
    late = trial.overdue(days)
    rows = [
        {"participant": each.participant, **each.factors}
        | {"allocated on": each.allocated_at[:10], "days since": each.days}
        for each in late
    ]
    report({"overdue": late}, as_json, lambda _: records(rows, otherwise="No outcome is overdue."))


@click.command()
@options.on_trial
def corrections(trial: trialalloc.Trial, as_json: bool, **_: Any) -> None:
    """List corrections, and the allocations that saw the old values."""

    def show(found: dict[str, list[trialalloc.Correction]]) -> None:
        for each in found["corrections"]:
            change = f"{each.participant} was corrected from {each.previous} to {each.outcome}"
            seen = ", ".join(each.seen_by) or "none"
            paragraph(f"Event {each.event}: {change}. Allocations that saw the old value: {seen}.")
        if not found["corrections"]:
            click.echo("No outcome has been corrected.")

    report({"corrections": trial.corrections()}, as_json, show)


@click.command()
@click.argument("participant")
@click.option("--already", is_flag=True, help="Only record that it happened, and show no arm.")
@options.stacked(options.reason, options.on_trial)
def unblind(trial: trialalloc.Trial, already: bool, as_json: bool, **arguments: Any) -> None:
    """Reveal one participant's arm, in an emergency."""
    if already:
        report_event(trial.record_unblinding(**arguments), as_json)
        return
    found = trial.unblind(**arguments)
    other = f", but is recorded as having received {found.received}" * bool(found.received)
    words = f"{found.participant} was allocated to {click.style(found.arm, bold=True)}{other}."
    report(found, as_json, lambda _: click.echo(f"{words}\nReceipt: {found.receipt}"))


@click.command()
@click.argument("participant")
@options.on_trial_unblinded
def explain(trial: trialalloc.Trial, participant: str, as_json: bool, **_: Any) -> None:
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
@click.option("--complete", is_flag=True, help="Also fail on a bundle that has no secret yet.")
@click.option(
    "--partial", is_flag=True, help="Accept checks left undone for want of a plugin or key."
)
@click.argument("bundle", type=options.FILE, required=False)
@options.stacked(options.unblinded, options.database, options.trial_name, options.key_file)
@options.stacked(options.actor, options.as_json)
def verify(
    bundle: str | None,
    receipts: tuple[str, ...],
    complete: bool,
    partial: bool,
    as_json: bool,
    **where: Any,
) -> None:
    """Check the record, and derive every decision again.

    BUNDLE is a .zip file from export, to check in place of the database.
    """
    if bundle is not None:
        verification = trialalloc.verify_bundle(bundle, receipts)
    else:
        keys = (where[key] for key in ("db", "trial", "unblinded", "actor", "key_file"))
        with options.aiming(where["db"], where["trial"]):
            verification = options.open_trial(*keys).verify(receipts)
    report(verification, as_json, show_verification)
    is_enough = verification.complete if complete else verification.verified or partial
    if not (verification.ok and is_enough):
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
    elif not verification.verified:
        click.echo(f"\nNOT VERIFIED: nothing failed, but checks were left undone ({size}).")
    else:
        extent = "Verified" if verification.complete else "Verified only in part"
        click.echo(f"\n{extent}: {size}.\nReceipt: {verification.receipt}")
