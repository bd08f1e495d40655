"""Queries that find and remove what is stored of one tenant, a bounded part at a time."""

from collections.abc import Collection

import sqlalchemy as sa

from orchestrator.store.tables import CallRow, calls, memories, runs, workers
from orchestrator.store.transaction import Transaction
from orchestrator.store.tree_tables import batches, items


def in_doubt(tx: Transaction, run_ids: Collection[str]) -> list[CallRow]:
    query = sa.select(calls).where(calls.c.run_id.in_(list(run_ids)), calls.c.in_doubt)
    return CallRow.read(tx.execute(query))


def lock_runs(tx: Transaction, tenant: str, run_ids: Collection[str]) -> list[str]:
    """Those that are still the tenant's. Another erasure may have freed an id meanwhile."""
    query = sa.select(runs.c.id).where(runs.c.tenant == tenant, runs.c.id.in_(list(run_ids)))
    return list(tx.execute(query.order_by(runs.c.created_at.desc()).with_for_update()).scalars())


def delete_items(tx: Transaction, run_ids: Collection[str], limit: int) -> int:
    theirs = sa.select(batches.c.key).where(batches.c.run_id.in_(list(run_ids)))
    some = sa.select(items.c.batch, items.c.number).where(items.c.batch.in_(theirs)).limit(limit)
    tx.erases = True
    return tx.execute(sa.delete(items).where(sa.tuple_(*items.primary_key).in_(some))).rowcount


def count_memories(tx: Transaction, tenant: str) -> int:
    query = sa.select(sa.func.count()).where(memories.c.tenant == tenant)
    return int(tx.execute(query).scalar_one())


def delete_memories(tx: Transaction, tenant: str, scope: str | None, limit: int) -> int:
    """Delete some of one scope's memories or, with None, of all the tenant's."""
    some = sa.select(memories.c.key).where(memories.c.tenant == tenant).limit(limit)
    some = some if scope is None else some.where(memories.c.scope == scope)
    tx.erases = True
    return tx.execute(sa.delete(memories).where(memories.c.key.in_(some))).rowcount


def known_queues(tx: Transaction) -> set[str]:
    """Those of the workers that are live, or have stopped within about a day."""
    listed = tx.execute(sa.select(workers.c.queues).distinct()).scalars()
    return {queue for names in listed for queue in names.split(",")}
