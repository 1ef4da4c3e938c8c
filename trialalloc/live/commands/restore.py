"""Putting a backup to use, and taking back the allocations that it lacks."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from trialalloc.errors import ConflictError, DamagedError, InvalidInputError
from trialalloc.ledger.audit import head_of
from trialalloc.ledger.events import Event, Head
from trialalloc.ledger.secret import Secret, number_in
from trialalloc.live.commands.answers import allocation_shown, already_allocated, as_corrected
from trialalloc.live.commands.packs import note_taken, quarantine_after_restore
from trialalloc.live.context import Context
from trialalloc.live.dates import When, past_date
from trialalloc.live.decisions.draws import code_for, policy_uniforms
from trialalloc.live.events.allocations import Enrolment, Entered
from trialalloc.live.events.copies import Restored
from trialalloc.live.results import Allocation
from trialalloc.live.storage.copies import CopyTarget, copy_intact, new_copy
from trialalloc.live.storage.store import Store
from trialalloc.live.typed_in import Levels, clean_id, clean_reason
from trialalloc.live.verify.verification import verify_trial
from trialalloc.remedies import Action, Option
from trialalloc.text import clean_name, fold, quoted
lazy from trialalloc.records.entries import read_code_entries


class Lost(NamedTuple):
    """An allocation as a site's own record has it."""

    participant: str
    factors: dict[str, str]
    code: str
    at: str | None


def restore(
    backup: Context,
    target: CopyTarget,
    receipts: Iterable[str],
    lost: Any,
    dates: str | None,
    encoding: str | None,
    reason: str | None,
    actor: str,
) -> None:
    found = verify_trial(backup, ())
    # Damaged projections do not matter, since a restore works them out again.
    for check in (found.chain, found.draws, found.derivation):
        if check.status == "failed":
            raise DamagedError(
                f"Nothing was restored: the backup fails verification. {check.notes[0]}"
            )
    with new_copy(target, backup.name) as connection:
        store = copy_intact(connection, backup.snapshot(), actor)
        _record_gap(store, [receipts] if isinstance(receipts, str) else receipts, reason)
        if lost is not None:
            _take_back_all(backup, store, lost, dates, encoding)
        store.finish()


def recover(
    context: Context,
    participant: str,
    code: str,
    factors: Levels | None,
    at: When,
    pack: str | None,
    reason: str,
    actor: str | None,
) -> Allocation:
    participant = clean_id(participant)
    reason = clean_reason(reason)
    purposes = context.deciders(context.version).design.prepared.uniforms
    with context.writing(actor) as store:
        levels = store.protocol.levels_of(factors or {})
        date = past_date(at, "The allocation's date")
        lost = Lost(participant, levels, clean_name(code, "code"), date)
        if (earlier := store.find(participant)) is None:
            event, data = _take_back(store, context.secret(store), lost, purposes, reason)
        else:
            event, data = as_corrected(store, earlier)
            if fold(data.code) != fold(code) or earlier.factors != levels:
                raise already_allocated(event, data)
        _take_back_pack(store, participant, pack)
    return allocation_shown(context, event, data, repeated=earlier is not None)


def _record_gap(store: Store, receipts: Iterable[str], reason: str | None) -> None:
    """Record how far the original had gone, by the latest receipt that is not in the backup."""
    kept = store.state.copied_at or 0
    heads = sorted(map(head_of, receipts))
    lost = [head for head in heads if not _holds(store, head)]
    if lost and lost[0].sequence <= kept:
        raise ConflictError(
            f"Nothing was restored: the backup's event {lost[0].sequence} is not the one that the "
            "receipt was issued for. Check that both are this trial's."
        )
    store.record(Restored(kept, lost[-1].receipt if lost else None, checked=bool(heads)), reason)
    quarantine_after_restore(store)


def _holds(store: Store, head: Head) -> bool:
    is_there = 1 <= head.sequence <= store.head.sequence
    return is_there and store.event(head.sequence).receipt == head.receipt


def _take_back_all(
    backup: Context, store: Store, source: Any, dates: str | None, encoding: str | None
) -> None:
    entries = read_code_entries(source, store.protocol, dates, encoding)
    purposes = backup.deciders(store.version).design.prepared.uniforms
    secret = backup.secret(store)
    numbers = [number_in(code) or 0 for _, code, *_ in entries.rows]
    for row in sorted(range(len(numbers)), key=numbers.__getitem__):
        name, code, factors, day, pack = entries.rows[row]
        name = entries.checked(row, clean_id, name)
        date = entries.checked(row, past_date, day, "The allocation's date")
        lost = Lost(name, factors, code, date)
        if (earlier := store.find(name)) is None:
            entries.checked(row, _take_back, store, secret, lost, purposes, None)
        elif fold(earlier.code) != fold(code):
            raise already_allocated(*store.allocation_of(earlier))
        entries.checked(row, _take_back_pack, store, name, pack)


def _take_back_pack(store: Store, participant: str, name: str | None) -> None:
    """Without it, nobody could be unblinded by their pack, and it could be given again."""
    person = store.require(participant)
    if name is None:
        if store.protocol.packs and not person.packs:
            raise InvalidInputError("Name the ", Option("pack"), f" that {participant} was given.")
        return
    pack = store.pack_named(name)
    if pack is None or pack.arm != person.arm:
        raise InvalidInputError(
            f"{quoted(str(name))} is not a pack that {participant} could have been given. If it "
            "was listed since the backup, import the packer's list first."
        )
    note_taken(store, person, pack)


def _take_back(
    store: Store, secret: Secret, lost: Lost, purposes: Iterable[str], reason: str | None
) -> tuple[Event, Enrolment]:
    """Only one arm gives that code, so nobody need see it. `purposes` are those of the policy's
    own random numbers, which are given again so that a block goes on as it had begun."""
    state = store.state
    if not state.restores and state.copied_at is None:
        raise ConflictError("The trial has not been restored, so no allocation has been lost.")
    if not state.binds_codes:
        raise ConflictError(
            "This trial was started by release 0.1.0, whose codes do not fix the arm. Have the "
            "pharmacy enter each lost allocation from its dispensing list."
        )
    code = fold(lost.code).upper()
    number = number_in(code) or 0
    arms = [
        arm
        for arm in store.protocol.arms
        if code_for(secret, state, number, lost.participant, arm, lost.factors) == code
    ]
    if len(arms) > 1:  # Four letters can coincide, for one code in 500,000 for each other arm.
        raise ConflictError(
            f"By a rare chance, {quoted(code)} fits more than one arm. Have the pharmacy enter "
            f"{quoted(lost.participant)} from its dispensing list, or by their pack: ",
            Action("enter"),
        )
    if not arms:
        raise InvalidInputError(
            f"{quoted(code)} is not a code that was issued to {quoted(lost.participant)} with "
            "those factors. Check all three against the site's record, with the levels as first "
            "given. If an arm was added since the backup, restore without it, amend, and then "
            "recover it."
        )
    data = Entered(
        participant=lost.participant,
        factors=lost.factors,
        number=state.allocated + 1,
        code=code,
        arm=arms[0],
        at=lost.at,
        recovered=True,
        policy_uniforms=policy_uniforms(secret, purposes, number),
    )
    return store.record(data, reason), data
