"""Queries on what crews remember from run to run."""

import sqlalchemy as sa

from orchestrator.core import jsontext
from orchestrator.core.step import Memory
from orchestrator.store.tables import RunRow, memories
from orchestrator.store.transaction import Transaction


def add(tx: Transaction, run: RunRow, scope: str, key: str, memory: Memory) -> None:
    row = {"tenant": run.tenant, "scope": scope, "key": key, "run_nonce": run.nonce}
    tx.insert_if_new(
        memories, row | {"created_at": tx.now, "data": jsontext.encode(memory.model_dump())}
    )


def of_other_runs(tx: Transaction, run: RunRow, scope: str, limit: int) -> list[Memory]:
    """The memories that other runs of the same tenant have kept in this scope, newest first."""
    query = sa.select(memories.c.data).where(
        memories.c.tenant == run.tenant,
        memories.c.scope == scope,
        memories.c.run_nonce != run.nonce,
    )
    found = tx.execute(query.order_by(memories.c.created_at.desc()).limit(limit)).scalars()
    return [Memory(**jsontext.decode(data)) for data in found]
