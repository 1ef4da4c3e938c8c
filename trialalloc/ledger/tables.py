"""The tables, for building queries. Only the migrations create or change them."""

import sqlalchemy as sa

metadata = sa.MetaData()


def _table(name: str, *parts: sa.schema.SchemaItem) -> sa.Table:
    trial = sa.Column("trial", sa.Text, primary_key=True)
    return sa.Table(f"trialalloc_{name}", metadata, trial, *parts)


def _required(
    kind: type[sa.Text | sa.Integer | sa.BigInteger | sa.LargeBinary], *names: str
) -> list[sa.Column[object]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def _sequence_key() -> sa.Column[int]:
    return sa.Column("sequence", sa.Integer, primary_key=True, autoincrement=False)


# The truth, and what is kept beside it.
events = _table("events", _sequence_key(), *_required(sa.Text, "body", "hash"))
secrets = _table("secrets", *_required(sa.Text, "secret"))
texts = _table("texts", _sequence_key(), *_required(sa.Text, "salt", "text"))

# Projections of the events, which `verify` rebuilds.
trials = _table("trials", *_required(sa.Integer, "sequence"), *_required(sa.Text, "hash", "state"))
participants = _table(
    "participants",
    sa.Column("key", sa.Text, primary_key=True),
    *_required(sa.Text, "participant", "code", "arm", "factors", "uniforms", "allocated_at"),
    *_required(sa.Text, "outcome", "flags"),
    *_required(sa.Integer, "number", "allocated_in", "changed_in"),
    sa.Column("occurred", sa.Text),
    sa.Column("outcome_in", sa.Integer),
    sa.Column("heard_in", sa.Integer),
    sa.UniqueConstraint("trial", "number", name="trialalloc_participants_number"),
    sa.Index("trialalloc_participants_changed", "trial", "changed_in"),
)
memory = _table("memory", *_required(sa.Integer, "sequence"), *_required(sa.LargeBinary, "numbers"))
tokens = _table(
    "tokens",
    sa.Column("digest", sa.Text, primary_key=True),
    *_required(sa.Text, "name", "role", "site"),
    *_required(sa.Integer, "revoked"),
    sa.Index("trialalloc_tokens_digest", "digest", unique=True),
)
FIRST_RELEASED = tuple(metadata.tables.values())  # A database needs no others, until it uses them.
packs = _table(
    "packs",
    sa.Column("key", sa.Text, primary_key=True),
    *_required(sa.Text, "pack", "arm", "lot", "expiry", "site", "standing", "participant"),
    *_required(sa.Integer, "place", "changed_in"),
    sa.Index("trialalloc_packs_shelf", "trial", "standing", "site", "arm", "expiry", "place"),
)

# These are no part of any ledger, and so of no bundle or backup. Times are in seconds since 1970.
accounts = sa.Table(
    "trialalloc_accounts",
    metadata,
    sa.Column("key", sa.Text, primary_key=True),
    *_required(sa.Text, "name", "password"),
)
passes = sa.Table(
    "trialalloc_passes",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    *_required(sa.Text, "kind", "account"),
    *_required(sa.BigInteger, "expires"),
)
cookie_keys = sa.Table(
    "trialalloc_cookie_keys", metadata, sa.Column("key", sa.Text, primary_key=True)
)
cursors = _table(
    "cursors",
    sa.Column("address", sa.Text, primary_key=True),
    *_required(sa.Text, "kinds", "site"),
    *_required(sa.Integer, "sequence", "look"),
    *_required(sa.BigInteger, "held_until"),
)
