"""What all of a trial's methods rest on: transactions, its charter, and who may see the arms."""

import copy
import getpass
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from trialalloc.errors import (
    BlindedError,
    DamagedError,
    InvalidInputError,
    MissingKeyError,
    UncommittedError,
)
from trialalloc.ledger.audit import MALFORMED
from trialalloc.ledger.database import Database
from trialalloc.ledger.events import Event
from trialalloc.ledger.joining import Host, Joined
from trialalloc.ledger.secret import NO_KEY, KeyFile, Secret, read_key, stored_part
from trialalloc.live import kinds
from trialalloc.live.charter import Charter
from trialalloc.live.observers import Observers
from trialalloc.live.record import stored_events
from trialalloc.live.snapshot import Snapshot
from trialalloc.live.state import OVER
from trialalloc.live.store import Store
from trialalloc.protocol import Protocol
from trialalloc.text import clean_name

if TYPE_CHECKING:
    from trialalloc.live.allocator import Allocator

MAX_REASON_LENGTH = 2_000


@dataclass(repr=False)
class Kept:
    """What is slow to get again. All the views of one trial share it."""

    charter: Charter | None = None
    allocator: "Allocator | None" = None
    secret: tuple[str, Secret] | None = None  # and the charter that it was read under
    observers: Observers | None = None


class Core:
    observed = True  # whether installed observers are told of its events

    def __init__(self, database: Database, name: str, key_file: KeyFile = None) -> None:
        self.name = name
        self._database, self._key_file, self._kept = database, key_file, Kept()
        self._access: tuple[str, str] | None = None  # who is unblinded, and why

    def __repr__(self) -> str:
        return f"<Trial {self.name!r} in {self._database.name}>"

    @property
    def protocol(self) -> Protocol:
        """The protocol in force, with the policy's defaults written out."""
        with self._store(None) as store:
            return store.charter.protocol

    @property
    def is_keyed(self) -> bool:
        """Whether its secret needs a key that is kept outside the database."""
        with self._store(None) as store:
            return bool(store.event(1).data["keyed"])

    def require_key(self) -> None:
        """Raise MissingKeyError if it can still enrol, but its key is absent or wrong."""
        with self._store(None) as store:
            if store.state.phase not in OVER:
                self._secret(store)

    def unblinded(self, reason: str, *, actor: str | None = None) -> Self:
        """A view that shows the arms of a blinded trial. Each use of it goes in the log."""
        view = copy.copy(self)
        view._access = clean_actor(actor), clean_reason(reason)
        return view

    def within(self, host: Host) -> Self:
        """A view whose writes belong to the transaction of a host's Connection or Session."""
        view = copy.copy(self)
        view._database = Joined(host)
        return view

    @property
    def _is_joined(self) -> bool:
        return isinstance(self._database, Joined)

    @property
    def _charter(self) -> Charter:
        """It may have been amended since; but whether the trial is blinded never changes."""
        if self._kept.charter is None:
            with self._store(None) as store:
                return store.charter
        return self._kept.charter

    def _sees_arms(self, what: str) -> bool:
        """Whether `what` may show them. If that takes unblinded access, it is logged first."""
        self._require_committed()
        if not self._charter.protocol.blinded:
            return True
        if self._access is not None:
            self._require_own_commit("Unblinded access")
            with self._writing(self._access[0]) as store:
                store.record(kinds.ACCESSED, {"what": what}, self._access[1])
        return self._access is not None

    def _require_access(self, what: str) -> None:
        if self._charter.protocol.blinded and self._access is None:
            raise needs_access(what)

    def _require_committed(self) -> None:
        if isinstance(self._database, Joined):
            self._database.require_committed()

    def _require_own_commit(self, what: str) -> None:
        if self._is_joined:
            raise UncommittedError(
                f"{what} must stay on the record, so it cannot be part of the host's transaction. "
                "Open the trial on the Engine."
            )

    def _note(
        self, kind: str, data: dict[str, Any], reason: str, store: Store, **subject: Any
    ) -> Event:
        """Record an event that needs a reason, and return it as anyone may see it."""
        return store.shown(store.record(kind, data, clean_reason(reason), **subject))

    def _secret(self, store: Store) -> Secret:
        kept = self._kept.secret
        if kept is None or kept[0] != store.charter.receipt:
            terms = store.event(1).data
            key = read_key(self._key_file) if terms["keyed"] else None
            if terms["keyed"] and key is None:
                raise MissingKeyError(NO_KEY)
            secret = Secret.of(self.name, stored_part(store.connection, self.name), key)
            if secret.commitment != terms["commitment"]:
                cause = "secret has been replaced. Run: trialalloc verify"
                if key:
                    raise MissingKeyError(f"The key is not this trial's, or its {cause}")
                raise DamagedError(f"The trial's {cause}")
            kept = self._kept.secret = store.charter.receipt, secret
        return kept[1]

    def _events(self) -> list[Event]:
        """Return them all, provided that they are the chain that was written."""
        return stored_events(Snapshot.take(self._database, self.name))

    def _writing(self, actor: str | None) -> AbstractContextManager[Store]:
        return self._store(clean_actor(actor))

    @contextmanager
    def _store(self, actor: str | None) -> Iterator[Store]:
        observers = self._observers() if actor else None
        with self._database.transaction(write=actor is not None) as connection, trusting_tables():
            store = Store(connection, self.name, actor)
            store.follow(self._charter_in(store))
            yield store
            store.finish()
            shown = list(map(store.shown, store.recorded)) if observers else []
        if observers and shown:
            observers.tell(self.name, shown)

    def _charter_in(self, store: Store) -> Charter:
        charter = self._kept.charter
        # An amendment that was rolled back may have had the same sequence number as this one.
        if charter is None or charter.receipt != store.state.charter:
            sequence = int(store.state.charter.partition("-")[0])
            charter = self._kept.charter = Charter.of(store.event(sequence))
        return charter

    def _observers(self) -> Observers | None:
        if not self.observed or self._is_joined:
            return None
        if self._kept.observers is None:
            self._kept.observers = Observers()
        return self._kept.observers if self._kept.observers.are_installed else None


@contextmanager
def trusting_tables() -> Iterator[None]:
    """Turn what a damaged projection raises, whose message could name an arm, into a refusal."""
    try:
        yield
    except (InvalidInputError, UnicodeEncodeError):
        raise
    except MALFORMED:
        raise DamagedError(
            "The trial's tables are not as trialalloc left them. Run: trialalloc verify"
        ) from None


def needs_access(what: str) -> BlindedError:
    return BlindedError(
        f"{what[0].upper()}{what[1:]} would show the arms of a blinded trial. If you may see them, "
        'give --unblinded "REASON", which goes in the log.'
    )


def clean_actor(text: str | None) -> str:
    try:
        return clean_name(getpass.getuser() if text is None else text, "actor")
    except (KeyError, OSError):
        raise InvalidInputError("There is no login name here, so give an actor.") from None


def clean_reason(text: object) -> str:
    return clean_name(text, "reason", MAX_REASON_LENGTH)
