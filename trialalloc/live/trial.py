"""A running trial: how one is started and opened. Its methods are grouped by job in its bases."""

from collections.abc import Iterable
from typing import Any, Self

from trialalloc.errors import ConflictError, NotFoundError
from trialalloc.ledger import chain, schema
from trialalloc.ledger.joining import Target, database_of
from trialalloc.ledger.secret import KeyFile, Secret, read_key
from trialalloc.live import kinds
from trialalloc.live.amending import Amending
from trialalloc.live.charter import Charter, terms_of
from trialalloc.live.copies import CopyTarget, copy_intact, new_copy
from trialalloc.live.copying import Copying
from trialalloc.live.core import clean_actor, clean_reason
from trialalloc.live.importing import Importing
from trialalloc.live.lifecycle import Lifecycle
from trialalloc.live.mistakes import Mistakes
from trialalloc.live.outcomes import Outcomes
from trialalloc.live.snapshot import Snapshot
from trialalloc.live.store import Store
from trialalloc.live.tokens import Tokens
from trialalloc.protocol import Protocol, ProtocolSource
from trialalloc.text import listed, match, quoted, suggestion


class Trial(Importing, Outcomes, Mistakes, Lifecycle, Amending, Copying, Tokens):
    """Get one from `create` or `open`, on a SQLite file, a SQLAlchemy URL or a host's Engine.
    Every write is then committed before its method returns. On a host's Connection or Session,
    the host commits.

    `actor` is who the log says did it; by default, the login name.
    """

    @classmethod
    def create(
        cls,
        database: Target,
        protocol: ProtocolSource,
        *,
        key_file: KeyFile = None,
        actor: str | None = None,
    ) -> Self:
        """Start a trial. With a `key_file`, which is made if it is absent, or a key in the
        environment, the database alone is not enough to foresee its draws."""
        actor, terms = clean_actor(actor), terms_of(Protocol.of(protocol))
        trial = cls(database_of(database, create=True), terms["protocol"]["name"], key_file)
        with trial._database.transaction(write=True) as connection:
            schema.create_if_absent(trial._database, connection)
            if existing := match(trial.name, chain.trial_names(connection)):
                raise ConflictError(
                    f"{trial._database.name} already holds a trial named {quoted(existing)}. "
                    "Give the new one another name, or another database."
                )
            key, store = read_key(key_file, create=True), Store.begin(connection, trial.name, actor)
            commitment = Secret.create(connection, trial.name, key).commitment
            draws = {"commitment": commitment, "keyed": bool(key), "binds_codes": True}
            store.follow(Charter.of(store.record(kinds.CREATED, terms | draws)))
            store.finish()
            shown = list(map(store.shown, store.recorded))
        if observers := trial._observers():
            observers.tell(trial.name, shown)
        return trial

    @classmethod
    def open(cls, database: Target, name: str | None = None, *, key_file: KeyFile = None) -> Self:
        """Open a trial. `name` is needed only if the database holds several."""
        opened = database_of(database)
        with opened.transaction(write=False) as connection:
            schema.require_current(opened, connection)
            names = chain.trial_names(connection)
        if name is None and len(names) != 1:
            raise NotFoundError(
                f"{opened.name} holds {len(names)} trials. Name one with --trial: {listed(names)}."
                if names
                else f"{opened.name} holds no trial."
            )
        if (found := names[0] if name is None else match(name, names)) is None:
            advice = suggestion(str(name), names)
            raise NotFoundError(f"{opened.name} has no trial named {quoted(str(name))}. {advice}")
        return cls(opened, found, key_file)

    @classmethod
    def restore(
        cls,
        backup: CopyTarget,
        database: CopyTarget,
        name: str | None = None,
        *,
        receipts: Iterable[str] = (),
        lost: Any = None,
        dates: str | None = None,
        reason: str | None = None,
        key_file: KeyFile = None,
        actor: str | None = None,
    ) -> Self:
        """Verify a backup, and copy it into a new SQLite file or a database that lacks the trial.

        The latest of the `receipts` shows how much was lost, which goes on the record. `lost` is a
        file or a dataframe of allocations made since, with the columns `participant`, `code` and
        one for each factor. The trial is left paused, with its tokens suspended.
        """
        from trialalloc.live.restoring import record_gap, require_sound

        actor, reason = clean_actor(actor), None if reason is None else clean_reason(reason)
        source = cls.open(backup, name, key_file=key_file)
        require_sound(source.verify())
        with new_copy(database, source.name) as connection:
            store = copy_intact(connection, Snapshot.take(source._database, source.name), actor)
            record_gap(store, [receipts] if isinstance(receipts, str) else receipts, reason)
            if lost is not None:
                source._take_back_all(store, lost, dates)
            store.finish()
        return cls.open(database, source.name, key_file=key_file)
