"""The hashes of the HTTP service's tokens."""

import sqlalchemy as sa
from alembic.operations import Operations

revision = "0003"
down_revision = "0002"


def upgrade(op: Operations) -> None:
    op.create_table(
        "trialalloc_tokens",
        sa.Column("trial", sa.Text, primary_key=True),
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("role", sa.Text, nullable=False),
        sa.Column("site", sa.Text, nullable=False),
        sa.Column("revoked", sa.Integer, nullable=False),
        sa.Index("trialalloc_tokens_digest", "digest", unique=True),
    )
