"""Tokens for the HTTP service. Each has one trial and one role, and only its hash is kept."""

import json
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import sqlalchemy as sa

from trialalloc.errors import ConflictError, InvalidInputError, NotFoundError
from trialalloc.ledger.database import Database
from trialalloc.ledger.events import Event, canonical, digest
from trialalloc.ledger.tables import tokens
from trialalloc.live import kinds
from trialalloc.live.core import Core, trusting_tables
from trialalloc.live.store import Store
from trialalloc.text import clean_name, fold, match, one_of, quoted

ROLES = ("recruiter", "assessor", "pharmacist", "statistician", "monitor")
SITE_ROLES = ("recruiter", "assessor", "pharmacist")

LIVE, REVOKED, SUSPENDED = range(3)  # the values of the column `revoked`

_STANDING_AFTER = {kinds.REVOKED: REVOKED, kinds.TOKEN_REINSTATED: LIVE, kinds.COPIED: SUSPENDED}
_BY_DIGEST = sa.select(tokens).where(tokens.c.digest == sa.bindparam("digest"))


@dataclass(frozen=True)
class Holder:
    trial: str
    name: str  # who the log says acted
    role: str
    site: dict[str, str]  # the levels to which they are tied, if any
    revoked: bool
    suspended: bool = False  # by a backup or a restore, until it is reinstated

    @classmethod
    def of(cls, row: Any) -> Self:
        site = json.loads(row.site)
        standing = row.revoked not in (LIVE, SUSPENDED), row.revoked == SUSPENDED
        return cls(row.trial, row.name, row.role, site, *standing)


@dataclass(frozen=True)
class IssuedToken:
    name: str
    token: str = field(repr=False)  # it cannot be shown again
    receipt: str


class Tokens(Core):
    def issue_token(
        self,
        name: str,
        role: str,
        site: Mapping[str, str | int] | None = None,
        *,
        reason: str,
        actor: str | None = None,
    ) -> IssuedToken:
        """`site` ties it to a level of a factor. A recruiter needs one, if the trial has sites."""
        name, role = clean_name(name, "token's name"), one_of(role, ROLES, "a role")
        self._require_own_commit("A token")
        with self._writing(actor) as store:
            protocol, token = store.charter.protocol, f"trialalloc_{secrets.token_urlsafe(32)}"
            levels = protocol.levels_of(site or {}, otherwise={})
            sites = [
                name for name in protocol.factors if fold(name) in ("site", "centre", "center")
            ]
            if role == "recruiter" and sites and levels.keys().isdisjoint(sites):
                raise InvalidInputError(
                    f"A recruiter is tied to a site: give --site {sites[0]}=LEVEL."
                )
            if levels and role not in SITE_ROLES:
                raise InvalidInputError(f"A {role} sees the whole trial, and has no site.")
            if match(name, (each.name for each in _holders(store) if not each.revoked)):
                raise ConflictError(f"{quoted(name)} already has a token. Revoke it first.")
            data = {"name": name, "role": role, "site": levels, "digest": digest(token)}
            event = self._note(kinds.ISSUED, data, reason, store)
            store.connection.execute(sa.insert(tokens), _row(data) | {"trial": self.name})
        return IssuedToken(name, token, event.receipt)

    def revoke_token(self, name: str, *, reason: str, actor: str | None = None) -> Event:
        with self._writing(actor) as store:
            found = match(str(name), (each.name for each in _holders(store) if not each.revoked))
            if found is None:
                raise NotFoundError(f"{quoted(str(name))} has no token. See: trialalloc token list")
            _set_standing(store, found, REVOKED)
            return self._note(kinds.REVOKED, {"name": found}, reason, store)

    def reinstate_token(self, name: str, *, reason: str, actor: str | None = None) -> Event:
        """Let a token work again after a restore, once you know that it had not been revoked."""
        with self._writing(actor) as store:
            found = match(str(name), (each.name for each in _holders(store) if each.suspended))
            if found is None:
                raise NotFoundError(
                    f"{quoted(str(name))} has no suspended token. See: trialalloc token list"
                )
            _set_standing(store, found, LIVE)
            return self._note(kinds.TOKEN_REINSTATED, {"name": found}, reason, store)

    def tokens(self) -> list[Holder]:
        with self._store(None) as store:
            return _holders(store)


def holder_of(database: Database, token: str) -> Holder | None:
    """None if the token is unknown, revoked or suspended."""
    with database.transaction(write=False) as connection:
        row = connection.execute(_BY_DIGEST, {"digest": digest(token)}).first()
    with trusting_tables():
        return None if row is None or row.revoked != LIVE else Holder.of(row)


def follow_tokens(rows: dict[str, dict[str, Any]], event: Event) -> None:
    """Keep `rows`, by digest, as the table should be after this event."""
    if event.kind == kinds.ISSUED:
        rows[event.data["digest"]] = _row(event.data)
    elif event.kind in _STANDING_AFTER:
        for row in rows.values():
            if row["revoked"] != REVOKED and event.data.get("name", row["name"]) == row["name"]:
                row["revoked"] = _STANDING_AFTER[event.kind]


def suspend_tokens(store: Store) -> None:
    """A copy cannot know which of them have been revoked since it was made."""
    _set_standing(store, None, SUSPENDED)


def _set_standing(store: Store, name: str | None, standing: int) -> None:
    own = sa.update(tokens).where(tokens.c.trial == store.trial, tokens.c.revoked != REVOKED)
    named = own if name is None else own.where(tokens.c.name == name)
    store.connection.execute(named.values(revoked=standing))


def _row(issued: dict[str, Any]) -> dict[str, Any]:
    return issued | {"site": canonical(issued["site"]), "revoked": LIVE}


def _holders(store: Store) -> list[Holder]:
    own = sa.select(tokens).where(tokens.c.trial == store.trial)
    return list(map(Holder.of, store.connection.execute(own.order_by("name", "revoked")).all()))
