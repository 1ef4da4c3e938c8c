"""Triggers that keep events and secrets as they were written.

Alembic's batch_alter_table drops triggers without a word: a later revision that uses it on these
tables must create them again.
"""

from alembic.operations import Operations

revision = "0002"
down_revision = "0001"

REFUSAL = "trialalloc: this table is append-only"
SAME_KEY = {
    "trialalloc_events": "trial = NEW.trial AND sequence = NEW.sequence",
    "trialalloc_secrets": "trial = NEW.trial",
}


def upgrade(op: Operations) -> None:
    if op.get_bind().dialect.name == "sqlite":
        _protect_sqlite(op)
    else:
        _protect_postgresql(op)


def _protect_sqlite(op: Operations) -> None:
    refuse = f"BEGIN SELECT RAISE(ABORT, '{REFUSAL}'); END"
    for table, same_key in SAME_KEY.items():
        op.execute(f"CREATE TRIGGER {table}_no_update BEFORE UPDATE ON {table} {refuse}")
        op.execute(f"CREATE TRIGGER {table}_no_delete BEFORE DELETE ON {table} {refuse}")
        # INSERT OR REPLACE deletes a row without firing the delete trigger.
        op.execute(
            f"CREATE TRIGGER {table}_no_replace BEFORE INSERT ON {table} "
            f"WHEN EXISTS (SELECT 1 FROM {table} WHERE {same_key}) "
            f"OR EXISTS (SELECT 1 FROM {table} WHERE rowid = NEW.rowid) {refuse}"
        )


def _protect_postgresql(op: Operations) -> None:
    op.execute(
        "CREATE FUNCTION trialalloc_refuse() RETURNS trigger LANGUAGE plpgsql "
        f"AS $$ BEGIN RAISE EXCEPTION '{REFUSAL}'; END $$"
    )
    for table in SAME_KEY:
        op.execute(
            f"CREATE TRIGGER {table}_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON {table} "
            "FOR EACH STATEMENT EXECUTE FUNCTION trialalloc_refuse()"
        )
