"""Random strings that stand for an account for a while. Only their hashes are stored."""

import secrets
import time
from typing import NamedTuple

import sqlalchemy as sa

from trialalloc.ledger.events import digest
from trialalloc.ledger.tables import passes

HOUR = 3_600
DAY = 24 * HOUR


class Kind(NamedTuple):
    name: str
    lifetime: int  # in seconds


INVITATION = Kind("invitation", 7 * DAY)
SESSION = Kind("session", 12 * HOUR)
DEVICE = Kind("device", 365 * DAY)  # a browser in which the account has signed in


def issue(connection: sa.Connection, kind: Kind, account: str) -> str:
    token = secrets.token_urlsafe(32)
    now = int(time.time())
    connection.execute(passes.delete().where(passes.c.expires < now))
    row = {"digest": digest(token), "kind": kind.name, "account": account}
    connection.execute(passes.insert().values(**row, expires=now + kind.lifetime))
    return token


def account_of(connection: sa.Connection, kind: Kind, token: str) -> str | None:
    """Return its key, unless the pass is unknown or has expired."""
    is_current = passes.c.expires > int(time.time())
    query = sa.select(passes.c.account).where(_is(kind, token), is_current)
    key: str | None = connection.scalar(query)
    return key


def cancel(connection: sa.Connection, kind: Kind, token: str) -> bool:
    """Return whether it was this call that cancelled it."""
    return bool(connection.execute(passes.delete().where(_is(kind, token))).rowcount)


def cancel_all(connection: sa.Connection, account: str) -> None:
    connection.execute(passes.delete().where(passes.c.account == account))


def _is(kind: Kind, token: str) -> sa.ColumnElement[bool]:
    return (passes.c.digest == digest(token)) & (passes.c.kind == kind.name)
