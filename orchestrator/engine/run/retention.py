"""Removing the runs that ended long enough ago."""

from collections.abc import Collection, Iterator
from functools import partial
from typing import NamedTuple

from orchestrator.core.errors import ConflictError
from orchestrator.core.result import ENDED, Status
from orchestrator.engine.run import controls
from orchestrator.store import conversations, files, removal
from orchestrator.store.database import Database
from orchestrator.store.removal import OldRun
from orchestrator.store.transaction import Transaction

_PRUNED_AT_ONCE = 100


class Pruned(NamedTuple):
    deleted: int
    unsettled: list[str]
    """The ids of the runs that were kept for a `once` call in doubt."""


def prune(
    database: Database, statuses: Collection[Status], idle_for: float, *, dry_run: bool
) -> Pruned:
    """Delete the runs that have had one of these statuses for `idle_for` seconds."""
    now = database.read(lambda tx: tx.now)
    deleted, unsettled = 0, []
    for status in statuses:
        for batch in _pruned(database, status, statuses, now - idle_for, dry_run):
            deleted += batch.deleted
            unsettled += batch.unsettled
    if not dry_run:
        discard_loose(database)
    return Pruned(deleted, unsettled)


def discard_loose(database: Database) -> None:
    """Remove the definitions and files that may be unused, since those hold users' data."""
    now = database.read(lambda tx: tx.now)
    for discard in (removal.discard_loose, files.discard_loose):
        while database.write(partial(discard, marked_before=now, limit=_PRUNED_AT_ONCE)):
            pass
    database.finish_wiping()


def _pruned(
    database: Database, status: Status, statuses: Collection[Status], before: float, dry_run: bool
) -> Iterator[Pruned]:
    """Yields what each batch came to. A batch is one short transaction."""

    def next_batch(tx: Transaction) -> tuple[list[OldRun], Pruned]:
        found = removal.old_runs(tx, status, before, last, _PRUNED_AT_ONCE, lock=not dry_run)
        lone = [run.id for run in found if not (run.conversation or run.is_unsettled)]
        unsettled = [run.id for run in found if run.is_unsettled and not run.conversation]
        if not dry_run:
            removal.delete_runs(tx, lone)
        return found, Pruned(len(lone), unsettled)

    last: OldRun | None = None
    transact = database.read if dry_run else database.write
    while (batch := transact(next_batch))[0]:
        last = batch[0][-1]
        yield batch[1]
        for key in filter(None, (run.conversation for run in batch[0])):
            yield transact(partial(_prune_conversation, key, statuses, before, dry_run))


def _prune_conversation(
    key: str, statuses: Collection[Status], before: float, dry_run: bool, tx: Transaction
) -> Pruned:
    """A conversation goes whole, or not at all."""
    rows = (conversations.runs_between if dry_run else conversations.lock_with_runs)(tx, key)
    is_idle = all(r.status in ENDED and r.updated_at <= before and not r.deliveries for r in rows)
    if not (rows and is_idle and rows[-1].status in statuses):
        return Pruned(0, [])
    if unsettled := removal.unsettled_in(tx, key):
        return Pruned(0, unsettled)
    try:
        if not dry_run:
            controls.delete_roots(tx, rows)
    except ConflictError:  # a child still has a callback to deliver
        return Pruned(0, [])
    return Pruned(len(rows), [])
