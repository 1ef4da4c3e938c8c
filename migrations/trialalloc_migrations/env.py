"""Runs the migrations inside the transaction that the caller has begun."""

from alembic import context

from trialalloc_migrations import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
