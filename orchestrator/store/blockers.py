"""What holds up some unfinished runs. Each query serves a whole page of them."""

from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sa

from orchestrator.core.events import Event
from orchestrator.store import notices, trees
from orchestrator.store.runs import event_of
from orchestrator.store.tables import (
    STEP_ENDINGS,
    RunRow,
    StepRow,
    calls,
    events,
    requests,
    runs,
    steps,
)
from orchestrator.store.transaction import Transaction

_IS_UNFINISHED = steps.c.status.not_in(STEP_ENDINGS) & ~steps.c.delivery


def steps_of(tx: Transaction, run_ids: Collection[str]) -> list[StepRow]:
    """The unfinished steps, oldest first. Callbacks hold up no run, and are left out."""
    query = sa.select(steps).where(steps.c.run_id.in_(list(run_ids)), _IS_UNFINISHED)
    return StepRow.read(tx.execute(query.order_by(steps.c.number))) if run_ids else []


def open_calls(tx: Transaction, run_ids: Collection[str]) -> Sequence[sa.Row[Any]]:
    """The calls at work, the sleeps and the waits for signals, oldest first.

    A row stands for the `total` calls of one `step`, `kind` and `name`, and has their first
    `started_at` and `due_at`.
    """
    is_at_work = (steps.c.status == "running") & (calls.c.epoch == steps.c.epoch)
    is_awaited = calls.c.cancelled_after.is_(None) & ((calls.c.epoch > 0) | (calls.c.due_at > 0))
    alike, started_at = calls.c["run_id", "step", "kind", "name"], sa.func.min(calls.c.started_at)
    query = sa.select(
        *alike,
        sa.func.count(calls.c.place.distinct()).label("total"),
        started_at.label("started_at"),
        sa.func.min(calls.c.due_at).label("due_at"),
    ).where(
        steps.c.run_id.in_(list(run_ids)),
        _IS_UNFINISHED,
        calls.c.run_id == steps.c.run_id,
        calls.c.step == steps.c.number,
        calls.c.finished_at.is_(None),
        ~calls.c.failed,
        calls.c.kind.in_(("model", "tool")) & is_at_work
        | calls.c.kind.in_(("sleep", "signal")) & is_awaited,
    )
    return tx.execute(query.group_by(*alike).order_by(started_at, *alike)).all() if run_ids else []


def first_requests(tx: Transaction, run_ids: Collection[str]) -> dict[str, Event]:
    """The event that opened each run's oldest open request."""
    first = sa.select(requests.c.run_id, sa.func.min(requests.c.opened).label("opened")).where(
        requests.c.run_id.in_(list(run_ids)), requests.c.status == sa.literal_column("'open'")
    )
    found = first.group_by(requests.c.run_id).subquery()
    query = sa.select(events).where(
        events.c.run_id == found.c.run_id, events.c.number == found.c.opened
    )
    return {row.run_id: event_of(row) for row in tx.execute(query)} if run_ids else {}


def slowest_children(tx: Transaction, parents: Sequence[RunRow]) -> list[tuple[RunRow, int]]:
    """For each parent, the child that has been still for longest, and how many are unfinished.

    A child that is awake comes before one that sleeps, and that before one that has halted.
    """
    if not parents:
        return []
    order = (runs.c.status.in_(("waiting", "paused")), runs.c.is_asleep.is_not(None))
    rank = sa.func.row_number().over(
        partition_by=runs.c.parent_id, order_by=(*order, runs.c.progressed_at, runs.c.item)
    )
    total = sa.func.count().over(partition_by=runs.c.parent_id)
    unfinished = sa.select(runs.c.id, rank.label("position"), total.label("total")).where(
        runs.c.root_id.in_({row.root_id or row.id for row in parents}),
        runs.c.status.in_(trees.UNFINISHED),
        runs.c.parent_id.in_([row.id for row in parents]),
        ~notices.is_to_be_cancelled(runs.c.id),
    )
    ranked = unfinished.subquery()
    query = sa.select(*trees.WITHOUT_STATE, ranked.c.total)
    found = RunRow.read(tx.execute(query.where(runs.c.id == ranked.c.id, ranked.c.position == 1)))
    notices.as_ordered(tx, found)
    return [(row, vars(row).pop("total")) for row in found]


def attended(tx: Transaction, root_ids: Collection[str]) -> set[str]:
    """Those of these roots that an embedded process is executing."""
    query = sa.select(runs.c.id).where(
        runs.c.id.in_(list(root_ids)), runs.c.attended_until > tx.now
    )
    return set(tx.execute(query).scalars())
