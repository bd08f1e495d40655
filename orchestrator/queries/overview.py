"""Views across runs: summaries, open requests, workers and queues."""

from typing import cast

from orchestrator.core import jsontext
from orchestrator.core.definitions.model import Usage
from orchestrator.core.operations import OpenRequest, QueueInfo, RunSummary, WorkerInfo
from orchestrator.core.queues import PRIORITIES
from orchestrator.core.result import Status
from orchestrator.queries.results import events_for, open_requests
from orchestrator.queries.waiting_on import waiting_on
from orchestrator.store import calls, notices, runs, searches, tree_windows, windows
from orchestrator.store import requests as stored_requests
from orchestrator.store.rows import in_parts
from orchestrator.store.tables import RunRow
from orchestrator.store.transaction import Transaction

_IDS_A_QUERY = 1000


def summaries(tx: Transaction, rows: list[RunRow]) -> list[RunSummary]:
    parts = map(list, in_parts(rows, _IDS_A_QUERY))
    return [s for part in parts for s in summaries_with(tx, part, calls.usage_by_run(tx, part))]


def summaries_with(tx: Transaction, rows: list[RunRow], used: dict[str, Usage]) -> list[RunSummary]:
    labels, waits = runs.labels_of(tx, [row.id for row in rows]), waiting_on(tx, rows)
    return [
        RunSummary(
            run_id=row.id,
            team=row.team,
            status=cast(Status, row.status),
            waiting_on=waits.get(row.id),
            parent_run_id=row.parent_id,
            tenant=row.tenant or None,
            labels=labels[row.id],
            queue=row.queue,
            priority=PRIORITIES[row.rank],
            error=jsontext.decode(row.error or "null"),
            steps=row.last_step,
            usage=used.get(row.id, Usage()),
            created_at=runs.moment(row.created_at),
            updated_at=runs.moment(row.updated_at),
        )
        for row in rows
    ]


def numbered_children(tx: Transaction, run_ids: list[str]) -> list[tuple[int, RunSummary]]:
    """The number of each of these children's items, with its summary."""
    found = tree_windows.runs_named(tx, run_ids)
    notices.as_ordered(tx, rows := [found[run_id] for run_id in run_ids])
    return list(zip((row.item or 0 for row in rows), summaries(tx, rows), strict=True))


def requests(tx: Transaction, limit: int | None, tenant: str | None = None) -> list[OpenRequest]:
    asking = searches.with_open_requests(tx, limit, tenant)
    found = [request for row in asking for request in requests_of(tx, row)]
    return sorted(found, key=lambda request: request.opened_at)[:limit]


def requests_of(tx: Transaction, row: RunRow) -> list[OpenRequest]:
    if not (asking := stored_requests.of_run(tx, row.id, "open") if row.open_requests else []):
        return []
    log = events_for(tx, row.id, windows.numbered(tx, row.id, [each.opened for each in asking]))
    return [
        OpenRequest(**dict(request), team=row.team, tenant=row.tenant or None)
        for request in open_requests(tx, row, log)
    ]


def workers(tx: Transaction) -> list[WorkerInfo]:
    running = searches.steps_by(tx, "running", "worker")
    return [
        WorkerInfo(
            id=worker.id,
            queues=worker.queues.split(","),
            slots=worker.slots,
            running=running.get(worker.id, (0, 0))[0],
            started_at=runs.moment(worker.started_at),
        )
        for worker in searches.live_workers(tx)
    ]


def queues(tx: Transaction) -> list[QueueInfo]:
    """Return the queues that have work or workers. A run that awaits its coordinator is ready."""
    ready = (searches.steps_by(tx, "ready", "queue"), searches.runs_to_coordinate(tx))
    running = searches.steps_by(tx, "running", "queue")
    served = [queue for worker in searches.live_workers(tx) for queue in worker.queues.split(",")]

    def queue(name: str) -> QueueInfo:
        waiting = [counts[name] for counts in ready if name in counts]
        return QueueInfo(
            name=name,
            workers=served.count(name),
            ready=sum(count for count, _ in waiting),
            running=running.get(name, (0, 0))[0],
            oldest_ready_seconds=max((round(tx.now - since, 3) for _, since in waiting), default=0),
        )

    return [queue(name) for name in sorted({*served, *running, *ready[0], *ready[1]})]
