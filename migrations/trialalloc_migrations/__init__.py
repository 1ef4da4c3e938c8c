"""The Alembic history of trialalloc's tables: the only route to its schema.

Revisions are numbered in order, so that a database's age can be told without loading Alembic.
Each is given its `op`: Alembic's global one may be in use by a host, or by another thread.
"""

HEAD = "0005"
OLDEST_USABLE = "0003"  # It serves for everything but packs, accounts and notices.
VERSION_TABLE = "trialalloc_version"  # not a host's own alembic_version
