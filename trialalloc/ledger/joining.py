"""Working inside a host's transaction, which the host commits or rolls back."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, TypeAlias, TypeVar

import sqlalchemy as sa

from trialalloc.errors import UncommittedError
from trialalloc.ledger import engines
from trialalloc.ledger.database import DURABLY, Database, begin_sqlite

if TYPE_CHECKING:  # the ORM takes a while to import, and a host that has a Session already has
    from sqlalchemy.orm import Session

Host: TypeAlias = "sa.Connection | Session"
Target: TypeAlias = "str | os.PathLike[str] | sa.URL | sa.Engine | Host"
Found = TypeVar("Found")

_WRITTEN_IN = "trialalloc.written_in"


def database_of(target: Target, *, create: bool = False) -> Database:
    orm = sys.modules.get("sqlalchemy.orm")
    hosts = (sa.Connection, orm.Session, orm.scoped_session) if orm else (sa.Connection,)
    return Joined(target) if isinstance(target, hosts) else Database(target, create=create)


class Joined(Database):
    is_joined = True

    def __init__(self, host: Host) -> None:
        super().__init__((host if isinstance(host, sa.Connection) else host.get_bind()).engine)
        self._host = host() if callable(host) else host  # a scoped_session's own

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[sa.Connection]:
        """A write is a savepoint, so that a refusal leaves the host's own work as it was."""
        with self.explaining():
            connection = self._connection()
            if not write:
                with _leaving_as_found(connection):
                    yield connection
                return
            root = connection.get_transaction() or connection.begin()
            if self.is_sqlite:  # or the savepoint's release would be a commit
                begin_sqlite(connection, write)
            with (
                connection.begin_nested(),
                nullcontext() if self.is_sqlite else _bounded(connection),
            ):
                yield connection
            connection.info[_WRITTEN_IN] = root

    def require_committed(self) -> None:
        """Otherwise a rollback would be a free look at the next arm."""
        with self.explaining():
            written_in = self._connection().info.get(_WRITTEN_IN)
        if written_in is not None and written_in.is_active:
            raise UncommittedError("The trial cannot be read until the host's transaction commits.")

    def once_ended(self, read: Callable[[sa.Connection], Found]) -> Callable[[], Found]:
        """A function that calls `read`, but only after the present transaction has ended."""
        connection = self._connection()
        root = connection.get_transaction()

        def later() -> Found:
            if root is not None and root.is_active:
                raise UncommittedError(
                    "The arm cannot be read until the host's transaction commits."
                )
            with self.explaining(), self._reader(connection) as reader, _leaving_as_found(reader):
                return read(reader)

        return later

    def _reader(self, used: sa.Connection) -> AbstractContextManager[sa.Connection]:
        """The host's own connection if it has one, since its engine may have no other."""
        if not (used.closed or used.invalidated):
            return nullcontext(used)
        return (
            nullcontext(self._connection())
            if self._host.in_transaction()
            else self.engine.connect()
        )

    def _connection(self) -> sa.Connection:
        return self._host if isinstance(self._host, sa.Connection) else self._host.connection()


@contextmanager
def _leaving_as_found(connection: sa.Connection) -> Iterator[None]:
    was_idle = not connection.in_transaction()
    try:
        yield
    finally:
        if was_idle:
            connection.rollback()


@contextmanager
def _bounded(connection: sa.Connection) -> Iterator[None]:
    """Limit the wait for a lock, unless the host has a limit of its own."""
    hosts = connection.exec_driver_sql(
        f"SELECT current_setting('lock_timeout'), {DURABLY}"
    ).scalar()
    if hosts == "0":
        connection.exec_driver_sql(f"SET LOCAL lock_timeout = '{engines.LOCK_WAIT_SECONDS}s'")
    yield
    if hosts == "0":
        connection.exec_driver_sql("SET LOCAL lock_timeout = 0")
