"""Checking a database's schema version, and bringing it up to date."""

import sqlalchemy as sa

from trialalloc.errors import DatabaseError
from trialalloc.ledger.database import Database, Target
from trialalloc_migrations import HEAD, VERSION_TABLE

_ADVISORY_LOCK = int.from_bytes(b"trialall", signed=True)


def upgrade_database(database: Target) -> tuple[str, str]:
    """Bring the schema up to date, all or nothing. Returns its version before and after."""
    opened = Database(database)
    with opened.transaction(write=True) as connection:
        _lock(opened, connection)
        version = _known_version(opened, connection)
        if version != HEAD:
            migrate(connection)
    return version, HEAD


def require_current(database: Database, connection: sa.Connection) -> None:
    if (version := _known_version(database, connection)) != HEAD:
        raise DatabaseError(
            f"The database {database.name} has schema {version}, and this trialalloc needs {HEAD}. "
            "Back it up, then run: trialalloc db upgrade"
        )


def create_if_absent(database: Database, connection: sa.Connection) -> None:
    _lock(database, connection)
    if _version(connection) is None:
        migrate(connection)
    require_current(database, connection)


def migrate(connection: sa.Connection, revision: str = HEAD) -> None:
    from alembic import command, config  # half a second that other commands need not spend

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", "trialalloc_migrations:.")
    command.upgrade(settings, revision)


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
            f"The database {database.name} holds no trial. Check --db, or start a trial with: "
            "trialalloc init PROTOCOL"
        )
    if not (version.isdigit() and len(version) == len(HEAD) and "0001" <= version <= HEAD):
        raise DatabaseError(
            f"The database {database.name} has schema {version!r}, and this trialalloc knows only "
            f"those up to {HEAD}. It was written by a newer release: upgrade trialalloc."
        )
    return version
