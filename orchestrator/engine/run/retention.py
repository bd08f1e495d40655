"""Removing the runs that ended long enough ago."""

import itertools
from collections.abc import Collection, Iterator
from typing import NamedTuple

from orchestrator.core.result import Status
from orchestrator.store import removal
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
    batches = (_pruned(database, status, now - idle_for, dry_run) for status in statuses)
    deleted, unsettled = 0, []
    for run in itertools.chain(*batches):
        deleted += not run.is_unsettled
        unsettled += [run.id] if run.is_unsettled else []
    if not dry_run:
        discard_loose(database)
    return Pruned(deleted, unsettled)


def discard_loose(database: Database) -> None:
    """Remove the definitions that may have been left unused, since those hold tasks."""
    now = database.read(lambda tx: tx.now)
    while database.write(lambda tx: removal.discard_loose(tx, now, _PRUNED_AT_ONCE)):
        pass
    database.finish_wiping()


def _pruned(database: Database, status: Status, before: float, dry_run: bool) -> Iterator[OldRun]:
    """Yields each old run once it is gone, or is kept. A batch is one short transaction."""

    def next_batch(tx: Transaction) -> list[OldRun]:
        last = batch[-1] if batch else None
        found = removal.old_runs(tx, status, before, last, _PRUNED_AT_ONCE, lock=not dry_run)
        if not dry_run:
            removal.delete_runs(tx, [run.id for run in found if not run.is_unsettled])
        return found

    batch: list[OldRun] = []
    while batch := database.read(next_batch) if dry_run else database.write(next_batch):
        yield from batch
