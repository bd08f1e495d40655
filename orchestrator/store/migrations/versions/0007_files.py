"""Runs can have images and documents."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_table(
        "orchestrator_files",
        sa.Column("tenant", sa.String(), primary_key=True),
        sa.Column("digest", sa.String(), primary_key=True),
        sa.Column("loose_since", sa.Double()),
        sa.Column("data", sa.LargeBinary(), nullable=False),
    )
    is_loose = sa.text("loose_since IS NOT NULL")
    op.create_index(
        "orchestrator_files_loose",
        "orchestrator_files",
        ["loose_since"],
        postgresql_where=is_loose,
        sqlite_where=is_loose,
    )
    of_run = sa.ForeignKey("orchestrator_runs.id", ondelete="CASCADE")
    op.create_table(
        "orchestrator_file_uses",
        sa.Column("run_id", sa.String(), of_run, primary_key=True),
        sa.Column("digest", sa.String(), primary_key=True),
        sa.Column("tenant", sa.String(), nullable=False),
        sa.Column("media_type", sa.String(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
    )
    op.create_index(
        "orchestrator_file_uses_by_file", "orchestrator_file_uses", ["tenant", "digest"]
    )
