"""The query for *stalled* runs: those that should be going on, and have made no progress.

A run should be going on if it is awake, or if its time to wake has passed. `LockedRun` says what
counts as progress. In a tree, a run that waits for its children or for a free worker shares in the
progress of all the others. One that is *stuck* in a call, an outage or an unserved queue doesn't,
and stalls the runs above it too.

The search starts from two partial indexes, so ended, waiting and sleeping runs cost it nothing.
"""

from typing import Any

import sqlalchemy as sa

from orchestrator.core.result import ENDED, LIVE
from orchestrator.store.conversation_tables import conversations
from orchestrator.store.tables import BEHIND, IS_AWAKE, runs, steps, workers
from orchestrator.store.transaction import Transaction

_MAY_GO_ON = (*LIVE, "waiting")
_Time = sa.ColumnElement[Any]


def ids(now: float, seconds: float) -> sa.Select[Any]:
    """The runs that have been stalled for at least this long. An id may come several times."""
    found = _stalls(now)
    return sa.select(found.c.id).where(found.c.since <= now - seconds)


def longest(tx: Transaction) -> float:
    """For how many seconds the run that has been stalled longest has been so, or 0."""
    since: float | None = tx.execute(sa.select(sa.func.min(_stalls(tx.now).c.since))).scalar()
    return 0 if since is None else max(tx.now - since, 0)


def _stalls(now: float) -> sa.CTE:
    """Each run that should be going on, and each above it, with the time of its last progress."""
    due, member = _due(now), runs.alias()
    latest = sa.select(sa.func.max(member.c.progressed_at)).where(member.c.root_id == due.c.root_id)
    of_trees = (
        sa.select(due.c.root_id, latest.scalar_subquery().label("progressed_at"))
        .group_by(due.c.root_id)
        .cte()
        .prefix_with("MATERIALIZED", dialect="postgresql")  # or it is worked out for each member
    )
    root = runs.alias()
    shared = _later(_later(due.c.since, root.c.progressed_at), of_trees.c.progressed_at)
    since = sa.case((_is_stuck(due, root, now), due.c.since), else_=shared)
    own = sa.select(due.c.id, due.c.parent_id, since.label("since")).where(
        of_trees.c.root_id == due.c.root_id, root.c.id == due.c.root_id, _may_go_on(root)
    )
    found, parent = own.cte(recursive=True), runs.alias()
    # Subqueries, since for a join PostgreSQL may read the whole table.
    is_parent = parent.c.id == found.c.parent_id
    grandparent, may_go_on = (
        sa.select(column).where(is_parent).scalar_subquery()
        for column in (parent.c.parent_id, _may_go_on(parent))
    )
    return found.union(sa.select(found.c.parent_id, grandparent, found.c.since).where(may_go_on))


def _due(now: float) -> sa.CTE:
    """The runs that should be going on, each `since` it last made progress or fell due."""
    root_id = sa.func.coalesce(runs.c.root_id, runs.c.id).label("root_id")
    columns = (runs.c.id, runs.c.parent_id, root_id, runs.c.has_open_batches)
    ahead = runs.alias()
    sealed = sa.select(conversations.c.sealed).where(conversations.c.key == runs.c.conversation)
    is_ahead = sa.and_(
        ahead.c.conversation == runs.c.conversation,
        ahead.c.ordinal > sealed.correlate(runs).scalar_subquery(),
        ahead.c.ordinal < runs.c.ordinal,
    )
    is_behind = sa.func.coalesce(runs.c.gate, "") == BEHIND
    has_its_turn = ~is_behind | ~sa.exists().where(is_ahead, ahead.c.status.not_in(ENDED))
    turn_came = sa.select(sa.func.max(ahead.c.updated_at)).where(is_ahead).scalar_subquery()
    since = _later(runs.c.progressed_at, runs.c.start_at)
    since = sa.case((is_behind, _later(since, turn_came)), else_=since)
    is_awake: sa.ColumnElement[Any] = sa.literal_column(f"({IS_AWAKE})")
    awake = sa.select(*columns, since.label("since")).where(is_awake, has_its_turn)
    overdue = sa.select(*columns, _later(runs.c.due_at, runs.c.progressed_at)).where(
        runs.c.due_at.is_not(None), runs.c.due_at <= now, _may_go_on(runs), ~is_awake
    )
    return sa.union_all(awake, overdue).cte()


def _may_go_on(run: sa.FromClause) -> sa.ColumnElement[bool]:
    # As an expression, so that no planner takes the index by status, which has every sleeper.
    return run.c.status.concat("").in_(_MAY_GO_ON) & (sa.func.coalesce(run.c.gate, "") != "waiting")


def _is_stuck(due: sa.CTE, root: sa.FromClause, now: float) -> sa.ColumnElement[bool]:
    served, wanted = "," + workers.c.queues + ",", "," + steps.c.queue + ","
    is_served = (
        sa.exists()
        .where(workers.c.alive_until > now, sa.func.replace(served, wanted, "") != served)
        .correlate(steps)
    )
    is_unserved = (steps.c.status == "ready") & (root.c.attended_until <= now) & ~is_served
    is_at_work = (steps.c.status == "running") & due.c.has_open_batches.is_not(True)
    in_outage = steps.c.status.in_(("ready", "parked")) & steps.c.outage_since.is_not(None)
    has_such_a_step = sa.exists().where(
        steps.c.run_id == due.c.id, ~steps.c.delivery, is_at_work | in_outage | is_unserved
    )
    return due.c.parent_id.is_not(None) & has_such_a_step.correlate(due, root)


def _later(time: _Time, other: _Time) -> _Time:
    """The later of two times, of which the other may be NULL."""
    return sa.case((other > time, other), else_=time)
