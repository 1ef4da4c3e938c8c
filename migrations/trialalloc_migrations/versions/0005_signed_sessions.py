"""A key that signs the pages' cookies, which then say for themselves when they were last used."""

import secrets

import sqlalchemy as sa
from alembic.operations import Operations

revision = "0005"
down_revision = "0004"


def upgrade(op: Operations) -> None:
    keys = op.create_table("trialalloc_cookie_keys", sa.Column("key", sa.Text, primary_key=True))
    op.bulk_insert(keys, [{"key": secrets.token_hex(32)}])
    op.drop_column("trialalloc_passes", "used")
    op.drop_table("trialalloc_guesses")
