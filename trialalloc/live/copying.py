"""Taking the record away: as a table, as a bundle for inspection, or as a backup."""

import itertools
import json
import os
from pathlib import Path

import sqlalchemy as sa

from trialalloc.errors import ConflictError, InvalidInputError
from trialalloc.files import replacing
from trialalloc.ledger import chain, engines, schema, tables
from trialalloc.ledger.bundle import write_bundle
from trialalloc.ledger.database import Database
from trialalloc.ledger.events import Head
from trialalloc.ledger.secret import store_part
from trialalloc.live import kinds
from trialalloc.live.core import clean_actor
from trialalloc.live.history import AsOf
from trialalloc.live.inspection import Inspection
from trialalloc.live.snapshot import Snapshot
from trialalloc.live.state import OVER
from trialalloc.live.store import Store
from trialalloc.records.writing import write_table
from trialalloc.text import match, one_of

ON_RESTORING = "This is a backup. Before resuming, enter in order any allocations made since."


class Copying(Inspection):
    def export(self, file: str | os.PathLike[str], *, as_of: AsOf = None) -> str:
        """Write a row for each participant, as .csv or .xlsx; or the inspection bundle, as .zip.
        Returns the receipt of the last event in it."""
        suffix = one_of(Path(file).suffix, (".csv", ".xlsx", ".zip"), "a kind of export")
        if suffix != ".zip":
            history = self.history(as_of=as_of, purpose="export")
            write_table(history.participants, file, ["participant", "number"])
            return history.status.receipt
        if as_of is not None:
            raise InvalidInputError("A bundle holds the whole ledger, so it takes no --as-of.")
        self._require_access("a bundle")
        with replacing(file) as output:
            self._sees_arms("bundle")
            stored, secret = Snapshot.take(self._database, self.name), None
            (totals,) = stored.tables[tables.trials]
            if json.loads(totals.state)["phase"] in OVER:
                with self._store(None) as store:
                    secret = self._secret(store).revealed()
            write_bundle(output, self.name, stored.last, secret, stored.events())
        return _receipt(stored)

    def backup(
        self, target: str | os.PathLike[str] | sa.URL | sa.Engine, *, actor: str | None = None
    ) -> str:
        """Copy the trial, as it stands at one moment, into a new SQLite file or another database.
        Others can go on writing. A copy that could enrol is paused.

        Returns the receipt of the last event copied.
        """
        self._require_access("a backup")
        file = None if isinstance(target, sa.Engine) else engines.file_of(engines.url_of(target))
        if file and file.exists():
            raise ConflictError(f"{target} exists. A backup never replaces a file.")
        copy = Database(target, create=True)
        self._sees_arms("backup")
        stored = Snapshot.take(self._database, self.name, with_participants=True)
        with copy.transaction(write=True) as connection:
            schema.create_if_absent(copy, connection)
            if match(self.name, chain.trial_names(connection)):
                raise ConflictError(f"{copy.name} already holds this trial.")
            store_part(connection, self.name, stored.secret_part or "")
            for table, rows in stored.tables.items():
                if rows:
                    connection.execute(sa.insert(table), [row._asdict() for row in rows])
            events = stored.events()
            while page := list(itertools.islice(events, chain.PAGE)):
                values = [
                    {
                        "trial": self.name,
                        "sequence": row.sequence,
                        "body": row.body,
                        "hash": row.hash,
                    }
                    for row in page
                ]
                connection.execute(sa.insert(tables.events), values)
            # So that nobody allocates from it before asking what has happened since.
            if (store := Store(connection, self.name, clean_actor(actor))).state.allows(
                kinds.PAUSED
            ):
                store.record(kinds.PAUSED, {}, ON_RESTORING)
                store.finish()
        return _receipt(stored)


def _receipt(stored: Snapshot) -> str:
    (row,) = stored.tables[tables.trials]
    return Head(row.sequence, row.hash).receipt
