"""Comparing the stored projections with what the events give."""

import json
from collections.abc import Iterator
from typing import Any

from trialalloc.ledger import tables
from trialalloc.ledger.audit import MALFORMED
from trialalloc.ledger.events import Head, canonical
from trialalloc.live.rederivation import PROBABILITY_TOLERANCE, Rederivation
from trialalloc.live.snapshot import Snapshot
from trialalloc.live.state import State
from trialalloc.live.store import Memory, stored_form
from trialalloc.text import quoted


def projection_problems(
    stored: Snapshot, rerun: Rederivation, tokens: dict[str, dict[str, Any]], head: Head
) -> Iterator[tuple[str, str]]:
    """Each one's place, and what is wrong there."""
    for row in stored.tables[tables.texts]:
        if not (isinstance(row.sequence, int) and 1 <= row.sequence <= stored.last):
            yield tables.texts.name, f"it has a reason for no event, {row.sequence!r}"
    totals, state = next(iter(stored.tables[tables.trials]), None), rerun.fold.state
    if totals is None:
        yield tables.trials.name, "the trial's row is missing"
    elif (totals.sequence, totals.hash) != head:
        yield tables.trials.name, f"it does not point to the last event, which is {head.sequence}"
    elif not _holds(totals.state, state):
        yield tables.trials.name, f"its totals differ from the events', {canonical(vars(state))}"
    people = ((key, stored_form(person)) for key, person in rerun.fold.people.items())
    yield from _differences(stored, tables.participants, "key", "participant", people)
    yield from _differences(stored, tables.tokens, "digest", "name", iter(tokens.items()))
    if rerun.decider:
        memory = next((Memory(r.sequence, r.numbers) for r in stored.tables[tables.memory]), None)
        if (memory is not None) != rerun.memory_is_stored or (
            memory and not rerun.decider.remembers(memory, PROBABILITY_TOLERANCE)
        ):
            yield tables.memory.name, "the policy's memory is not what the events give"


def _holds(stored: str, state: State) -> bool:
    """Not byte for byte, so that a later release can add to the state."""
    try:
        return State(**json.loads(stored)) == state
    except MALFORMED:
        return False


def _differences(
    stored: Snapshot,
    table: Any,
    key: str,
    name: str,
    expected: Iterator[tuple[str, dict[str, Any]]],
) -> Iterator[tuple[str, str]]:
    rows = {getattr(row, key): row for row in stored.tables[table]}
    for identity, values in expected:
        if (row := rows.pop(identity, None)) is None:
            yield f"{quoted(values[name])} in {table.name}", "the row is missing"
        elif (found := row._asdict()) != values | {"trial": stored.trial}:
            for column in (column for column in values if found[column] != values[column]):
                problem = (
                    f"its {column} is {found[column]!r}, but the events give {values[column]!r}"
                )
                yield f"{quoted(values[name])} in {table.name}", problem
    for row in rows.values():
        yield f"{quoted(str(getattr(row, name)))} in {table.name}", "no event made this row"
