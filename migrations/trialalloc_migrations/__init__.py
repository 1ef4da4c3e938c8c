"""The Alembic history of trialalloc's tables: the only route to its schema.

Revisions are numbered in order, so that a database's age can be told without loading Alembic.
"""

HEAD = "0002"
VERSION_TABLE = "trialalloc_version"  # not a host's own alembic_version
