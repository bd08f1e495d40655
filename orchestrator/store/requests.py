"""Queries on what a run has asked of people. To write, hold the run's lock."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from orchestrator.core.events import Event
from orchestrator.core.requests import Request, RequestOpened
from orchestrator.store import notices, runs, tables, trees
from orchestrator.store.tables import RequestRow, RunRow, events, requests
from orchestrator.store.transaction import Transaction

IS_OPEN = (requests.c.status == sa.literal_column("'open'")) & ~notices.is_to_be_cancelled(
    requests.c.run_id
)
OPENING = (events.c.run_id == requests.c.run_id) & (events.c.number == requests.c.opened)
"""Joins a request with the event that opened it."""


def new_id(run: RunRow) -> str:
    """The id of the request that the run's next event opens. It is unique in the run's tree."""
    return f"r{run.last_event + 1}" + (f"-{run.id}" if run.parent_id else "")


def child_named_by(request_id: str) -> str:
    return request_id.partition("-")[2]


def open_below(tx: Transaction, run: RunRow) -> list[tuple[RequestRow, Event]]:
    """The open requests of the run's descendants with their opening events, oldest first."""
    query = sa.select(requests, *(events.c[name] for name in ("number", "type", "time", "data")))
    query = query.where(OPENING, IS_OPEN, requests.c.run_id.in_(trees.ids_below(run)))
    found = RequestRow.read(tx.execute(query.order_by(events.c.time, requests.c.id)))
    return [(row, runs.event_of(row)) for row in found]


def events_below(tx: Transaction, run: RunRow) -> list[tuple[str, str, Event]]:
    """The events that opened and answered its descendants' requests, with their runs and teams."""
    own = events.c.number.in_([requests.c.opened, requests.c.answered])
    query = sa.select(events, tables.runs.c.team).where(
        requests.c.run_id.in_(trees.ids_below(run)),
        events.c.run_id == requests.c.run_id,
        tables.runs.c.id == requests.c.run_id,
        own,
    )
    found = tx.execute(query.order_by(events.c.time, events.c.number))
    return [(row.run_id, row.team, runs.event_of(row)) for row in found]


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
        run_id=row.run_id,
        opened_at=opening.time,
        deadline=runs.moment(row.deadline) if row.deadline else None,
    )


def close(tx: Transaction, request: RequestRow, status: str, answered: int | None = None) -> None:
    this = (requests.c.run_id == request.run_id) & (requests.c.id == request.id)
    tx.execute(sa.update(requests).where(this).values(status=status, answered=answered))
