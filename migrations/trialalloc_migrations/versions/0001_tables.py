"""The event stream, what is kept beside it, and its projections."""

import sqlalchemy as sa
from alembic.operations import Operations

revision = "0001"
down_revision = None


def upgrade(op: Operations) -> None:
    op.create_table(
        "trialalloc_events",
        sa.Column("trial", sa.Text, primary_key=True),
        sa.Column("sequence", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("body", sa.Text, nullable=False),
        sa.Column("hash", sa.Text, nullable=False),
    )
    op.create_table(
        "trialalloc_secrets",
        sa.Column("trial", sa.Text, primary_key=True),
        sa.Column("secret", sa.Text, nullable=False),
    )
    op.create_table(
        "trialalloc_texts",
        sa.Column("trial", sa.Text, primary_key=True),
        sa.Column("sequence", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("salt", sa.Text, nullable=False),
        sa.Column("text", sa.Text, nullable=False),
    )
    op.create_table(
        "trialalloc_trials",
        sa.Column("trial", sa.Text, primary_key=True),
        sa.Column("sequence", sa.Integer, nullable=False),
        sa.Column("hash", sa.Text, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
    )
    op.create_table(
        "trialalloc_participants",
        sa.Column("trial", sa.Text, primary_key=True),
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("participant", sa.Text, nullable=False),
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("code", sa.Text, nullable=False),
        sa.Column("arm", sa.Text, nullable=False),
        sa.Column("factors", sa.Text, nullable=False),
        sa.Column("uniforms", sa.Text, nullable=False),
        sa.Column("allocated_at", sa.Text, nullable=False),
        sa.Column("outcome", sa.Text, nullable=False),
        sa.Column("occurred", sa.Text),
        sa.Column("flags", sa.Text, nullable=False),
        sa.Column("allocated_in", sa.Integer, nullable=False),
        sa.Column("outcome_in", sa.Integer),
        sa.Column("heard_in", sa.Integer),
        sa.Column("changed_in", sa.Integer, nullable=False),
        sa.UniqueConstraint("trial", "number", name="trialalloc_participants_number"),
        sa.Index("trialalloc_participants_changed", "trial", "changed_in"),
    )
    op.create_table(
        "trialalloc_memory",
        sa.Column("trial", sa.Text, primary_key=True),
        sa.Column("sequence", sa.Integer, nullable=False),
        sa.Column("numbers", sa.LargeBinary, nullable=False),
    )
