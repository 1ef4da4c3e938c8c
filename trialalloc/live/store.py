"""A trial's projections, read and written in the same transaction as its events."""

import json
from typing import Any, NamedTuple

import sqlalchemy as sa

from trialalloc.errors import DatabaseError, NotFoundError
from trialalloc.ledger import chain
from trialalloc.ledger.events import NO_PREVIOUS, Event, Head, canonical
from trialalloc.ledger.tables import memory, participants, trials
from trialalloc.live.state import ALLOCATED, CORRECTED, Participant, State
from trialalloc.text import fold, quoted

_TRIAL = sa.bindparam("name", type_=sa.Text)
_READ_STATE = sa.select(trials).where(trials.c.trial == _TRIAL)
_LOCK_STATE = _READ_STATE.with_for_update()
_WRITE_STATE = sa.update(trials).where(trials.c.trial == _TRIAL)
_COLUMNS = [participants.c[name] for name in Participant._fields]
_EVERYONE = sa.select(*_COLUMNS).where(participants.c.trial == _TRIAL)
_IS_SUBJECT = participants.c.key == sa.bindparam("subject")
_FIND = _EVERYONE.where(_IS_SUBJECT)
_CHANGED = _EVERYONE.where(participants.c.changed_in > sa.bindparam("after"))
_ADD = sa.insert(participants)
_CHANGE = sa.update(participants).where(participants.c.trial == _TRIAL, _IS_SUBJECT)
_AS_STORED = sa.type_coerce(memory.c.numbers, sa.types.NullType)  # even if it is no longer bytes
_RECALL = sa.select(memory.c.sequence, _AS_STORED).where(memory.c.trial == _TRIAL)
_FORGET = sa.delete(memory).where(memory.c.trial == _TRIAL)
_REMEMBER = sa.insert(memory)


class Memory(NamedTuple):
    """A policy's memory, as it stood after one event."""

    sequence: int
    numbers: bytes


class Snapshot(NamedTuple):
    """The projections exactly as stored, for `verify` to compare."""

    trial: tuple[int, str, str] | None
    participants: dict[str, tuple[Any, ...]]
    memory: Memory | None


class Store:
    """One trial, within one transaction."""

    def __init__(self, connection: sa.Connection, trial: str, *, lock: bool) -> None:
        self.connection, self.trial = connection, trial
        row = self._run(_LOCK_STATE if lock else _READ_STATE).first()
        if row is None:
            raise DatabaseError("The trial's running totals are missing. Run: trialalloc verify")
        self.recorded: list[Event] = []
        self.head = Head(row.sequence, row.hash)
        self.state = State(**json.loads(row.state))
        if self.head.sequence and not self.state.counts:
            raise ValueError("the running totals are empty")

    @classmethod
    def begin(cls, connection: sa.Connection, trial: str) -> "Store":
        empty = {"trial": trial, "sequence": 0, "hash": NO_PREVIOUS, "state": "{}"}
        connection.execute(sa.insert(trials), empty)
        return cls(connection, trial, lock=True)

    def record(
        self,
        kind: str,
        data: dict[str, Any],
        actor: str,
        subject: Participant | None = None,
        reason: str | None = None,
    ) -> tuple[Event, Participant | None]:
        """Append an event, and bring the projections up to date with it."""
        event, self.head = chain.append(
            self.connection, self.trial, self.head, actor, kind, data, reason
        )
        self.recorded.append(event)
        changed = self.state.apply(event, subject)
        self._run(_WRITE_STATE, **self.head._asdict(), state=canonical(vars(self.state)))
        if changed is not None:
            row = stored_form(changed)
            if subject is None:
                self.connection.execute(_ADD, row | {"trial": self.trial})
            else:
                self._run(_CHANGE, subject=subject.key, **row)
        if kind == CORRECTED:  # the next allocation rebuilds it from the corrected history
            self._run(_FORGET)
        return event, changed

    def event(self, sequence: int) -> Event:
        return chain.event_at(self.connection, self.trial, sequence)

    def allocation_of(self, person: Participant) -> Event:
        event = self.event(person.allocated_in)
        if event.kind != ALLOCATED or fold(event.data["participant"]) != person.key:
            raise ValueError(f"event {event.sequence} does not allocate {person.participant!r}")
        return event

    def find(self, participant: str) -> Participant | None:
        row = self._run(_FIND, subject=fold(participant)).first()
        return None if row is None else _participant(row)

    def require(self, participant: str) -> Participant:
        # No nearest match is offered: it could steer an outcome to the wrong person.
        if (found := self.find(participant)) is None:
            raise NotFoundError(
                f"{quoted(participant)} has not been allocated in {quoted(self.trial)}. "
                "Check the id against: trialalloc log"
            )
        return found

    def changed_since(self, sequence: int) -> list[Participant]:
        return [_participant(row) for row in self._run(_CHANGED, after=sequence)]

    def recall(self) -> Memory | None:
        row = self._run(_RECALL).first()
        return None if row is None else Memory(*row)

    def remember(self, current: Memory) -> None:
        self._run(_FORGET)
        self.connection.execute(_REMEMBER, current._asdict() | {"trial": self.trial})

    def _run(self, statement: sa.Executable, **values: object) -> sa.Result[*tuple[Any, ...]]:
        return self.connection.execute(statement, values | {"name": self.trial})


def snapshot(connection: sa.Connection, trial: str) -> Snapshot:
    state, everyone, recalled = (
        connection.execute(query, {"name": trial}).all()
        for query in (_READ_STATE, _EVERYONE, _RECALL)
    )
    return Snapshot(
        trial=next(((row.sequence, row.hash, row.state) for row in state), None),
        participants={row.key: tuple(row) for row in everyone},
        memory=next((Memory(*row) for row in recalled), None),
    )


def stored_form(participant: Participant) -> dict[str, Any]:
    encoded = {name: canonical(getattr(participant, name)) for name in ("factors", "uniforms")}
    return participant._asdict() | encoded


def _participant(row: chain.Row) -> Participant:
    return Participant(*row)._replace(
        factors=json.loads(row.factors), uniforms=json.loads(row.uniforms)
    )
