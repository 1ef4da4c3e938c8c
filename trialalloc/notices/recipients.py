"""Who is told of what, and how far through the ledger each has been told."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from trialalloc.errors import ConflictError, InvalidInputError, NotFoundError
from trialalloc.ledger import schema
from trialalloc.ledger.database import Database
from trialalloc.ledger.host_transaction import Target, database_of
from trialalloc.ledger.tables import cursors
from trialalloc.live.trial import Trial
from trialalloc.notices.wording import KINDS, LOOK
from trialalloc.text import one_of, quoted

EVERY_SITE = ""

_EMAIL = r"[\w.+'-]+@[\w-]+(\.[\w-]+)*"
# Notices hold participants' ids, so they leave this machine only under TLS.
_WEBHOOK = r"(https://[\w.-]+|http://(localhost|127\.0\.0\.1))(:\d{1,5})?([/?][!-~]*)?"


@dataclass(frozen=True)
class Recipient:
    trial: str
    address: str
    kinds: list[str]
    site: str
    sequence: int  # of the last event that has been dealt with
    is_told_of_look: bool  # that is now due


def add_recipient(
    database: Target, trial: Trial, address: str, kinds: Iterable[str] = (), site: str | None = None
) -> Recipient:
    """They are told of what happens from now on. With no `kinds`, they are told of every kind."""
    if len(address) > 500 or not re.fullmatch(f"{_EMAIL}|{_WEBHOOK}", address, re.ASCII):
        raise InvalidInputError(f"{quoted(address)} is neither an e-mail address nor an https URL.")
    site = EVERY_SITE if site is None else trial.protocol.site_name(site)
    usual = [kind for kind in KINDS if kind != LOOK or site == EVERY_SITE]
    kinds = [one_of(kind, usual, "a notice that they can have") for kind in kinds] or usual
    opened = database_of(database)
    if any(each.address == address for each in recipients(opened, trial.name)):
        raise ConflictError(f"{address} gets notices already. Remove it first.")
    (last,) = trial.pooled().search_log(limit=1)
    with opened.transaction(write=True) as connection:
        schema.require_current(opened, connection)
        row = {"trial": trial.name, "address": address, "kinds": " ".join(kinds), "site": site}
        connection.execute(
            cursors.insert().values(**row, sequence=last.sequence, look=0, held_until=0)
        )
    return Recipient(trial.name, address, kinds, site, last.sequence, False)


def remove_recipient(database: Target, trial: Trial, address: str) -> None:
    opened = database_of(database)
    if all(each.address != address for each in recipients(opened, trial.name)):
        raise NotFoundError(f"{quoted(address)} gets no notices.")
    with opened.transaction(write=True) as connection:
        connection.execute(cursors.delete().filter_by(trial=trial.name, address=address))


def recipients(database: Target | Database, trial: str | None = None) -> list[Recipient]:
    """Return those of one `trial`, or else of them all."""
    with database_of(database).transaction(write=False) as connection:
        query = cursors.select().order_by(cursors.c.trial, cursors.c.address)
        rows = connection.execute(query).all() if schema.has_table(connection, cursors) else []
    return [
        Recipient(row.trial, row.address, row.kinds.split(), row.site, row.sequence, bool(row.look))
        for row in rows
        if trial in (None, row.trial)
    ]
