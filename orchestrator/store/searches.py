"""Queries across runs, for people: lists, totals and housekeeping."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from orchestrator.core.result import Status
from orchestrator.store import notices, stalls, trees
from orchestrator.store.requests import IS_OPEN, OPENING
from orchestrator.store.tables import (
    STEP_ENDINGS,
    RunRow,
    WorkerRow,
    calls,
    events,
    labels,
    requests,
    runs,
    steps,
    workers,
)
from orchestrator.store.transaction import Transaction


@dataclass(frozen=True)
class Filter:
    statuses: Collection[Status] = ()
    team: str | None = None
    tenant: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    error_code: str | None = None
    older_than: float | None = None
    newer_than: float | None = None
    """Seconds since the run was submitted."""
    stalled: float | None = None
    """Seconds for which it has made no progress, though it should be going on."""
    children: bool = False
    """Whether children are wanted too, and not only roots."""
    parent: str | None = None


def newest(
    tx: Transaction, wanted: Filter, limit: int | None, after: RunRow | None = None
) -> list[RunRow]:
    """The newest runs that match, without their flows' state, which can be large."""
    query = sa.select(*trees.WITHOUT_STATE).where(*_conditions(tx, wanted))
    if after is not None:
        query = query.where(sa.tuple_(runs.c.created_at, runs.c.id) < (after.created_at, after.id))
    query = query.order_by(runs.c.created_at.desc(), runs.c.id.desc()).limit(limit)
    notices.as_ordered(tx, found := RunRow.read(tx.execute(query)))
    return found


def children_of(
    tx: Transaction, wanted: Filter, limit: int | None, after: RunRow | None
) -> list[str]:
    return trees.children(tx, wanted.parent or "", sa.and_(*_conditions(tx, wanted)), limit, after)


def _status(wanted: Filter) -> sa.ColumnElement[str]:
    """A run's status. A child counts as cancelled from the moment that its tree is."""
    if not (wanted.children or wanted.parent):
        return runs.c.status
    is_cancelled = runs.c.status.in_(trees.UNFINISHED) & notices.is_to_be_cancelled(runs.c.id)
    return sa.case((is_cancelled, "cancelled"), else_=runs.c.status)


def _conditions(tx: Transaction, wanted: Filter) -> list[sa.ColumnElement[bool]]:
    found = [
        runs.c.id.in_(
            sa.select(labels.c.run_id).where(labels.c.key == key, labels.c.value == value)
        )
        for key, value in wanted.labels.items()
    ]
    if wanted.stalled is not None:
        found.append(runs.c.id.in_(stalls.ids(tx.now, wanted.stalled)))
    equal = {runs.c.team: wanted.team, runs.c.error_code: wanted.error_code}
    equal[runs.c.parent_id] = wanted.parent
    return [
        *found,
        *of_tenant(wanted.tenant),
        *(column == value for column, value in equal.items() if value is not None),
        *([] if wanted.children or wanted.parent else [runs.c.parent_id.is_(None)]),
        *([_status(wanted).in_(list(wanted.statuses))] if wanted.statuses else []),
        *([] if wanted.older_than is None else [runs.c.created_at <= tx.now - wanted.older_than]),
        *([] if wanted.newer_than is None else [runs.c.created_at > tx.now - wanted.newer_than]),
    ]


def of_tenant(tenant: str | None) -> list[sa.ColumnElement[bool]]:
    """The conditions for one tenant's runs, as their index has them; or with None, for all runs."""
    if tenant is None:
        return []
    return [runs.c.tenant == tenant, runs.c.tenant != sa.literal_column("''")]


def generated_ids_that_begin(tx: Transaction, prefix: str, limit: int) -> list[str]:
    # Not LIKE, which on SQLite ignores case.
    begins = sa.func.substr(runs.c.id, 1, len(prefix)) == prefix
    query = sa.select(runs.c.id).where(begins, runs.c.id_is_generated)
    return list(tx.execute(query.order_by(runs.c.id).limit(limit)).scalars())


def with_open_requests(tx: Transaction, limit: int | None, tenant: str | None) -> list[RunRow]:
    """The runs of the `limit` open requests that have waited longest."""
    asking = sa.select(requests.c.run_id).where(IS_OPEN)
    if tenant is not None:
        asking = asking.where(requests.c.run_id.in_(sa.select(runs.c.id).where(*of_tenant(tenant))))
    oldest = asking.join(events, OPENING).order_by(events.c.time, requests.c.run_id).limit(limit)
    return RunRow.read(tx.execute(sa.select(runs).where(runs.c.id.in_(oldest)).order_by(runs.c.id)))


def unfinished_definitions(tx: Transaction) -> list[sa.Row[Any]]:
    """Each definition that workers may still need, with a count of its runs and one run's id."""
    final, above = ("completed", "cancelled"), runs.alias()
    # A child that failed can't be resumed once its parent or its root has gone on without it.
    is_passed = sa.exists().where(
        above.c.id.in_([runs.c.parent_id, runs.c.root_id]), above.c.status.in_(final)
    )
    has_work = runs.c.status.not_in(final) & ~is_passed | (runs.c.deliveries > 0)
    is_open = ~runs.c.local & has_work & ~notices.is_to_be_cancelled(runs.c.id)
    of_steps = sa.select(steps.c.definition, runs.c.notify, runs.c.id).where(
        is_open, steps.c.run_id == runs.c.id, steps.c.status.not_in(STEP_ENDINGS)
    )
    used = sa.union(
        sa.select(runs.c.definition, runs.c.notify, runs.c.id).where(is_open), of_steps
    ).subquery()
    totals = (sa.func.count().label("runs"), sa.func.min(used.c.id).label("example"))
    keys = (used.c.definition, used.c.notify)
    return list(tx.execute(sa.select(*keys, *totals).group_by(*keys)))


def calls_to_approve(tx: Transaction) -> list[sa.Row[Any]]:
    """Each open approval that workers would act on, with its event, definition and call."""
    # The request's place is a name inside the call's: see `agents/approval.py`.
    around = sa.func.replace(sa.func.rtrim(requests.c.place, "0123456789") + "$", ".approval$", "")
    call = (*calls.c["name", "request"], *events.c["number", "type", "scope", "time", "data"])
    query = sa.select(*requests.c["run_id", "id"], steps.c.definition, *call).where(
        IS_OPEN,
        runs.c.id == requests.c.run_id,
        ~runs.c.local,
        *(table.c.run_id == requests.c.run_id for table in (steps, calls, events)),
        events.c.number == requests.c.opened,
        steps.c.number == requests.c.step,
        calls.c.step == requests.c.step,
        calls.c.place == around,
        calls.c.kind == "tool",
        calls.c.epoch == 0,
    )
    return list(tx.execute(query.order_by(requests.c.run_id, requests.c.opened)))


def live_workers(tx: Transaction) -> list[WorkerRow]:
    query = sa.select(workers).where(workers.c.alive_until > tx.now).order_by(workers.c.id)
    return WorkerRow.read(tx.execute(query))


def steps_by(tx: Transaction, status: str, column: str) -> dict[str, tuple[int, float]]:
    """How many steps have this status, and since when the oldest has, by queue or by worker."""
    query = sa.select(steps.c[column], sa.func.count(), sa.func.min(steps.c.since))
    query = query.where(steps.c.status == sa.literal_column(f"'{status}'")).group_by(
        steps.c[column]
    )
    return {key: (count, since) for key, count, since in tx.execute(query)}


def runs_to_coordinate(tx: Transaction) -> dict[str, tuple[int, float]]:
    """By queue: how many runs are waiting for the coordinator, and since when the oldest has."""
    query = sa.select(runs.c.queue, sa.func.count(), sa.func.min(runs.c.updated_at))
    query = query.where(runs.c.woken_at.is_not(None), ~runs.c.local).group_by(runs.c.queue)
    return {key: (count, since) for key, count, since in tx.execute(query)}
