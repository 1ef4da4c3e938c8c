"""Engines for a path or a URL, set up so that a commit is durable and a wait is bounded."""

import functools
import os
import sqlite3
from pathlib import Path

import sqlalchemy as sa

from trialalloc.errors import DatabaseError

LOCK_WAIT_SECONDS = 60
_NETWORK = {"connect_timeout": "10", "tcp_user_timeout": "30000", "keepalives_idle": "30"}


def url_of(target: object) -> sa.URL:
    if isinstance(target, sa.URL):
        return target
    if not isinstance(target, str | os.PathLike):
        raise DatabaseError(
            "A database is a path, a URL, an Engine, a Connection or a Session, not a "
            f"{type(target).__name__}."
        )
    text = os.fspath(target)
    if "://" not in text:
        return sa.URL.create("sqlite", database=text)
    try:
        return sa.make_url(text.replace("postgres://", "postgresql://", 1))
    except (sa.exc.ArgumentError, ValueError):
        raise DatabaseError(
            "The database URL is malformed. It should look like postgresql://user@host/name."
        ) from None


def file_of(url: sa.URL) -> Path | None:
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        return None
    return Path(str(url.database)).expanduser().absolute()


def sqlite_engine(url: sa.URL, create: bool) -> sa.Engine:
    if (path := file_of(url)) is None:
        raise DatabaseError("A trial needs a database file, or its record would be lost.")
    try:
        if create and not path.exists():
            path.touch(mode=0o600)  # it will hold the secret
        found = path.is_file()
    except OSError as error:
        raise DatabaseError(f"Cannot use the database {path}: {error.strerror}.") from None
    if not found:
        raise DatabaseError(
            f"There is no database file at {path}. Check the path, or start a trial with: "
            "trialalloc init PROTOCOL"
        )

    def connect() -> sqlite3.Connection:
        address = f"{path.as_uri()}?mode=rw"  # never creates a file
        connection = sqlite3.connect(address, LOCK_WAIT_SECONDS, isolation_level=None, uri=True)
        # So that `verify` can read, and report, a row with a damaged byte.
        connection.text_factory = functools.partial(str, encoding="utf-8", errors="replace")
        try:
            # FULL, and the journal's removal is synced too, so a power cut cannot undo a commit.
            connection.execute("PRAGMA synchronous = EXTRA")
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    return sa.create_engine("sqlite://", creator=connect, poolclass=sa.NullPool)


def postgresql_engine(url: sa.URL) -> sa.Engine:
    if url.drivername == "postgresql":
        url = url.set(drivername="postgresql+psycopg")
    if url.get_driver_name().startswith("psycopg"):
        url = url.set(query=_NETWORK | dict(url.query))
    try:
        # No ceiling on the pool, or those who wait for one trial's lock would starve the others.
        return sa.create_engine(url, pool_pre_ping=True, hide_parameters=True, max_overflow=-1)
    except (ImportError, sa.exc.NoSuchModuleError) as error:
        raise DatabaseError(
            f"The PostgreSQL driver is missing ({error}). Install trialalloc's postgres extra."
        ) from None
