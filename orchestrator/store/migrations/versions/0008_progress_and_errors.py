"""A run notes its last progress, a parked step its reason, and a call the error that it had."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

_IS_AWAKE = sa.text(
    "status IN ('pending', 'running', 'waiting') AND coalesce(gate, '') != 'waiting' "
    "AND (woken_at IS NOT NULL OR status != 'waiting' AND is_asleep IS NULL)"
)


def upgrade() -> None:
    op.add_column("orchestrator_calls", sa.Column("forgotten", sa.String()))
    op.add_column("orchestrator_steps", sa.Column("parked_for", sa.String()))
    op.add_column("orchestrator_runs", sa.Column("progressed_at", sa.Double()))
    op.execute(
        "UPDATE orchestrator_runs SET progressed_at = updated_at "
        "WHERE status IN ('pending', 'running', 'waiting', 'paused')"
    )
    op.create_index(
        "orchestrator_runs_awake",
        "orchestrator_runs",
        ["status"],
        postgresql_where=_IS_AWAKE,
        sqlite_where=_IS_AWAKE,
    )
