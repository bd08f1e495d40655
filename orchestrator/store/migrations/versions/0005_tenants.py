"""Runs belong to tenants, who have limits and accounts, and take turns."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

_AT_WORK = (
    "tenant != '' AND parent_id IS NULL AND status = 'running' AND gate IS NULL "
    "AND (is_asleep IS NULL OR woken_at IS NOT NULL)"
)
_CAPPED = "error_code = 'TENANT_BUDGET_EXCEEDED' AND is_paused_below IS NULL"
_LANE = ["queue", "rank", "tenant"]


def upgrade() -> None:
    for table in ("runs", "steps", "notices", "memories"):
        tenant = sa.Column("tenant", sa.String(), nullable=False, server_default="")
        op.add_column(f"orchestrator_{table}", tenant)
    op.add_column("orchestrator_batches", sa.Column("had_effects", sa.Boolean()))
    op.add_column("orchestrator_runs", sa.Column("gate", sa.String()))
    op.add_column("orchestrator_runs", sa.Column("deferred_order", sa.String()))
    op.add_column("orchestrator_runs", sa.Column("called_at", sa.Double()))
    _index("runs", "by_tenant", ["tenant", "created_at", "id"], "tenant != ''")
    _index("runs", "at_work", ["tenant"], _AT_WORK)
    _index("runs", "at_gate", ["tenant", "rank", "created_at", "id"], "gate = 'waiting'")
    _index("runs", "called", ["tenant", "called_at"], "gate = 'called'")
    _index("runs", "capped", ["tenant", "rank", "created_at", "id"], _CAPPED)
    _index("runs", "unsent", [*_LANE, "updated_at"], "woken_at = 0")
    _index("steps", "unsent", [*_LANE, "since"], "status = 'ready' AND sent_at = 0")
    _index("notices", "unsent", [*_LANE, "run_id"], "sent_at = 0")
    _index("notices", "sent", ["sent_at"], "sent_at > 0")
    op.drop_index("orchestrator_memories_by_age", "orchestrator_memories")
    _index("memories", "by_age", ["tenant", "scope", "created_at"])
    op.create_table(
        "orchestrator_tenants",
        sa.Column("name", sa.String(), primary_key=True),
        sa.Column("max_running", sa.Integer()),
        sa.Column("budget", sa.String()),
        sa.Column("per", sa.String()),
    )
    op.create_table(
        "orchestrator_tenant_days",
        sa.Column("tenant", sa.String(), primary_key=True),
        sa.Column("day", sa.Integer(), primary_key=True),
        sa.Column("model_calls", sa.Integer(), nullable=False),
        sa.Column("input_tokens", sa.BigInteger(), nullable=False),
        sa.Column("output_tokens", sa.BigInteger(), nullable=False),
        sa.Column("cost_usd", sa.Double(), nullable=False),
        sa.Column("reports", sa.Integer(), nullable=False),
    )
    op.create_table(
        "orchestrator_unmetered",
        *(sa.Column(name, sa.String(), primary_key=True) for name in ("tenant", "model", "unit")),
        sa.Column("day", sa.Integer(), primary_key=True),
    )


def _index(table: str, name: str, columns: list[str], condition: str | None = None) -> None:
    where = sa.text(condition) if condition else None
    op.create_index(
        f"orchestrator_{table}_{name}",
        f"orchestrator_{table}",
        columns,
        postgresql_where=where,
        sqlite_where=where,
    )
