"""Queries on what a run has asked of people. To write, hold the run's lock."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from orchestrator.core.events import Event
from orchestrator.core.requests import Request, RequestOpened
from orchestrator.store import runs
from orchestrator.store.tables import RequestRow, requests
from orchestrator.store.transaction import Transaction


def create(tx: Transaction, **columns: Any) -> None:
    tx.execute(sa.insert(requests).values(status="open", **columns))


def of_run(tx: Transaction, run_id: str, status: str | None = None) -> list[RequestRow]:
    query = sa.select(requests).where(requests.c.run_id == run_id).order_by(requests.c.opened)
    if status is not None:
        query = query.where(requests.c.status == status)
    return RequestRow.read(tx.execute(query))


def opening(tx: Transaction, run_id: str, request_id: str) -> Event:
    this = (requests.c.run_id == run_id) & (requests.c.id == request_id)
    number = tx.execute(sa.select(requests.c.opened).where(this)).scalar_one()
    return runs.event(tx, run_id, number)


def request_of(row: RequestRow, opening: Event, teams: Sequence[str]) -> Request:
    """Return the request as callers see it. `teams` are the nested teams that lead to its task."""
    assert isinstance(opening.data, RequestOpened)
    question = opening.data.question
    task = "/".join(filter(None, (*teams, question.task)))
    return Request(
        **dict(question.model_copy(update={"task": task or None})),
        id=row.id,
        opened_at=opening.time,
        deadline=runs.moment(row.deadline) if row.deadline else None,
    )


def close(tx: Transaction, request: RequestRow, status: str, answered: int | None = None) -> None:
    this = (requests.c.run_id == request.run_id) & (requests.c.id == request.id)
    tx.execute(sa.update(requests).where(this).values(status=status, answered=answered))
