"""Removing all that is stored of a tenant, but for its limits and its spending.

Each transaction is short and leaves the rest findable, so after a crash it is simply run again.
"""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial

from orchestrator.core.errors import RunNotFound
from orchestrator.core.result import ENDED
from orchestrator.engine.run import controls, retention
from orchestrator.engine.run.engine import Engine
from orchestrator.engine.run.locked_run import LockedRun
from orchestrator.store import erasure, removal, searches
from orchestrator.store.database import Database
from orchestrator.store.tables import CallRow, RunRow
from orchestrator.store.transaction import Transaction

_RUNS_AT_ONCE, _ROWS_AT_ONCE = 100, 1000

Announce = Callable[[RunRow, CallRow], None]


def erase(engine: Engine, tenant: str, announce: Announce) -> tuple[int, int]:
    """Returns how many runs and memories went. Each call in doubt is announced before it goes."""
    database, erased = engine.database, 0
    engine.dispatcher.drop_submits(tenant, database.read(erasure.known_queues))
    while next(_pages(database, tenant), None):
        # Newest first, so that no run is let in to the place of one that is cancelled.
        for page in _pages(database, tenant):
            for row in page:
                if row.parent_id is None and row.status not in ("completed", "cancelled"):
                    with contextlib.suppress(RunNotFound):
                        engine.change(row.id, partial(_cancel, tenant))
        # Items go before any child does, since a parent reads only the children that have one.
        for page in _pages(database, tenant):
            _delete_items(database, tenant, [row.id for row in _stopped(page) if row.has_children])
        for page in _pages(database, tenant):
            erased += _delete(database, tenant, _stopped(page), announce)
    # Only now, since a run could have stored another until it was gone.
    memories = forget(database, tenant, None)
    retention.discard_loose(database)
    return erased, memories


def survey(database: Database, tenant: str, announce: Announce) -> tuple[int, int]:
    """Like `erase`, but nothing is changed."""
    count = 0
    for page in _pages(database, tenant):
        count += len(page)
        _announce(database, page, announce)
    return count, database.read(lambda tx: erasure.count_memories(tx, tenant))


def forget(database: Database, tenant: str, scope: str | None) -> int:
    delete = partial(erasure.delete_memories, tenant=tenant, scope=scope, limit=_ROWS_AT_ONCE)
    forgotten = sum(iter(lambda: database.write(delete), 0))
    database.finish_wiping()
    return forgotten


def _pages(database: Database, tenant: str) -> Iterator[list[RunRow]]:
    """A child is newer than its parent, so it comes first."""
    wanted = searches.Filter(tenant=tenant, children=True)

    def next_page(tx: Transaction) -> list[RunRow]:
        return searches.newest(tx, wanted, _RUNS_AT_ONCE, page[-1] if page else None)

    page: list[RunRow] = []
    while page := database.read(next_page):
        yield page


def _cancel(tenant: str, run: LockedRun) -> None:
    if run.row.tenant == tenant and run.row.status != "completed":
        run.row.notify = None  # it would be told of a run that is no longer there
        controls.cancel(run)


def _announce(database: Database, page: list[RunRow], announce: Announce) -> None:
    by_id = {row.id: row for row in page}
    for call in database.read(lambda tx: erasure.in_doubt(tx, by_id)):
        announce(by_id[call.run_id], call)


def _stopped(page: list[RunRow]) -> list[RunRow]:
    """A root that was submitted meanwhile is still at work, and is left to the next round."""
    return [row for row in page if row.parent_id or row.status in ENDED]


def _delete_items(database: Database, tenant: str, parents: list[str]) -> None:
    def delete(tx: Transaction) -> int:
        return erasure.delete_items(tx, erasure.lock_runs(tx, tenant, parents), _ROWS_AT_ONCE)

    while parents and database.write(delete) > 0:
        pass


def _delete(database: Database, tenant: str, page: list[RunRow], announce: Announce) -> int:
    def delete(tx: Transaction) -> int:
        removal.delete_runs(tx, locked := erasure.lock_runs(tx, tenant, [row.id for row in page]))
        return len(locked)

    _announce(database, page, announce)
    return database.write(delete)
