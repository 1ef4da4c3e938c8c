"""Triggers that keep events and secrets as they were written.

Alembic's batch_alter_table drops triggers without a word: a later revision that uses it on these
tables must create them again.
"""

from alembic.operations import Operations

from trialalloc_migrations import guards

revision = "0002"
down_revision = "0001"


def upgrade(op: Operations) -> None:
    if op.get_bind().dialect.name == "sqlite":
        _protect_sqlite(op)
    else:
        _protect_postgresql(op)


def _protect_sqlite(op: Operations) -> None:
    for table in guards.APPEND_ONLY:
        for trigger in guards.sqlite_triggers(table):
            op.execute(trigger)


def _protect_postgresql(op: Operations) -> None:
    op.execute(
        "CREATE FUNCTION trialalloc_refuse() RETURNS trigger LANGUAGE plpgsql "
        f"AS $${guards.POSTGRESQL_REFUSAL}$$"
    )
    for table in guards.APPEND_ONLY:
        op.execute(
            f"CREATE TRIGGER {table}_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON {table} "
            "FOR EACH STATEMENT EXECUTE FUNCTION trialalloc_refuse()"
        )
