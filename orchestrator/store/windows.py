"""Queries that read a part of a run, however long it is."""

from collections.abc import Collection
from typing import Any

import sqlalchemy as sa

from orchestrator.core.events import Event, decode_payload
from orchestrator.store.requests import IS_OPEN, OPENING
from orchestrator.store.runs import event_of
from orchestrator.store.searches import of_tenant
from orchestrator.store.tables import (
    CallRow,
    RequestRow,
    StepRow,
    WorkerRow,
    calls,
    events,
    requests,
    runs,
    signals,
    steps,
    workers,
)
from orchestrator.store.transaction import Transaction


def of_types(
    tx: Transaction,
    run_id: str,
    types: Collection[str],
    *,
    after: int = 0,
    upto: int,
    last: int | None = None,
) -> list[Event]:
    between = events.c.number.between(after + 1, upto)
    return _events(tx, run_id, between & events.c.type.in_(list(types)), last)


def first_of_types(
    tx: Transaction, run_id: str, types: Collection[str], *, after: int, limit: int
) -> list[Event]:
    query = sa.select(events).where(
        events.c.run_id == run_id, events.c.number > after, events.c.type.in_(list(types))
    )
    return list(map(event_of, tx.execute(query.order_by(events.c.number).limit(limit))))


def of_scope(tx: Transaction, run_id: str, scope: int, last: int | None = None) -> list[Event]:
    return _events(tx, run_id, events.c.scope == scope, last)


def numbered(tx: Transaction, run_id: str, numbers: Collection[int]) -> list[Event]:
    return _events(tx, run_id, events.c.number.in_(list(numbers))) if numbers else []


def _events(
    tx: Transaction, run_id: str, condition: sa.ColumnElement[bool], last: int | None = None
) -> list[Event]:
    query = sa.select(events).where(events.c.run_id == run_id, condition)
    newest = tx.execute(query.order_by(events.c.number.desc()).limit(last)).all()
    return list(map(event_of, reversed(newest)))


def counts(tx: Transaction, run_ids: Collection[str], event_type: str) -> dict[str, int]:
    """How many such events each run's own team has."""
    query = sa.select(events.c.run_id, sa.func.count().label("total")).where(
        events.c.run_id.in_(list(run_ids)), events.c.type == event_type, events.c.scope == 0
    )
    return {row.run_id: row.total for row in tx.execute(query.group_by(events.c.run_id))}


def latest(tx: Transaction, run_ids: Collection[str], event_type: str) -> dict[str, Any]:
    """The fact of the last such event of each run's own team, where it has one."""
    theirs = sa.select(events.c.data).where(
        events.c.run_id == runs.c.id, events.c.type == event_type, events.c.scope == 0
    )
    last = theirs.order_by(events.c.number.desc()).limit(1).scalar_subquery()
    found = tx.execute(sa.select(runs.c.id, last).where(runs.c.id.in_(list(run_ids))))
    return {run_id: decode_payload(event_type, data) for run_id, data in found if data}


def steps_during(tx: Transaction, run_id: str, first: int, last: int, limit: int) -> list[StepRow]:
    """The newest of the steps that were open between two events."""
    query = sa.select(steps).where(
        steps.c.run_id == run_id,
        steps.c.made_at <= last,
        steps.c.ended_at.is_(None) | (steps.c.ended_at >= first),
    )
    return StepRow.read(tx.execute(query.order_by(steps.c.number.desc()).limit(limit)))


def steps_of_scope(tx: Transaction, run_id: str, scope: int) -> list[StepRow]:
    query = sa.select(steps).where(steps.c.run_id == run_id, steps.c.scope == scope)
    return StepRow.read(tx.execute(query))


def calls_at(tx: Transaction, run_id: str, places: Collection[tuple[int, str]]) -> list[CallRow]:
    """The rows at these steps' places, oldest first."""
    if not places:
        return []
    of_steps, names = ({*column} for column in zip(*places, strict=True))
    query = sa.select(calls).where(
        calls.c.run_id == run_id, calls.c.step.in_(of_steps), calls.c.place.in_(names)
    )
    found = (row for row in CallRow.read(tx.execute(query)) if (row.step, row.place) in places)
    return sorted(found, key=lambda row: row.epoch)


def _in_journal(run_id: str) -> sa.ColumnElement[bool]:
    """The calls that functions made. A person's reply is a part of the call that asked for it."""
    is_a_call = calls.c.parent.is_not(None) & calls.c.kind.not_in(("request", "report"))
    return (calls.c.run_id == run_id) & is_a_call


def count_starts(tx: Transaction, run_id: str) -> int:
    return int(tx.execute(sa.select(sa.func.count()).where(_in_journal(run_id))).scalar_one())


def places_started(
    tx: Transaction, run_id: str, first: int, last: int, total: int
) -> set[tuple[int, str]]:
    """The steps and places of a run's starts after the `first` and up to the `last`, of `total`."""
    order = [calls.c.started_at, sa.func.length(calls.c.place), calls.c.place, calls.c.epoch]
    query = sa.select(calls.c.step, calls.c.place).where(_in_journal(run_id))
    if first <= total - last:  # from the nearer end, so that the sort keeps few rows
        query = query.order_by(*order).offset(first)
    else:
        query = query.order_by(*(column.desc() for column in order)).offset(total - last)
    return {(step, place) for step, place in tx.execute(query.limit(last - first))}


def requests_at(tx: Transaction, run_id: str, places: Collection[str]) -> list[RequestRow]:
    query = sa.select(requests).where(requests.c.run_id == run_id, requests.c.place.in_(places))
    return RequestRow.read(tx.execute(query.order_by(requests.c.opened))) if places else []


def untaken_signals(tx: Transaction, run_id: str, limit: int) -> list[int]:
    """The ids of the events of the oldest signals that nothing has taken."""
    query = sa.select(signals.c.number).where(signals.c.run_id == run_id, signals.c.step.is_(None))
    return list(tx.execute(query.order_by(signals.c.number).limit(limit)).scalars())


def oldest_requests(tx: Transaction, limit: int, tenant: str | None) -> list[RequestRow]:
    """The open requests of all runs, or of one tenant's, the oldest first."""
    query = sa.select(requests).join(events, OPENING)
    query = query.where(IS_OPEN)
    if tenant is not None:
        query = query.where(requests.c.run_id.in_(sa.select(runs.c.id).where(*of_tenant(tenant))))
    order = (events.c.time, requests.c.run_id, requests.c.opened)
    return RequestRow.read(tx.execute(query.order_by(*order).limit(limit)))


def requests_named(tx: Transaction, run_id: str, request_id: str) -> list[RequestRow]:
    query = sa.select(requests).where(requests.c.run_id == run_id, requests.c.id == request_id)
    return RequestRow.read(tx.execute(query))


def stopped_workers(tx: Transaction, within: float, limit: int) -> list[WorkerRow]:
    """The workers that stopped or fell silent in the last `within` seconds, latest first."""
    query = sa.select(workers).where(workers.c.alive_until.between(tx.now - within, tx.now))
    return WorkerRow.read(tx.execute(query.order_by(workers.c.alive_until.desc()).limit(limit)))
