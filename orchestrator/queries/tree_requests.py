"""Requests with their places in their trees. Any run above the one that asks can find them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from orchestrator.core.errors import UsageError
from orchestrator.engine.run import tree_controls
from orchestrator.engine.run.engine import Engine
from orchestrator.queries import ancestry
from orchestrator.queries.inbox import RequestView, view_of
from orchestrator.store import notices, requests, runs, tree_windows, windows
from orchestrator.store.tables import RequestRow, RunRow
from orchestrator.store.transaction import Transaction


@dataclass(frozen=True)
class TreeRequest(RequestView):
    tree: ancestry.Ancestry | None
    """None for a root's own request."""


def oldest(
    engine: Engine, tx: Transaction, limit: int, tenant: str | None = None
) -> list[TreeRequest]:
    """Return the open requests of all runs, or of one tenant's, oldest first."""
    return _placed(engine, tx, windows.oldest_requests(tx, limit, tenant))


def own(engine: Engine, tx: Transaction, run: RunRow) -> list[TreeRequest]:
    rows = requests.of_run(tx, run.id, "open") if run.open_requests else []
    return _placed(engine, tx, rows)


def below(engine: Engine, tx: Transaction, run: RunRow, limit: int) -> list[TreeRequest]:
    """Return the open requests of the run's descendants, oldest first."""
    rows = tree_windows.oldest_requests_below(tx, run, limit) if run.has_open_batches else []
    return _placed(engine, tx, rows)


def find(engine: Engine, tx: Transaction, run: RunRow, request_id: str) -> TreeRequest:
    """Return a request of the run or of a descendant, open or closed."""
    if request_id.replace("-", "", 1).isalnum():
        asker = tree_controls.asking_run(tx, run, request_id)
        if rows := windows.requests_named(tx, asker, request_id):
            return _placed(engine, tx, rows)[0]
    raise UsageError(f"run {run.id!r} has no such request.", code="REQUEST_NOT_FOUND")


def _placed(engine: Engine, tx: Transaction, rows: Sequence[RequestRow]) -> list[TreeRequest]:
    askers = {run_id: run for run_id in {r.run_id for r in rows} if (run := runs.find(tx, run_id))}
    notices.as_ordered(tx, list(askers.values()))
    trees = {run_id: ancestry.of(tx, run) for run_id, run in askers.items()}

    def placed(row: RequestRow, run: RunRow) -> TreeRequest:
        view = view_of(engine, tx, run, row)
        # A child withdraws its requests only once it has read its tree's order to cancel.
        is_open = view.is_open and run.status != "cancelled"
        return TreeRequest(**vars(replace(view, is_open=is_open)), tree=trees[run.id])

    return [placed(row, askers[row.run_id]) for row in rows if row.run_id in askers]
