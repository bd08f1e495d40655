"""Runs can follow one another in a conversation."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("orchestrator_runs", sa.Column("conversation", sa.String()))
    op.add_column("orchestrator_runs", sa.Column("ordinal", sa.Integer()))
    op.add_column("orchestrator_runs", sa.Column("is_interrupted", sa.Boolean()))
    in_one = sa.text("conversation IS NOT NULL")
    op.create_index(
        "orchestrator_runs_by_conversation",
        "orchestrator_runs",
        ["conversation", "ordinal"],
        postgresql_where=in_one,
        sqlite_where=in_one,
    )
    op.create_table(
        "orchestrator_conversations",
        sa.Column("key", sa.String(), primary_key=True),
        sa.Column("tenant", sa.String(), nullable=False),
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("last_ordinal", sa.Integer(), nullable=False),
        sa.Column("sealed", sa.Integer(), nullable=False),
        sa.Column("summary_run", sa.String()),
        sa.Column("summary_event", sa.Integer()),
        sa.Column("summary_covers", sa.Integer()),
        sa.Column("created_at", sa.Double(), nullable=False),
    )
    op.create_index(
        "orchestrator_conversations_by_id",
        "orchestrator_conversations",
        ["tenant", "id"],
        unique=True,
    )
    op.create_table(
        "orchestrator_messages",
        sa.Column("conversation", sa.String(), primary_key=True),
        sa.Column("number", sa.Integer(), primary_key=True),
        _run_id(),
        sa.Column("event", sa.Integer(), nullable=False),
        sa.Column("part", sa.Integer(), nullable=False),
    )
    op.create_table(
        "orchestrator_answers",
        sa.Column("conversation", sa.String(), primary_key=True),
        sa.Column("id", sa.String(), primary_key=True),
        _run_id(),
        sa.Column("digest", sa.String(), nullable=False),
    )
    for table in ("orchestrator_messages", "orchestrator_answers"):
        op.create_index(f"{table}_by_run", table, ["run_id"])


def _run_id() -> sa.Column[str]:
    of_run = sa.ForeignKey("orchestrator_runs.id", ondelete="CASCADE")
    return sa.Column("run_id", sa.String(), of_run, nullable=False)
