"""Putting a backup to use, and taking back the allocations that it lacks."""

from collections.abc import Iterable
from typing import Any

from trialalloc.errors import ConflictError, DamagedError, InvalidInputError
from trialalloc.ledger import chain
from trialalloc.ledger.audit import head_of
from trialalloc.ledger.events import Event, Head
from trialalloc.ledger.secret import Secret, number_in
from trialalloc.live import kinds
from trialalloc.live.draws import code_for, policy_uniforms
from trialalloc.live.store import Store
from trialalloc.live.verification import Verification
from trialalloc.text import fold, quoted


def require_sound(verification: Verification) -> None:
    """Damaged projections do not matter, since a restore works them out again."""
    for check in (verification.chain, verification.draws, verification.derivation):
        if check.status == "failed":
            raise DamagedError(
                f"Nothing was restored: the backup fails verification. {check.notes[0]}"
            )


def record_gap(store: Store, receipts: Iterable[str], reason: str | None) -> None:
    """Record how far the original had gone, by the latest receipt that is not in the backup."""
    kept, heads = store.state.copied_at or 0, sorted(map(head_of, receipts))
    lost = [head for head in heads if not _holds(store, head)]
    if lost and lost[0].sequence <= kept:
        raise ConflictError(
            f"Nothing was restored: the backup's event {lost[0].sequence} is not the one that the "
            "receipt was issued for. Check that both are this trial's."
        )
    last = lost[-1].receipt if lost else None
    store.record(kinds.RESTORED, {"kept": kept, "lost_to": last, "checked": bool(heads)}, reason)


def _holds(store: Store, head: Head) -> bool:
    if not 1 <= head.sequence <= store.head.sequence:
        return False
    return chain.event_at(store.connection, store.trial, head.sequence).receipt == head.receipt


def take_back(
    store: Store, secret: Secret, lost: dict[str, Any], purposes: Iterable[str], reason: str | None
) -> Event:
    """Enter an allocation from its `participant`, `factors`, `code` and date `at`.

    Only one arm gives that code, so nobody need see it. `purposes` are those of the policy's own
    random numbers, which are given again so that a block goes on as it had begun.
    """
    state, name, code = store.state, lost["participant"], fold(lost["code"]).upper()
    if not state.restores and state.copied_at is None:
        raise ConflictError("The trial has not been restored, so no allocation has been lost.")
    if not state.binds_codes:
        raise ConflictError(
            "This trial was started by release 0.1.0, whose codes do not fix the arm. Have the "
            "pharmacy enter each lost allocation from its dispensing list."
        )
    number = number_in(code) or 0
    arms = [
        arm
        for arm in store.charter.protocol.arms
        if code_for(secret, state, number, lost | {"arm": arm}) == code
    ]
    if len(arms) != 1:
        raise InvalidInputError(
            f"{quoted(code)} is not a code that was issued to {quoted(name)} with those factors. "
            "Check all three against the site's record, with the levels as first given. If an arm "
            "was added since the backup, restore without it, amend, and then recover it."
        )
    data = lost | {"arm": arms[0], "number": state.allocated + 1, "code": code, "recovered": True}
    data["policy_uniforms"] = policy_uniforms(secret, purposes, number)
    return store.record(kinds.ENTERED, data, reason)
