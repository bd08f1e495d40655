"""Queries on what crews remember from run to run."""

import sqlalchemy as sa

from orchestrator.core import jsontext
from orchestrator.core.step import Memory
from orchestrator.store.tables import memories
from orchestrator.store.transaction import Transaction


def add(tx: Transaction, scope: str, key: str, run_nonce: str, memory: Memory) -> None:
    row = {"scope": scope, "key": key, "run_nonce": run_nonce, "created_at": tx.now}
    tx.insert_if_new(memories, row | {"data": jsontext.encode(memory.model_dump())})


def of_other_runs(tx: Transaction, scope: str, run_nonce: str, limit: int) -> list[Memory]:
    """The memories that other runs have kept in this scope, newest first."""
    query = sa.select(memories.c.data).where(
        memories.c.scope == scope, memories.c.run_nonce != run_nonce
    )
    found = tx.execute(query.order_by(memories.c.created_at.desc()).limit(limit)).scalars()
    return [Memory(**jsontext.decode(data)) for data in found]
