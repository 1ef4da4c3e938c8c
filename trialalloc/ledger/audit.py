"""Checks that stored events form the chain that was written."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from trialalloc.errors import DatabaseError, InvalidInputError
from trialalloc.ledger.chain import Row, read_body
from trialalloc.ledger.events import NO_PREVIOUS, Event, Head, digest, event_of, salted_digest
from trialalloc.text import quoted

# What reading an event that somebody has edited can raise.
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)


class ChainAudit:
    """Feed it every row in order, then ask for `loose_ends`."""

    def __init__(self, trial: str, receipts: Iterable[str]) -> None:
        self.trial = trial
        self.head = Head(0, NO_PREVIOUS)
        self._receipts = {_head_of(receipt) for receipt in receipts}
        self._erased: set[int] = set()  # events whose reasons have gone, with no redaction so far

    def read(self, row: Row) -> tuple[Event | None, list[str]]:
        """The event, if it can be read at all, and whatever is wrong with it."""
        if not isinstance(row.sequence, int):
            return None, [
                f"An event after event {self.head.sequence} is numbered {row.sequence!r}."
            ]
        before, self.head = self.head, Head(row.sequence, row.hash)
        self._receipts.discard(self.head)
        try:
            body = read_body(row)
            problems = list(self._faults(row, body, before))
            return event_of(body, row.hash, row.text), problems
        except DatabaseError as error:
            return None, [str(error)]
        except MALFORMED:
            return None, [f"Event {row.sequence} cannot be read."]

    def intact(self, rows: Iterable[Row], expected: int) -> Iterator[Event]:
        """The events; or a refusal, if the chain has any fault."""
        for event, faults in map(self.read, rows):
            if event is None or faults:
                raise InvalidInputError(f"The record is damaged. {faults[0]}")
            yield event
        for fault in self.loose_ends(expected):
            raise InvalidInputError(f"The record is damaged. {fault}")

    def loose_ends(self, expected: object) -> Iterator[str]:
        """`expected` is how many events there are said to be."""
        for sequence in sorted(self._erased):
            yield f"Event {sequence}'s reason was erased."
        for sequence, _ in sorted(self._receipts):
            if sequence > self.head.sequence:
                yield (
                    f"There is a receipt for event {sequence}, but the ledger ends at event "
                    f"{self.head.sequence}: its tail was cut, or an old copy was restored."
                )
            else:
                yield f"Event {sequence} is not the one that its receipt was issued for."
        if isinstance(expected, int) and expected > (last := self.head.sequence):
            yield f"Event {last + 1} is missing: the trial had reached event {expected}."

    def _faults(self, row: Row, body: dict[str, Any], before: Head) -> Iterator[str]:
        event = f"Event {row.sequence}"
        if row.sequence != before.sequence + 1:
            yield f"Event {before.sequence + 1} is missing: the next one stored is {row.sequence}."
        elif body["previous"] != before.hash:
            yield f"{event} does not follow from event {before.sequence}: one of them was replaced."
        if digest(row.body) != row.hash:
            yield f"{event} does not match its hash: it was edited."
        if (body["trial"], body["sequence"]) != (self.trial, row.sequence):
            origin = f"event {body['sequence']!r} of {quoted(str(body['trial']))}"
            yield f"{event} was written as {origin}: it was moved."
        if row.text is None:
            self._erased |= {row.sequence} if body["reason"] else set()
        elif body["reason"] != salted_digest(row.salt, row.text):
            yield f"{event}'s reason was edited."
        if body["kind"] == "redacted":
            if (target := body["data"]["event"]) not in self._erased:
                yield f"{event} redacts the reason for event {target!r}, but that is still there."
            self._erased.discard(target)


def _head_of(receipt: str) -> Head:
    parts = re.fullmatch(r"([0-9]{1,18})-([0-9a-f]{64})", str(receipt).strip().lower())
    if parts is None:
        raise InvalidInputError(
            f"{quoted(str(receipt))} is not a receipt: a number, a hyphen and 64 hex digits."
        )
    return Head(int(parts[1]), parts[2])
