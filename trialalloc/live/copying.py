"""Taking the record away: as a table, as a bundle for inspection, or as a backup."""

from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

from trialalloc.errors import DamagedError, DatabaseError, InvalidInputError
from trialalloc.files import File, replacing
from trialalloc.ledger.bundle import write_bundle
from trialalloc.ledger.events import Head
from trialalloc.live import kinds
from trialalloc.live.as_of import AsOf
from trialalloc.live.copies import CopyTarget, copy_damaged, copy_intact, new_copy
from trialalloc.live.core import clean_actor, needs_access
from trialalloc.live.inspection import Inspection
from trialalloc.live.record import damage_in, is_surely_open, stored_events
from trialalloc.live.snapshot import Snapshot
from trialalloc.records.writing import write_table
from trialalloc.text import one_of


class Copying(Inspection):
    def export(self, file: File, *, as_of: AsOf = None, allow_damaged: bool = False) -> str:
        """Write a row for each participant, as .csv or .xlsx; or the inspection bundle, as .zip.

        A damaged trial is refused; with `allow_damaged`, its bundle is written and marked as such.
        Returns the receipt of the last event in it.
        """
        suffix = one_of(Path(file).suffix, (".csv", ".xlsx", ".zip"), "a kind of export")
        if suffix != ".zip":
            if allow_damaged:
                raise InvalidInputError("A damaged trial's rows could be wrong. Export a .zip.")
            history = self.history(as_of=as_of, purpose="export")
            write_table(history.participants, file, ["participant", "number"])
            return history.status.receipt
        if as_of is not None:
            raise InvalidInputError("A bundle holds the whole ledger, so it takes no --as-of.")
        self._require_committed()
        self._require_access_even_if_damaged("a bundle")
        with replacing(file, private=True) as output:
            stored, damage = self._survey(allow_damaged)
            with _as_far_as_possible(allow_damaged):
                self._sees_arms("bundle")
            secret = None
            if not damage:
                stored = Snapshot.take(self._database, self.name)
                secret = self._secret_if_closed(stored)
            last = stored.last if isinstance(stored.last, int) else 0
            write_bundle(output, self.name, last, secret, stored.events(), damage)
        return _receipt(stored)

    def backup(
        self, target: CopyTarget, *, allow_damaged: bool = False, actor: str | None = None
    ) -> str:
        """Copy the trial, as it stands at one moment, into a new SQLite file or another database.

        Others can go on writing. It is logged, since the copy holds the secret. The copy is paused,
        and its tokens are suspended. A damaged trial is refused; with `allow_damaged`, it is
        copied and marked as such. Returns the receipt of the last event copied.
        """
        self._require_own_commit("A backup")
        self._require_access_even_if_damaged("a backup")
        actor, reason = self._access or (clean_actor(actor), None)
        stored, damage = self._survey(allow_damaged)
        with new_copy(target, self.name) as connection:
            with _as_far_as_possible(allow_damaged), self._writing(actor) as store:
                store.record(kinds.BACKED_UP, {}, reason)
            if damage:
                copy_damaged(connection, stored, damage)
            else:
                stored = Snapshot.take(self._database, self.name)
                copy_intact(connection, stored, actor).finish()
        return _receipt(stored)

    def _survey(self, allow_damaged: bool) -> tuple[Snapshot, str | None]:
        """Check the record before anything is added to it."""
        stored = Snapshot.take(self._database, self.name)
        damage = damage_in(stored)
        if damage and not allow_damaged:
            raise DamagedError(
                f"The record is damaged. {damage} To copy it as it is, and marked as such, give "
                "--allow-damaged."
            )
        return stored, damage

    def _secret_if_closed(self, stored: Snapshot) -> str | None:
        """Ask the events: were the totals wrongly to say so, future draws would be published."""
        if not any(event.kind == kinds.CLOSED for event in stored_events(stored)):
            return None
        with self._store(None) as store:
            return self._secret(store).revealed()

    def _require_access_even_if_damaged(self, what: str) -> None:
        if self._access is None and not is_surely_open(self._database, self.name):
            raise needs_access(what)


def _as_far_as_possible(allow_damaged: bool) -> AbstractContextManager[None]:
    """A database that is damaged or full may be unable to log its own copying."""
    return suppress(DatabaseError) if allow_damaged else nullcontext()


def _receipt(stored: Snapshot) -> str:
    totals = stored.totals or {"sequence": 0, "hash": ""}
    return Head(totals["sequence"], totals["hash"]).receipt
