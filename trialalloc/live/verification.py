"""Verifying a trial: its chain, its projections, its draws and the derivation of its decisions."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from trialalloc.errors import DatabaseError, PolicyError
from trialalloc.ledger import chain
from trialalloc.ledger.audit import MALFORMED, ChainAudit
from trialalloc.ledger.database import Database
from trialalloc.ledger.events import Head, canonical
from trialalloc.ledger.secret import Secret
from trialalloc.live.rederivation import PROBABILITY_TOLERANCE, Rederivation
from trialalloc.live.state import Participant
from trialalloc.live.store import Snapshot, snapshot, stored_form
from trialalloc.text import quoted

CHECKS = ("chain", "projections", "draws", "derivation")
MAX_PROBLEMS = 10  # for each check: one early fault can spoil every later event


@dataclass(frozen=True)
class Check:
    status: Literal["passed", "failed", "not checked"]
    notes: list[str]  # what failed and where, or why it was not checked


@dataclass(frozen=True)
class Verification:
    ok: bool  # nothing failed
    complete: bool  # nothing went unchecked
    events: int
    decisions: int
    receipt: str
    chain: Check
    projections: Check
    draws: Check
    derivation: Check

    def __bool__(self) -> bool:
        return self.ok


def verify(database: Database, trial: str, receipts: Iterable[str]) -> Verification:
    audit = ChainAudit(trial, receipts)
    problems: dict[str, list[str]] = {check: [] for check in CHECKS}

    def report(check: str, problem: str) -> None:
        if len(problems[check]) < MAX_PROBLEMS:
            problems[check].append(problem)

    # Events are never changed, so all but this moment's reading can be done while others write.
    secret = None
    with database.transaction(write=False) as connection:
        stored, last = snapshot(connection, trial), chain.last_sequence(connection, trial)
        for sequence in chain.stray_texts(connection, trial, last):
            report("projections", f"trialalloc_texts has a reason for no event: {sequence!r}.")
        with suppress(DatabaseError):
            secret = Secret.load(connection, trial)

    rerun, events, halted = None, 0, ""
    for row in chain.stored_rows(database, trial, last):
        events += 1
        event, faults = audit.read(row)
        if event and not halted:
            try:
                if rerun is None:
                    rerun = Rederivation(event, secret, report)
                else:
                    rerun.add(event)
            except PolicyError as error:
                report("derivation", f"Event {row.sequence}: {error}")
                event = None
            except MALFORMED as error:
                faults.append(f"Event {row.sequence} does not fit those before it: {error!r}.")
                event = None
        if event is None and not halted:
            halted = f"The record could not be followed from event {row.sequence} on."
        for fault in faults:
            report("chain", fault)
    for problem in _tail_problems(audit, stored):
        report("chain", problem)

    unchecked = dict.fromkeys(CHECKS[1:], halted or "There are no events.")
    if rerun and not halted:
        unchecked = {"derivation": rerun.why_not_derived}
        for problem in _projection_problems(stored, rerun, audit.head):
            report("projections", problem)
    checks = {name: _check(problems[name], unchecked.get(name)) for name in CHECKS}
    statuses = {check.status for check in checks.values()}
    return Verification(
        ok="failed" not in statuses,
        complete="not checked" not in statuses,
        events=events,
        decisions=rerun.decisions if rerun else 0,
        receipt=audit.head.receipt,
        **checks,
    )


def _check(problems: list[str], why_unchecked: str | None) -> Check:
    if problems:
        return Check("failed", problems)
    return Check("not checked", [why_unchecked]) if why_unchecked else Check("passed", [])


def _tail_problems(audit: ChainAudit, stored: Snapshot) -> Iterator[str]:
    yield from audit.unmet_receipts()
    last, expected = audit.head.sequence, stored.trial[0] if stored.trial else 1
    if isinstance(expected, int) and expected > last:
        yield f"Event {last + 1} is missing: the trial had reached event {expected}."


def _projection_problems(stored: Snapshot, rerun: Rederivation, head: Head) -> Iterator[str]:
    if stored.trial is None:
        yield "The trial's row in trialalloc_trials is missing."
    elif stored.trial[:2] != head:
        yield f"trialalloc_trials does not point to the last event, which is event {head.sequence}."
    elif stored.trial[2] != (state := canonical(vars(rerun.state))):
        yield f"The totals in trialalloc_trials differ from the events', which are {state}."
    for key, participant in rerun.participants.items():
        row, name = stored.participants.get(key), quoted(participant.participant)
        if row is None:
            yield f"{name} is missing from trialalloc_participants."
            continue
        for column, found, value in zip(
            Participant._fields, row, stored_form(participant).values(), strict=True
        ):
            if found != value:
                yield (
                    f"{name} has {column} {found!r} in trialalloc_participants, "
                    f"but the events give {value!r}."
                )
    for key in stored.participants.keys() - rerun.participants.keys():
        yield f"{quoted(str(key))} is in trialalloc_participants, but no event allocates them."
    if rerun.decider:
        memory = stored.memory
        if (memory is not None) != rerun.memory_is_stored or (
            memory and not rerun.decider.remembers(memory, PROBABILITY_TOLERANCE)
        ):
            yield "The policy's memory in trialalloc_memory is not what the events give."
