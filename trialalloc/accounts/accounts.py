"""Invitations, passwords and sessions."""

import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

import sqlalchemy as sa
from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from limits import RateLimitItemPerMinute
from limits.storage import MemoryStorage
from limits.strategies import MovingWindowRateLimiter

from trialalloc.accounts import passes
from trialalloc.accounts.passes import DEVICE, INVITATION, SESSION
from trialalloc.errors import ForbiddenError, InvalidInputError, NotFoundError
from trialalloc.ledger import schema
from trialalloc.ledger.database import Database
from trialalloc.ledger.events import digest
from trialalloc.ledger.host_transaction import Target, database_of
from trialalloc.ledger.tables import accounts, cookie_keys
from trialalloc.live.access import UNBLINDED_ROLES, Holder, require_grantable, roles_of
from trialalloc.live.trial import Trial
from trialalloc.live.typed_in import Levels
from trialalloc.text import clean_name, fold, match

SHORTEST_PASSWORD = 12
LONGEST_PASSWORD = 200
NO_PASSWORD = ""
GUESSES = RateLimitItemPerMinute(8, 15)  # eight, in any 15 minutes
SPENT_LINK = "This link has been used, or has expired. Ask the trial office for another."

_hasher = PasswordHasher()


class Account(NamedTuple):
    name: str
    roles: list[Holder]


class SignedIn(NamedTuple):
    session: str
    device: str


class Accounts:
    """Those of one database. An account can have roles in any of its trials."""

    def __init__(self, database: Target | Database) -> None:
        self._database = database_of(database)
        self._guesses = MovingWindowRateLimiter(MemoryStorage())

    @cached_property
    def cookie_key(self) -> str:
        """Every server of this database signs with it. Alone, it lets nobody sign in."""
        with self._transaction(write=False) as connection:
            return str(connection.execute(cookie_keys.select()).scalar_one())

    def add(
        self,
        trial: Trial,
        name: str,
        role: str,
        site: Levels | None = None,
        *,
        reason: str,
        actor: str | None = None,
        by_manager: bool = False,
    ) -> str | None:
        """Give someone a role. Return the token of an invitation, unless they need none."""
        name = clean_name(name, "account's name")
        with self._transaction(write=False) as connection:
            row, held = _row(connection, name), roles_of(connection, name)
        was_unblinded = any(each.role in UNBLINDED_ROLES for each in held)
        if by_manager:
            require_grantable(role, name, actor or "")
        trial.grant_role(row.name if row else name, role, site, reason=reason, actor=actor)
        if match(role, UNBLINDED_ROLES) and not was_unblinded:
            # A manager may have seen their first link, and so may know their password.
            return self.invite(name)
        if row and row.password != NO_PASSWORD:
            return None
        # Whoever is shown the link can take the account, with any role that it has elsewhere.
        is_theirs = not was_unblinded and all(each.trial == trial.name for each in held)
        return self.invite(name) if is_theirs or not by_manager else None

    def invite(self, name: str) -> str:
        """Return a token with which to choose a password. Any password and sessions end now."""
        with self._transaction(write=True) as connection:
            if not (roles := roles_of(connection, name)):
                raise NotFoundError("Nobody of that name has a role.")
            key = fold(name)
            connection.execute(accounts.delete().where(accounts.c.key == key))
            connection.execute(
                accounts.insert().values(key=key, name=roles[0].name, password=NO_PASSWORD)
            )
            passes.cancel_all(connection, key)
            return passes.issue(connection, INVITATION, key)

    def invited(self, token: str) -> str:
        """Return the name of the account that an invitation is for."""
        with self._transaction(write=False) as connection:
            if (key := passes.account_of(connection, INVITATION, token)) is None:
                raise NotFoundError(SPENT_LINK)
            return str(_row(connection, key).name)

    def accept(self, token: str, password: str) -> SignedIn:
        key = fold(self.invited(token))
        if not SHORTEST_PASSWORD <= len(password) <= LONGEST_PASSWORD or len(set(password)) < 5:
            raise InvalidInputError(
                f"A password needs {SHORTEST_PASSWORD} to {LONGEST_PASSWORD} characters, with at "
                "least five different ones. Three unrelated words make a good one."
            )
        hashed = _hasher.hash(_normalised(password))
        with self._transaction(write=True) as connection:
            if not passes.cancel(connection, INVITATION, token):
                raise NotFoundError(SPENT_LINK)
            connection.execute(accounts.update().filter_by(key=key).values(password=hashed))
            return SignedIn(*(passes.issue(connection, kind, key) for kind in (SESSION, DEVICE)))

    def sign_in(self, name: str, password: str, address: str, device: str = "") -> SignedIn:
        """A browser that they have used before has its own allowance of guesses."""
        key = fold(name)
        with self._transaction(write=False) as connection:
            is_known = passes.account_of(connection, DEVICE, device) == key
            has_roles = bool(roles_of(connection, key))
        if not self._is_password(key, password, device if is_known else f"{address} {key}"):
            raise ForbiddenError("That name or password is not right.")
        if not has_roles:
            raise ForbiddenError("You have no role in any trial now. Ask the trial office.")
        with self._transaction(write=True) as connection:
            device = device if is_known else passes.issue(connection, DEVICE, key)
            return SignedIn(passes.issue(connection, SESSION, key), device)

    def confirm(self, account: Account, session: str, password: str) -> None:
        """Refuse unless whoever is at the keyboard knows the password."""
        if not self._is_password(fold(account.name), password, session):
            raise InvalidInputError("That is not your password. Nothing was done. Try again.")

    def signed_in(self, session: str) -> Account | None:
        """Roles are read each time, so that a revocation takes effect at once."""
        with self._database.transaction(write=False) as connection:
            if (key := passes.account_of(connection, SESSION, session)) is None:
                return None
            roles = roles_of(connection, key)
        if not roles:
            self.sign_out(session)
            return None
        return Account(roles[0].name, roles)

    def sign_out(self, session: str) -> None:
        with self._transaction(write=True) as connection:
            passes.cancel(connection, SESSION, session)

    def _is_password(self, key: str, password: str, source: str) -> bool:
        """Guesses are limited for each source, and never for an account as a whole. Otherwise a
        stranger could lock out the doctor who needs to unblind someone."""
        source = digest(ascii(source))
        # It is counted before it is checked, so that guesses made at once cannot pass the limit.
        if not self._guesses.hit(GUESSES, source):
            raise ForbiddenError(
                f"There have been too many wrong passwords. Wait {GUESSES.multiples} minutes, or "
                "sign in on another device."
            )
        with self._transaction(write=False) as connection:
            row = _row(connection, key)
        if row is None or row.password == NO_PASSWORD:
            _hasher.hash(password)  # It takes as long, so the delay does not tell who has one.
            return False
        try:
            _hasher.verify(row.password, _normalised(password))
        except VerificationError:
            return False
        self._guesses.clear(GUESSES, source)
        return True

    @contextmanager
    def _transaction(self, write: bool) -> Iterator[sa.Connection]:
        with self._database.transaction(write=write) as connection:
            schema.require_current(self._database, connection)
            yield connection


def _row(connection: sa.Connection, name: str) -> Any:
    return connection.execute(accounts.select().filter_by(key=fold(name))).first()


def _normalised(password: str) -> str:
    """Phones and desktops can send the same accented letter in different forms."""
    return unicodedata.normalize("NFKC", password)
