"""Queries across the runs of one tree. They only read."""

from collections.abc import Collection
from typing import Any

import sqlalchemy as sa

from orchestrator.core.result import LIVE
from orchestrator.store.tables import RunRow, runs
from orchestrator.store.transaction import Transaction
from orchestrator.store.tree_tables import batches, notices

UNFINISHED = (*LIVE, "waiting", "paused")
WITHOUT_STATE = [column for column in runs.c if column.name not in ("flow_state", "holds")]
"""The columns of a run but for its flows' state, which can be large."""


def from_children(chosen: sa.ColumnElement[bool]) -> sa.CTE:
    """The `id` of each chosen run and of all below it, with the `batch` of that chosen run."""
    top = sa.select(runs.c.id, runs.c.batch, runs.c.has_children).where(chosen)
    found = top.cte(recursive=True, nesting=True)
    child = runs.alias()
    below = sa.select(child.c.id, found.c.batch, child.c.has_children).where(
        found.c.has_children, child.c.parent_id == found.c.id
    )
    return found.union_all(below)


def ids_below(run: RunRow) -> sa.Select[Any]:
    if run.root_id is None:
        member = runs.alias()
        return sa.select(member.c.id).where(member.c.root_id == run.id)
    return sa.select(from_children(runs.c.parent_id == run.id).c.id)


def is_within(run: RunRow, column: sa.ColumnElement[Any]) -> sa.ColumnElement[bool]:
    """Whether a column holds the id of the run, or of one below it."""
    if not run.has_children:
        return column == run.id
    return column.in_(sa.union_all(sa.select(sa.literal(run.id)), ids_below(run)))


def children(
    tx: Transaction,
    run_id: str,
    wanted: sa.ColumnElement[bool],
    limit: int | None,
    after: RunRow | None,
) -> list[str]:
    """The ids of a run's children, in the order of their calls and items."""
    order = (batches.c.made_at, batches.c.key, runs.c.item)
    query = sa.select(runs.c.id).where(batches.c.run_id == run_id, runs.c.batch == batches.c.key)
    if after is not None:
        made_at = tx.execute(sa.select(order[0]).where(batches.c.key == after.batch)).scalar()
        query = query.where(sa.tuple_(*order) > (made_at, after.batch, after.item))
    return list(tx.execute(query.where(wanted).order_by(*order).limit(limit)).scalars())


def descendants(tx: Transaction, run: RunRow) -> list[RunRow]:
    """All the runs below this one, each after its parent."""
    query = sa.select(*WITHOUT_STATE).where(runs.c.id.in_(ids_below(run)))
    return RunRow.read(tx.execute(query.order_by(runs.c.created_at, runs.c.batch, runs.c.item)))


def ancestors(tx: Transaction, run: RunRow) -> list[RunRow]:
    """The run's parent, that one's parent, and so on."""
    if run.parent_id is None:
        return []
    found = RunRow.read(tx.execute(sa.select(*WITHOUT_STATE).where(runs.c.id == run.parent_id)))
    return [*found, *(ancestors(tx, found[0]) if found else ())]


def delivering(tx: Transaction, root_id: str, limit: int) -> list[RunRow]:
    """Some of the root's descendants that have callbacks left."""
    query = sa.select(*WITHOUT_STATE).where(runs.c.root_id == root_id, runs.c.deliveries > 0)
    return RunRow.read(tx.execute(query.limit(limit)))


def is_at_work(tx: Transaction, root_id: str) -> bool:
    """Whether a notice is unread, or a descendant has more to do than sleep."""
    is_awake = runs.c.is_asleep.is_(None) | runs.c.woken_at.is_not(None)
    working = sa.exists().where(runs.c.root_id == root_id, runs.c.status.in_(LIVE), is_awake)
    unread = sa.exists().where(notices.c.root_id == root_id)
    return bool(tx.execute(sa.select(working | unread)).scalar())


def may_have_paused(tx: Transaction, root_id: str) -> bool:
    """Whether a descendant is paused, or has been told to pause."""
    is_paused = sa.exists().where(runs.c.root_id == root_id, runs.c.status == "paused")
    is_told = sa.exists().where(notices.c.root_id == root_id, notices.c.kind == "pause")
    return bool(tx.execute(sa.select(is_paused | is_told)).scalar())


def next_due(tx: Transaction, root_id: str) -> float | None:
    """When the first timer or deadline of a descendant that isn't paused passes."""
    query = sa.select(sa.func.min(runs.c.due_at)).where(
        runs.c.root_id == root_id, runs.c.status.in_(("running", "waiting"))
    )
    due: float | None = tx.execute(query).scalar()
    return due


def due(tx: Transaction, root_id: str, limit: int) -> list[str]:
    """The runs of a tree that have a notice to read, or that wait and are past a deadline."""
    has_passed = (runs.c.due_at <= tx.now) | runs.c.woken_at.is_not(None)
    query = sa.union(
        sa.select(notices.c.run_id).where(notices.c.root_id == root_id),
        sa.select(runs.c.id).where(
            runs.c.root_id == root_id, runs.c.status == "waiting", has_passed
        ),
    )
    return list(tx.execute(query.limit(limit)).scalars())


def first_paused(tx: Transaction, batches: Collection[str]) -> RunRow | None:
    """A paused child of these batches. One that has a cause comes first."""
    query = sa.select(*WITHOUT_STATE).where(
        runs.c.batch.in_(list(batches)), runs.c.status == "paused"
    )
    query = query.order_by(runs.c.error.is_(None), runs.c.created_at, runs.c.item).limit(1)
    return RunRow.first(tx.execute(query))
