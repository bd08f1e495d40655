"""Runs form trees, and a budget is checked against an account."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

_FLAGS = ("is_asleep", "has_children", "has_open_batches", "has_halted_child", "is_paused_below")


def upgrade() -> None:
    """No account is filled in here. Each is opened from the journal when it is first needed."""
    op.add_column("orchestrator_calls", sa.Column("variant", sa.String()))
    _link_runs()
    _add_batches()
    _table(
        "notices",
        _run_key(),
        sa.Column("token", sa.String(), primary_key=True),
        *_required(sa.String(), "kind", "child_id", "parent_id", "root_id", "queue"),
        *_required(sa.Integer(), "position", "rank"),
        *_required(sa.Double(), "sent_at"),
    )
    _index("notices", "by_parent", ["parent_id"])
    _index("notices", "by_root", ["root_id"])
    _table(
        "accounts",
        _run_key(),
        *_required(sa.Integer(), "model_calls", "reports"),
        *_required(sa.BigInteger(), "tokens"),
        *_required(sa.Double(), "cost_usd"),
        sa.Column("uncounted", sa.String()),
        sa.Column("unpriced", sa.String()),
    )
    _table(
        "effects",
        _run_key(),
        sa.Column("step", sa.Integer(), primary_key=True),
        sa.Column("place", sa.String(), primary_key=True),
        sa.Column("key", sa.String(), primary_key=True),
        *_required(sa.String(), "caller"),
        *_required(sa.Integer(), "made_at"),
    )
    _index("effects", "by_caller", ["key", "caller"])


def _link_runs() -> None:
    for name in ("parent_id", "root_id", "batch", "reported"):
        op.add_column("orchestrator_runs", sa.Column(name, sa.String()))
    op.add_column("orchestrator_runs", sa.Column("item", sa.Integer()))
    for name in _FLAGS:
        op.add_column("orchestrator_runs", sa.Column(name, sa.Boolean()))
    _index("runs", "roots_by_age", ["created_at", "id"], "parent_id IS NULL")
    _index("runs", "roots_by_status", ["status", "created_at", "id"], "parent_id IS NULL")
    _index("runs", "by_parent", ["parent_id"], "parent_id IS NOT NULL")
    _index("runs", "by_root", ["root_id", "status"], "root_id IS NOT NULL")
    _index("runs", "by_batch", ["batch", "item"], "batch IS NOT NULL")


def _add_batches() -> None:
    run = sa.ForeignKey("orchestrator_runs.id", ondelete="CASCADE")
    definition = sa.ForeignKey("orchestrator_definitions.digest")
    _table(
        "batches",
        sa.Column("key", sa.String(), primary_key=True),
        sa.Column("run_id", sa.String(), run, nullable=False),
        sa.Column("step", sa.Integer()),
        sa.Column("place", sa.String()),
        sa.Column("definition", sa.String(), definition, nullable=False),
        *_required(sa.String(), "status", "team", "origin", "labels", "lineage", "counts"),
        *_required(sa.Integer(), "made_at", "concurrency"),
        *_required(sa.Boolean(), "local", "allows_failures"),
        sa.Column("ended_at", sa.Double()),
    )
    _index("batches", "by_call", ["run_id", "step", "place"])
    _index("batches", "by_definition", ["definition"])
    _index("batches", "open", ["run_id"], "status = 'open'")
    batch = sa.ForeignKey("orchestrator_batches.key", ondelete="CASCADE")
    _table(
        "items",
        sa.Column("batch", sa.String(), batch, primary_key=True),
        sa.Column("number", sa.Integer(), primary_key=True),
        *_required(sa.String(), "status", "start"),
        sa.Column("child_id", sa.String()),
        sa.Column("result", sa.String()),
        sa.Column("halted_after", sa.Integer()),
        sa.Column("ended_after", sa.Integer()),
    )
    _index("items", "by_status", ["batch", "status", "number"])


def _table(name: str, *columns: sa.Column[Any]) -> None:
    op.create_table(f"orchestrator_{name}", *columns)


def _run_key() -> sa.Column[Any]:
    run = sa.ForeignKey("orchestrator_runs.id", ondelete="CASCADE")
    return sa.Column("run_id", sa.String(), run, primary_key=True)


def _required(kind: sa.types.TypeEngine[Any], *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def _index(table: str, name: str, columns: list[str], condition: str | None = None) -> None:
    where = sa.text(condition) if condition else None
    op.create_index(
        f"orchestrator_{table}_{name}",
        f"orchestrator_{table}",
        columns,
        postgresql_where=where,
        sqlite_where=where,
    )
