"""Issuing, revoking and listing tokens. Each has one trial and one role."""

import secrets
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from trialalloc import checks
from trialalloc.errors import ConflictError, NotFoundError
from trialalloc.ledger import chain
from trialalloc.ledger.events import Event, digest
from trialalloc.live.access import EXPIRES, ROLES, Holder, require_site_suits
from trialalloc.live.commands.noting import note
from trialalloc.live.context import Context
from trialalloc.live.events.tokens import TokenIssued, TokenReinstated, TokenRevoked
from trialalloc.live.results import IssuedToken
from trialalloc.live.storage.store import Store
from trialalloc.live.typed_in import Levels
from trialalloc.remedies import Action
from trialalloc.text import clean_name, match, one_of, quoted

MAX_TOKEN_DAYS = 3_650


def issue_token(
    context: Context,
    name: str,
    role: str,
    site: Levels | None,
    days: int,
    reason: str,
    actor: str | None,
) -> IssuedToken:
    name = clean_name(name, "token's name")
    role = one_of(role, ROLES, "a role")
    context.require_own_commit("A token")
    ends = datetime.now(UTC) + timedelta(days=checks.count(days, "days", 1, MAX_TOKEN_DAYS))
    expires = ends.isoformat(timespec="seconds")
    # Its hash covers the expiry, so that cannot be changed.
    token = f"trialalloc_{secrets.token_urlsafe(32)}{EXPIRES}{int(ends.timestamp())}"
    with context.writing(actor) as store:
        levels = store.protocol.levels_of(site or {}, otherwise={})
        require_site_suits(role, levels, store.protocol)
        if match(name, (each.name for each in holders_in(store) if not each.revoked)):
            raise ConflictError(f"{quoted(name)} already has a token. Revoke it first.")
        event = note(store, TokenIssued(name, role, levels, digest(token), expires), reason)
    return IssuedToken(name, token, event.receipt, expires)


def revoke_token(context: Context, name: str, reason: str, actor: str | None) -> Event:
    with context.writing(actor) as store:
        found = match(str(name), (each.name for each in holders_in(store) if not each.revoked))
        if found is None:
            raise NotFoundError(f"{quoted(str(name))} has no token. See: ", Action("tokens"))
        return note(store, TokenRevoked(found), reason)


def reinstate_token(context: Context, name: str, reason: str, actor: str | None) -> Event:
    with context.writing(actor) as store:
        found = match(str(name), (each.name for each in holders_in(store) if each.suspended))
        if found is None:
            raise NotFoundError(
                f"{quoted(str(name))} has no suspended token. See: ", Action("tokens")
            )
        return note(store, TokenReinstated(found), reason)


def holders_in(store: Store, of_accounts: bool = False) -> list[Holder]:
    tokens = (each for each in store.tokens().values() if each.is_grant == of_accounts)
    return [Holder.of(store.trial, token) for token in tokens]


def token_holders(store: Store) -> list[Holder]:
    issues = chain.events_matching(store.connection, store.trial, [f'"kind":"{TokenIssued.kind}"'])
    expiries = {event.data.get("digest"): event.data.get("expires") for event in issues}
    tokens = (each for each in store.tokens().values() if not each.is_grant)
    return [replace(Holder.of(store.trial, t), expires=expiries.get(t.digest)) for t in tokens]
