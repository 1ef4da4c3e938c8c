"""Taking in a pack list, or making one for the packer."""

import random
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from typing import Any

from trialalloc import checks
from trialalloc.errors import ConflictError, InvalidInputError
from trialalloc.files import File, plain_file
from trialalloc.ledger import schema
from trialalloc.live.access import require_unblinded, sees_arms
from trialalloc.live.commands.importing import Confirm, refusal, require_listed
from trialalloc.live.commands.packs import MAX_PACKS, ratio_of, require_packs
from trialalloc.live.context import Context
from trialalloc.live.dates import now
from trialalloc.live.events.packs import PacksListed
from trialalloc.live.results import Import
from trialalloc.live.storage.store import Store
from trialalloc.live.typed_in import clean_reason
from trialalloc.records.lists import read_pack_list
from trialalloc.records.writing import write_table
from trialalloc.text import clean_name, fold

COLUMNS = ("pack", "arm", "lot", "expiry")
FIRST_NUMBER = 10_001
ROUNDS_IN_A_BLOCK = 5  # So any long run of numbers has every arm, and a short one tells nothing.


def import_packs(
    context: Context,
    source: Any,
    reading: Mapping[str, Any],
    reason: str,
    confirm: Confirm,
    actor: str | None,
) -> Import:
    reason = clean_reason(reason)
    require_unblinded(context, "importing packs")
    with context.reading() as store:
        _require_ready(context, store)
    rows, notes = read_pack_list(source, store.protocol, MAX_PACKS, **reading)
    sees_arms(context, "importing packs")
    with context.reading() as store:
        preview = _survey(store, rows, notes)
    if not confirm(preview):
        return preview
    if preview.conflicting:
        raise refusal("conflicting", preview.conflicting, "A listed pack is never changed.")
    if not preview.new:
        return preview
    with context.writing(actor) as store:
        if _survey(store, rows, notes) != preview:
            raise ConflictError("The record has changed since the preview. Import it again.")
        new = set(preview.new)
        event = store.record(PacksListed(len(new), [r for r in rows if r[0] in new]), reason)
    return replace(preview, receipt=event.receipt)


def generate_packs(
    context: Context,
    count: int,
    expiry: date | str,
    lot: str,
    file: File | None,
    listed: int | None,
    reason: str,
    actor: str | None,
) -> Import:
    reason = clean_reason(reason)
    count = checks.count(count, "count", 1, MAX_PACKS)
    lot = clean_name(lot, "lot") if lot else ""
    try:
        last_day = date.fromisoformat(str(expiry)).isoformat()
    except ValueError:
        raise InvalidInputError(
            f"The expiry must be a date such as 2028-03-31, not {expiry!r}."
        ) from None
    if last_day < now()[:10]:
        raise InvalidInputError(f"The expiry, {last_day}, has passed.")
    if file is not None and plain_file(file).exists():
        raise ConflictError(f"{file} exists, and may be an earlier batch's list. Name another.")
    require_unblinded(context, "a pack list")
    sees_arms(context, "generating packs")
    with context.writing(actor) as store:
        _require_ready(context, store)
        require_listed(listed, store.state.packs, "packs")
        arms = _shuffled(ratio_of(store.protocol, store.state.kept(store.protocol)), count)
        taken = [int(pack.key) for pack in store.packs.every() if pack.key.isdecimal()]
        first = max([FIRST_NUMBER - 1, *taken]) + 1
        rows = [[str(number), arm, lot, last_day] for number, arm in enumerate(arms, first)]
        event = store.record(PacksListed(len(rows), rows), reason)
        if file is not None:  # If it cannot be written, nothing is listed.
            write_table([dict(zip(COLUMNS, row, strict=True)) for row in rows], file)
    return Import([], {}, Counter(arms), [row[0] for row in rows], receipt=event.receipt)


def _shuffled(ratio: dict[str, int], count: int) -> list[str]:
    """The count is rounded up, to keep the ratio."""
    one_round = [arm for arm, share in ratio.items() for _ in range(share)]
    rounds = -(-count // len(one_round))
    blocks = max(rounds // ROUNDS_IN_A_BLOCK, 1)
    arms = []
    for block in range(blocks):
        own = one_round * len(range(block, rounds, blocks))
        arms += random.SystemRandom().sample(own, len(own))
    return arms


def _require_ready(context: Context, store: Store) -> None:
    require_packs(store.protocol)
    schema.require_current(context.database, store.connection)


def _survey(store: Store, rows: list[list[str]], notes: list[str]) -> Import:
    found = Import(list(notes), {}, Counter())
    known = store.packs.find(row[0] for row in rows)
    arms_by_expiry = defaultdict(set)
    for name, arm, lot, expiry in rows:
        arms_by_expiry[expiry].add(arm)
        if (pack := known.get(fold(name))) is None:
            found.new.append(name)
            found.counts[arm] += 1
        elif (pack.arm, pack.lot, pack.expiry) == (arm, lot, expiry):
            found.unchanged.append(name)
        else:
            before = ", ".join(filter(None, [pack.arm, pack.lot, pack.expiry]))
            after = ", ".join(filter(None, [arm, lot, expiry]))
            found.conflicting[name] = f"listed as {before}, but the file has {after}"
            found.unsettled.append(name)
    telling = sorted(day for day, arms in arms_by_expiry.items() if len(arms) == 1)
    if store.protocol.blinded and telling:
        found.notes.append(f"Only one arm expires on {telling[0]}, so its labels could unblind.")
    return found
