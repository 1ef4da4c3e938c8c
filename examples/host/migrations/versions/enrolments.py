import sqlalchemy as sa
from alembic import op

revision = "enrolments"
down_revision = None


def upgrade():
    op.create_table(
        "enrolments",
        sa.Column("participant", sa.String, primary_key=True),
        sa.Column("consent_form", sa.String, nullable=False, unique=True),
        sa.Column("receipt", sa.String, nullable=False),
    )
