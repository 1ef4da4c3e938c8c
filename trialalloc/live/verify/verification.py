"""Verifying a trial: its chain, its projections, its draws and the derivation of its decisions."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from trialalloc.errors import BusyError, DatabaseError, PolicyError
from trialalloc.ledger import chain
from trialalloc.ledger.audit import MALFORMED, ChainAudit
from trialalloc.ledger.bundle import Bundle
from trialalloc.ledger.events import Event
from trialalloc.ledger.secret import NO_KEY, KeyFile, Secret, read_key
from trialalloc.ledger.storage import storage_problems
from trialalloc.live.access import sees_arms
from trialalloc.live.context import Context
from trialalloc.live.state.totals import OVER, damage_marked_in
from trialalloc.live.storage.record import manifest_faults
from trialalloc.live.storage.snapshot import Snapshot
from trialalloc.live.verify.projections import projection_problems
from trialalloc.live.verify.rederivation import Rederivation
from trialalloc.remedies import in_plain_words, worded

FROM_EVENTS = ("projections", "draws", "derivation")
CHECKS = ("chain", "storage", *FROM_EVENTS)
MAX_PROBLEMS = 10  # for each check: one early fault can spoil every later event
SEALED = (
    "The draws were not checked against the secret, which joins a bundle only once the trial is "
    "closed."
)

# Given whether the trial is keyed: its secret, or why that cannot be had, or None if it is damaged.
SecretFinder = Callable[[bool], Secret | str | None]


@dataclass(frozen=True)
class Check:
    status: Literal["passed", "failed", "not checked", "not applicable"]
    notes: list[str]  # what failed and where, or why it was not checked


@dataclass(frozen=True)
class Verification:
    ok: bool  # nothing failed
    complete: bool  # nothing went unchecked
    verified: bool  # nothing failed, and no check was left undone for want of a plugin or a key
    events: int
    decisions: int
    receipt: str
    chain: Check
    storage: Check
    projections: Check
    draws: Check
    derivation: Check

    def __bool__(self) -> bool:
        return self.verified


def verify_trial(context: Context, receipts: Iterable[str]) -> Verification:
    context.require_committed()
    try:
        in_detail = context.unblinded is not None and sees_arms(context, "verify")
    except DatabaseError:  # A damaged trial is still checked, and says itself if it is blinded.
        in_detail = False
    inquiry = _Inquiry(context.name, receipts, in_detail, context.is_pooled)
    for problem in storage_problems(context.database):
        inquiry.add("storage", problem)
    try:
        _follow_stored(inquiry, context.snapshot(), context.key_file)
    except BusyError:
        raise
    except DatabaseError as error:
        if not inquiry.problems["storage"]:
            raise
        inquiry.add("storage", error.worded(in_plain_words))
        inquiry.unchecked = {
            name: ["The tables cannot be read."] for name in ("chain", *FROM_EVENTS)
        }
    return inquiry.conclusion()


def _follow_stored(inquiry: _Inquiry, stored: Snapshot, key_file: KeyFile) -> None:
    trial = stored.trial
    totals = stored.totals
    if totals and (mark := damage_marked_in(totals["state"])):
        inquiry.add("chain", mark)

    def secret_for(keyed: bool) -> Secret | str | None:
        key = read_key(key_file) if keyed else None
        if keyed and key is None:
            return worded(NO_KEY, in_plain_words)
        with suppress(DatabaseError):
            return Secret.of(trial, stored.secret_part, key)
        return None

    if rerun := inquiry.follow(stored.events(), secret_for, totals["sequence"] if totals else 1):
        for place, problem in projection_problems(stored, rerun, inquiry.audit.head):
            inquiry.report("projections", place, problem)


def verify_bundle(file: str | os.PathLike[str], receipts: Iterable[str] = ()) -> Verification:
    """Check an inspection bundle, which needs no database.

    Args:
        file: The .zip that `Trial.export` wrote.
        receipts: Receipts kept elsewhere, whose events must be in it.

    Returns:
        The result of each check. A fault in the events is a failed check, not a refusal.

    Raises:
        InvalidInputError: The file is not a bundle, or a receipt is malformed.
    """
    bundle = Bundle.open(file)
    inquiry = _Inquiry(bundle.trial, receipts, in_detail=False)
    secret = SEALED if bundle.secret is None else Secret(bundle.trial, bundle.secret)
    rerun = inquiry.follow(bundle.rows(), lambda _: secret, bundle.events)
    for fault in manifest_faults(bundle, inquiry.audit.head.sequence):
        inquiry.add("chain", fault)
    is_closed = rerun is not None and rerun.fold.state.phase in OVER
    if is_closed and bundle.secret is None:
        inquiry.add("draws", "The trial is closed, but its secret has been taken out.")
    if rerun and not is_closed and bundle.secret is not None:
        inquiry.add("chain", "It has the secret, but the trial never closes: its tail was cut.")
    only_events = Check("not applicable", ["A bundle holds only the events."])
    return inquiry.conclusion(storage=only_events, projections=only_events)


class _Inquiry:
    def __init__(
        self, trial: str, receipts: Iterable[str], in_detail: bool, is_pooled: bool = False
    ) -> None:
        self.audit = ChainAudit(trial, [receipts] if isinstance(receipts, str) else receipts or ())
        self.problems: dict[str, list[str]] = {check: [] for check in CHECKS}
        self.unchecked: dict[str, list[str]] = {}
        self._in_detail = in_detail
        self._is_pooled = is_pooled
        self._events = 0
        self._decisions = 0

    def report(self, check: str, place: str, problem: str) -> None:
        problem = problem if self._in_detail else "it is wrong, in a way that could unblind"
        self.add(check, f"{place}: {problem}.")

    def follow(
        self, rows: Iterable[chain.Row], secret_for: SecretFinder, expected: object
    ) -> Rederivation | None:
        """Check each event. Return what they add up to, if they could all be followed."""
        rerun, halted = None, ""
        for row in rows:
            self._events += 1
            event, faults = self.audit.read(row)
            for fault in faults:
                self.add("chain", fault)
            try:
                if event and not halted:
                    rerun = rerun or self._begin(event, secret_for)
                    rerun.add(event)
                    self._decisions = rerun.decisions
                    continue
            except PolicyError as error:
                self.report(
                    "derivation", f"Event {row.sequence}", error.worded(in_plain_words).rstrip(".")
                )
            except MALFORMED as error:
                self.report(
                    "chain", f"Event {row.sequence} does not fit those before it", repr(error)
                )
            halted = halted or f"The record could not be followed from event {row.sequence} on."
        for problem in self.audit.loose_ends(expected):
            self.add("chain", problem)
        if halted or rerun is None:
            self.unchecked = {name: [halted or "There are no events."] for name in FROM_EVENTS}
            return None
        self.unchecked["derivation"] = rerun.why_not_derived
        return rerun

    def conclusion(self, **settled: Check) -> Verification:
        checks = {name: self._check(name) for name in CHECKS} | settled
        statuses = {check.status for check in checks.values()}
        undone = [note for notes in self.unchecked.values() for note in notes if note != SEALED]
        return Verification(
            ok="failed" not in statuses,
            complete="not checked" not in statuses,
            verified="failed" not in statuses and not undone,
            events=self._events,
            decisions=self._decisions,
            receipt=self.audit.head.receipt,
            **checks,
        )

    def _begin(self, created: Event, secret_for: SecretFinder) -> Rederivation:
        self._in_detail |= created.data["protocol"]["blinded"] is False and not self._is_pooled
        secret = secret_for(created.data["keyed"])
        if isinstance(secret, str):
            self.unchecked["draws"], secret = [secret], None
        elif secret is None or secret.commitment != created.data["commitment"]:
            wrong = "The key is wrong, or the" if created.data["keyed"] else "The"
            self.add(
                "draws", f"{wrong} secret is missing, or is not the one that event 1 committed to."
            )
            secret = None
        return Rederivation(secret, self.report)

    def add(self, check: str, problem: str) -> None:
        if len(self.problems[check]) < MAX_PROBLEMS:
            self.problems[check].append(problem)

    def _check(self, name: str) -> Check:
        if self.problems[name]:
            return Check("failed", self.problems[name])
        if notes := self.unchecked.get(name):
            return Check("not checked", notes)
        return Check("passed", self.audit.remarks[:MAX_PROBLEMS] if name == "chain" else [])
