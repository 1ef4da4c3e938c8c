"""Connecting to SQLite or PostgreSQL, and transactions that are safe on each."""

import functools
import os
import sqlite3
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from trialalloc.errors import DatabaseError

Target = str | os.PathLike[str] | sa.URL | sa.Engine

LOCK_WAIT_SECONDS = 60


class Database:
    def __init__(self, target: Target, *, create: bool = False) -> None:
        url = target.url if isinstance(target, sa.Engine) else _url_of(target)
        backend = url.get_backend_name()
        if backend not in ("sqlite", "postgresql"):
            raise DatabaseError(f"trialalloc runs on SQLite and PostgreSQL, not on {backend}.")
        self.is_sqlite = backend == "sqlite"
        self.name = str(url.database if self.is_sqlite else url.set(query={}))  # hides a password
        if isinstance(target, sa.Engine):
            self.engine = target
        else:
            self.engine = _sqlite(url, create) if self.is_sqlite else _postgresql(url)
            weakref.finalize(self, self.engine.dispose)

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[sa.Connection]:
        """All or nothing. A reader sees one moment; a writer sees what was committed before it."""
        try:
            with self.engine.connect() as connection:
                if not self.is_sqlite:
                    level = "READ COMMITTED" if write else "REPEATABLE READ"
                    connection.execution_options(isolation_level=level)
                with connection.begin():
                    self._begin(connection, write)
                    yield connection
        except sa.exc.DBAPIError as error:
            # Without its statement and parameters, which could give away an arm or the secret.
            raise DatabaseError(self._explain(error.orig)) from None
        except self.engine.dialect.loaded_dbapi.Error as error:
            raise DatabaseError(self._explain(error)) from None

    def _begin(self, connection: sa.Connection, write: bool) -> None:
        if not self.is_sqlite:
            if write:
                connection.exec_driver_sql(f"SET LOCAL lock_timeout = '{LOCK_WAIT_SECONDS}s'")
            return
        driver: Any = connection.connection.driver_connection
        if getattr(driver, "autocommit", None) is True:  # where commit() does nothing
            raise DatabaseError("trialalloc cannot commit on a sqlite3 with autocommit=True.")
        # A host's engine may have issued a plain BEGIN, which takes no lock until the first write.
        if driver.in_transaction:
            connection.exec_driver_sql("COMMIT")
        connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")

    def _explain(self, error: BaseException | None) -> str:
        cause = str(error).strip().splitlines()[0].rstrip(".")
        advice = " It is safe to repeat the request." if "lock" in cause else ""
        return f"Cannot use the database {self.name}: {cause}.{advice}"


def _url_of(target: str | os.PathLike[str] | sa.URL) -> sa.URL:
    if isinstance(target, sa.URL):
        return target
    if not isinstance(target, str | os.PathLike):
        kind = type(target).__name__
        raise DatabaseError(f"A database is a path, a URL or an Engine, not a {kind}.")
    text = os.fspath(target)
    if "://" not in text:
        return sa.URL.create("sqlite", database=text)
    try:
        return sa.make_url(text.replace("postgres://", "postgresql://", 1))
    except (sa.exc.ArgumentError, ValueError):
        raise DatabaseError(
            "The database URL is malformed. It should look like postgresql://user@host/name."
        ) from None


def _sqlite(url: sa.URL, create: bool) -> sa.Engine:
    if not url.database or url.database == ":memory:":
        raise DatabaseError("A trial needs a database file, or its record would be lost.")
    path = Path(url.database).expanduser().absolute()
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


def _postgresql(url: sa.URL) -> sa.Engine:
    if url.drivername == "postgresql":
        url = url.set(drivername="postgresql+psycopg")
    try:
        return sa.create_engine(url, pool_pre_ping=True, hide_parameters=True)
    except (ImportError, sa.exc.NoSuchModuleError) as error:
        raise DatabaseError(
            f"The PostgreSQL driver is missing ({error}). Install trialalloc's postgres extra."
        ) from None
