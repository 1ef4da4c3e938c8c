"""Checking a database's schema version, and bringing it up to date."""

from typing import Any

import sqlalchemy as sa
lazy from alembic.operations import Operations
lazy from alembic.runtime.migration import MigrationContext, MigrationStep
lazy from alembic.script import ScriptDirectory

import trialalloc_migrations
from trialalloc.errors import DatabaseError
from trialalloc.ledger.database import Database
from trialalloc.ledger.host_transaction import HostTransaction, Target, database_of
from trialalloc.remedies import Action, Option
from trialalloc_migrations import HEAD, OLDEST_USABLE, VERSION_TABLE

_ENCODINGS = ("UTF8", "SQL_ASCII")  # The second stores whatever it is given.
_ADVISORY_LOCK = int.from_bytes(b"trialall", signed=True)


def upgrade_database(database: Target, *, create: bool = False) -> tuple[str | None, str]:
    """Bring a database's schema up to date, all or nothing.

    Args:
        database: A path, a URL, or a host's Engine, Connection or Session.
        create: Whether a database that has no tables of trialalloc's is given them.

    Returns:
        Its version before and after.

    Raises:
        DatabaseError: It holds no trial, or was written by a newer release.
    """
    opened = database_of(database, create=create)
    ends = opened.commit if isinstance(opened, HostTransaction) and opened.is_idle else lambda: None
    with opened.transaction(write=True) as connection:
        _lock(opened, connection)
        is_new = create and _version(connection) is None
        version = None if is_new else _known_version(opened, connection)
        if version != HEAD:
            migrate(connection)
    ends()  # a transaction that this began, and that the host's Alembic would never commit
    return version, HEAD


def require_usable(database: Database, connection: sa.Connection) -> None:
    if _known_version(database, connection) < OLDEST_USABLE:
        require_current(database, connection)


def is_current(connection: sa.Connection) -> bool:
    return _version(connection) == HEAD


def has_table(connection: sa.Connection, table: sa.Table) -> bool:
    return sa.inspect(connection).has_table(table.name)


def require_current(database: Database, connection: sa.Connection) -> None:
    if (version := _known_version(database, connection)) != HEAD:
        raise DatabaseError(
            f"The database {database.name} has schema {version}, and this needs {HEAD}. "
            "Back it up, then run: ",
            Action("upgrade_database"),
        )


def create_if_absent(database: Database, connection: sa.Connection) -> None:
    _lock(database, connection)
    if not database.is_sqlite:
        encoding = connection.exec_driver_sql("SHOW server_encoding").scalar()
        if encoding not in _ENCODINGS:
            raise DatabaseError(
                f"The database {database.name} has the encoding {encoding}, which cannot hold "
                "every id and reason. Create one with ENCODING 'UTF8'."
            )
    if _version(connection) is None:
        migrate(connection)
    require_usable(database, connection)


def not_trialalloc(name: str | None, kind: str, parents: object) -> bool:
    """Keep a host's Alembic from touching trialalloc's tables. Give it as `include_name`.

    Args:
        name: The object's name.
        kind: Its kind, as Alembic gives it.
        parents: This is not used.

    Returns:
        Whether Alembic may manage it.
    """
    return not (kind == "table" and str(name).startswith("trialalloc_"))


def migrate(connection: sa.Connection, revision: str = HEAD) -> None:
    # Half a second that other commands need not spend.
    history = ScriptDirectory(trialalloc_migrations.__path__[0])

    def steps(current: tuple[str, ...], _: object) -> list[Any]:
        scripts = list(history.iterate_revisions(revision, current, implicit_base=True))
        return [MigrationStep.upgrade_from_script(history.revision_map, s) for s in scripts[::-1]]

    options = {"version_table": VERSION_TABLE, "fn": steps}
    context = MigrationContext.configure(connection, opts=options)
    context.run_migrations(op=Operations(context))


def _lock(database: Database, connection: sa.Connection) -> None:
    if not database.is_sqlite:  # where a write transaction is exclusive already
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_ADVISORY_LOCK)))


def _version(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table(VERSION_TABLE):
        return None
    return str(connection.scalar(sa.text(f"SELECT version_num FROM {VERSION_TABLE}")))


def _known_version(database: Database, connection: sa.Connection) -> str:
    version = _version(connection)
    if version is None:
        raise DatabaseError(
            f"The database {database.name} holds no trial. Check ",
            Option("database"),
            ", or start a trial with: ",
            Action("create"),
        )
    if not (version.isdigit() and len(version) == len(HEAD) and version >= "0001"):
        raise DatabaseError(f"The database {database.name} is damaged: its schema is {version!r}.")
    if version > HEAD:
        raise DatabaseError(
            f"The database {database.name} has schema {version!r}, and this trialalloc knows only "
            f"those up to {HEAD}. It was written by a newer release: upgrade trialalloc."
        )
    return version
