"""Everything stored for a trial at one moment, but for its events, which never change."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import sqlalchemy as sa

from trialalloc.ledger import chain, tables
from trialalloc.ledger.database import Database
from trialalloc.ledger.secret import stored_part

CHANGING = (tables.trials, tables.participants, tables.memory, tables.tokens, tables.texts)


@dataclass(frozen=True, repr=False)
class Snapshot:
    database: Database
    trial: str
    last: int
    secret_part: str | None
    tables: dict[sa.Table, list[Any]]  # the rows exactly as stored, whatever their types now are

    @classmethod
    def take(cls, database: Database, trial: str) -> Self:
        with database.transaction(write=False) as connection:
            rows = {
                table: list(
                    connection.execute(
                        sa.select(
                            *(sa.type_coerce(c, sa.types.NullType).label(c.name) for c in table.c)
                        ).where(table.c.trial == trial)
                    )
                )
                for table in CHANGING
            }
            last, part = chain.last_sequence(connection, trial), stored_part(connection, trial)
        return cls(database, trial, last, part, rows)

    def events(self) -> Iterator[chain.Row]:
        """With the reasons as they were, although one may since have been redacted."""
        texts = {row.sequence: (row.salt, row.text) for row in self.tables[tables.texts]}
        for row in chain.stored_rows(self.database, self.trial, self.last):
            yield chain.Row(*row[:3], *texts.get(row.sequence, (None, None)))
