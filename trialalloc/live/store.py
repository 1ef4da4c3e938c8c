"""A trial's projections, read and written in the same transaction as its events."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import sqlalchemy as sa

from trialalloc.errors import ConflictError, DatabaseError, NotFoundError
from trialalloc.ledger import chain
from trialalloc.ledger.events import NO_PREVIOUS, Event, Head, canonical
from trialalloc.ledger.tables import memory, participants, trials
from trialalloc.live import kinds
from trialalloc.live.blinding import Blind
from trialalloc.live.charter import Charter
from trialalloc.live.participant import Participant, as_recorded, rewrites_history
from trialalloc.live.state import State
from trialalloc.protocol.outcomes import PENDING
from trialalloc.text import clean_name, fold, quoted

_TRIAL = sa.bindparam("name", type_=sa.Text)
_READ_STATE = sa.select(trials).where(trials.c.trial == _TRIAL)
_LOCK_STATE = _READ_STATE.with_for_update()
_WRITE_STATE = sa.update(trials).where(trials.c.trial == _TRIAL)
_COLUMNS = [participants.c[name] for name in Participant._fields]
_EVERYONE = sa.select(*_COLUMNS).where(participants.c.trial == _TRIAL)
_IS_SUBJECT = participants.c.key == sa.bindparam("subject")
_FIND = _EVERYONE.where(_IS_SUBJECT)
_CODED = _EVERYONE.where(participants.c.code == sa.bindparam("code"))
_UNBLINDED = _EVERYONE.where(participants.c.flags.contains(f'"{kinds.UNBLINDED}":'))
_CHANGED = _EVERYONE.where(participants.c.changed_in > sa.bindparam("after"))
_WAITING = _EVERYONE.where(participants.c.outcome == PENDING).order_by(participants.c.number)
_ADD = sa.insert(participants)
_CHANGE = sa.update(participants).where(participants.c.trial == _TRIAL, _IS_SUBJECT)
_AS_STORED = sa.type_coerce(memory.c.numbers, sa.types.NullType)  # even if it is no longer bytes
_RECALL = sa.select(memory.c.sequence, _AS_STORED).where(memory.c.trial == _TRIAL)
_FORGET = sa.delete(memory).where(memory.c.trial == _TRIAL)
_REVISE = sa.update(memory).where(memory.c.trial == _TRIAL)
_REMEMBER = sa.insert(memory)
_ENCODED = ("factors", "uniforms", "flags")


class Memory(NamedTuple):
    """A policy's memory, as it stood after one event."""

    sequence: int
    numbers: bytes


class Store:
    """One trial, within one transaction. It takes the trial's lock if there is an `actor`."""

    def __init__(self, connection: sa.Connection, trial: str, actor: str | None) -> None:
        self.connection, self.trial, self.actor = connection, trial, actor or ""
        row = self._run(_LOCK_STATE if actor else _READ_STATE).first()
        if row is None:
            raise DatabaseError("The trial's running totals are missing. Run: trialalloc verify")
        self.recorded: list[Event] = []
        self.head = Head(row.sequence, row.hash)
        self.state = State.load(row.state)
        if type(row.sequence) is not int or (row.sequence and not self.state.counts):
            raise ValueError("the running totals are damaged")

    @classmethod
    def begin(cls, connection: sa.Connection, trial: str, actor: str) -> "Store":
        empty = {"trial": trial, "sequence": 0, "hash": NO_PREVIOUS, "state": State().stored()}
        connection.execute(sa.insert(trials), empty)
        return cls(connection, trial, actor)

    def follow(self, charter: Charter) -> None:
        """Take on the protocol in force."""
        self.charter = charter
        self.state.outcome = charter.protocol.outcome

    def record(
        self,
        kind: str,
        data: dict[str, Any],
        reason: str | None = None,
        subject: Participant | None = None,
    ) -> Event:
        """Append an event, and bring the projections up to date with it."""
        if self.state.phase == kinds.LOCKED and not self.state.allows(kind):
            raise ConflictError("The trial is locked, so its record cannot be changed.")
        data = data if subject is None else {"participant": subject.participant, **data}
        event, self.head = chain.append(
            self.connection, self.trial, self.head, self.actor, kind, data, reason
        )
        self.recorded.append(event)
        person = self.state.apply(event, subject, self.everyone)
        if subject is not None and person is not None:
            self._run(_CHANGE, subject=subject.key, **stored_form(person))
        elif person is not None:
            self.connection.execute(_ADD, stored_form(person) | {"trial": self.trial})
        if rewrites_history(event, subject, person):  # the next allocation builds it again
            self._run(_FORGET)
        return event

    def finish(self) -> None:
        if self.recorded:
            self._run(_WRITE_STATE, **self.head._asdict(), state=self.state.stored())

    def event(self, sequence: int) -> Event:
        return chain.event_at(self.connection, self.trial, sequence)

    def allocation_of(self, person: Participant) -> Event:
        event = self.event(person.allocated_in)
        if event.kind not in kinds.ENROLMENTS or fold(event.data["participant"]) != person.key:
            raise ValueError(f"event {event.sequence} does not allocate {person.participant!r}")
        return event

    def find(self, participant: str) -> Participant | None:
        return next(self._people(_FIND, subject=fold(participant)), None)

    def with_code(self, code: str) -> Participant | None:
        return next(self._people(_CODED, code=fold(code).upper()), None)

    def as_recorded(self, participant: str) -> Participant:
        """Return someone as the hashed events give them, since no trigger guards their row."""
        row = self.require(participant)
        person = as_recorded(chain.events_about(self.connection, self.trial, row.participant))
        if person is None or person.key != row.key or person.changed_in < row.changed_in:
            raise ValueError("their row is not theirs, or one of their events has gone")
        return person

    def given_pack_of(self, owner: Participant) -> list[Participant]:
        naming = f'"pack":{canonical(owner.participant)}'
        found = self._people(
            _EVERYONE.where(participants.c.flags.contains(naming, autoescape=True))
        )
        return [p for p in found if p.flags[kinds.RECEIVED]["pack"] == owner.participant]

    def shown(self, event: Event) -> Event:
        """Return the event as anyone may see it."""
        return self.blind(event.reason is not None).event(event) if self.is_blinded else event

    def blind(self, reads_reasons: bool = True) -> Blind:
        is_sought = reads_reasons and self.state.flags.get(kinds.UNBLINDED)
        return Blind(self.charter.protocol, self._people(_UNBLINDED) if is_sought else ())

    @property
    def is_blinded(self) -> bool:
        return self.charter.protocol.blinded

    def require(self, participant: str) -> Participant:
        # No nearest match is offered: it could steer an outcome to the wrong person.
        if (found := self.find(participant := clean_id(participant))) is None:
            raise NotFoundError(
                f"{quoted(participant)} has not been allocated in {quoted(self.trial)}. "
                "Check the id against: trialalloc log"
            )
        return found

    def everyone(self) -> Iterator[Participant]:
        return self._people(_EVERYONE)

    def waiting(self) -> Iterator[Participant]:
        return self._people(_WAITING)

    def changed_since(self, sequence: int, limit: int | None = None) -> Iterator[Participant]:
        return self._people(_CHANGED.limit(limit) if limit else _CHANGED, after=sequence)

    def events_after(self, sequence: int) -> list[Event]:
        return chain.events_after(self.connection, self.trial, sequence)

    def recall(self) -> Memory | None:
        row = self._run(_RECALL).first()
        return None if row is None else Memory(*row)

    def remember(self, current: Memory) -> None:
        if not self._run(_REVISE, **current._asdict()).rowcount:
            self.connection.execute(_REMEMBER, current._asdict() | {"trial": self.trial})

    def _people(self, query: sa.Executable, **values: object) -> Iterator[Participant]:
        """The rows are fetched at once, and can be decoded after the transaction has ended."""
        return map(_decoded, self._run(query, **values).all())

    def _run(self, statement: sa.Executable, **values: object) -> sa.CursorResult[*tuple[Any, ...]]:
        return self.connection.execute(statement, values | {"name": self.trial})


def _decoded(row: Any) -> Participant:
    decoded = {name: json.loads(getattr(row, name)) for name in _ENCODED}
    return Participant(*row)._replace(**decoded)


def clean_id(text: object) -> str:
    return clean_name(text, "participant's id")


def stored_form(person: Participant) -> dict[str, Any]:
    row = person._asdict()
    for name in _ENCODED:
        row[name] = canonical(row[name]) if row[name] else "{}"
    return row
