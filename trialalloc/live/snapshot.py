"""Everything stored for a trial at one moment, but for its events, which never change."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import sqlalchemy as sa

from trialalloc.errors import DatabaseError
from trialalloc.ledger import chain, tables
from trialalloc.ledger.database import Database
from trialalloc.ledger.secret import stored_part
from trialalloc.text import fold

_SMALL = (tables.trials, tables.memory, tables.tokens, tables.texts)


@dataclass(frozen=True, repr=False)
class Snapshot:
    database: Database
    trial: str
    last: int
    secret_part: str | None
    tables: dict[sa.Table, list[Any]]

    @classmethod
    def take(cls, database: Database, trial: str, *, with_participants: bool = False) -> Self:
        with database.transaction(write=False) as connection:
            wanted = [*_SMALL, *[tables.participants] * with_participants]
            rows = {table: list(connection.execute(_as_stored(table, trial))) for table in wanted}
            last, part = chain.last_sequence(connection, trial), stored_part(connection, trial)
        return cls(database, trial, last, part, rows)

    def events(self) -> Iterator[chain.Row]:
        """With the reasons as they were, although one may since have been redacted."""
        texts = {row.sequence: (row.salt, row.text) for row in self.tables[tables.texts]}
        for row in chain.stored_rows(self.database, self.trial, self.last):
            yield chain.Row(*row[:3], *texts.get(row.sequence, (None, None)))

    def participants_now(self) -> Iterator[dict[str, Any]]:
        """A page to a transaction, so some may have changed since the snapshot."""
        table, names = tables.participants, tables.participants.c.keys()
        query = ordered = _as_stored(table, self.trial).order_by(table.c.key).limit(chain.PAGE)
        while True:
            with self.database.transaction(write=False) as connection:
                rows = connection.execute(query).all()
            yield from (dict(zip(names, row, strict=True)) for row in rows)
            if len(rows) < chain.PAGE:
                return
            query = ordered.where(table.c.key > rows[-1].key)

    def has_changed_since(self, row: dict[str, Any]) -> bool:
        """Whether a later event really is about this row's participant."""
        if not (isinstance(sequence := row["changed_in"], int) and self.last < sequence < 2**31):
            return False
        with suppress(DatabaseError), self.database.transaction(write=False) as connection:
            event = chain.event_at(connection, self.trial, sequence)
            return bool(fold(event.data.get("participant", "")) == row["key"])
        return False


def _as_stored(table: sa.Table, trial: str) -> sa.Select[*tuple[Any, ...]]:
    """Whatever their types now are."""
    columns = (sa.type_coerce(column, sa.types.NullType).label(column.name) for column in table.c)
    return sa.select(*columns).where(table.c.trial == trial)
