"""The triggers that revision 0002 creates. `verify` looks for this very text, so it is frozen."""

_REFUSAL = "trialalloc: this table is append-only"

# For each table, when two rows have the same key.
APPEND_ONLY = {
    "trialalloc_events": "trial = NEW.trial AND sequence = NEW.sequence",
    "trialalloc_secrets": "trial = NEW.trial",
}
POSTGRESQL_REFUSAL = f" BEGIN RAISE EXCEPTION '{_REFUSAL}'; END "


def sqlite_triggers(table: str) -> list[str]:
    refuse = f"BEGIN SELECT RAISE(ABORT, '{_REFUSAL}'); END"
    return [
        f"CREATE TRIGGER {table}_no_update BEFORE UPDATE ON {table} {refuse}",
        f"CREATE TRIGGER {table}_no_delete BEFORE DELETE ON {table} {refuse}",
        # INSERT OR REPLACE deletes a row without firing the delete trigger.
        f"CREATE TRIGGER {table}_no_replace BEFORE INSERT ON {table} "
        f"WHEN EXISTS (SELECT 1 FROM {table} WHERE {APPEND_ONLY[table]}) "
        f"OR EXISTS (SELECT 1 FROM {table} WHERE rowid = NEW.rowid) {refuse}",
    ]
