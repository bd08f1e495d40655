"""The processes that are executing runs in a database, which a migration must not overtake.

Each is of the release that made the tables, since no other can start on them. These queries run
before a migration, so they may name only columns that every schema has.
"""

import math

import sqlalchemy as sa

from orchestrator.store import presence
from orchestrator.store.database import Database
from orchestrator.store.tables import runs, steps, workers
from orchestrator.store.transaction import Transaction

# A worker that is stopping no longer announces itself, and is known by the steps that it holds.
_LEASES = sa.union_all(
    sa.select(workers.c.id, workers.c.alive_until),
    sa.select(steps.c.worker, steps.c.lease_until).where(steps.c.status == "running"),
    sa.select(runs.c.attended_by, runs.c.attended_until).where(runs.c.attended_by.is_not(None)),
)


def of(database: Database, tx: Transaction) -> dict[str, float]:
    """Each process's id, and the time until which it counts as alive without a renewal."""
    leases = sorted(tx.execute(_LEASES), key=lambda lease: lease[1])
    found = {process: until for process, until in leases if until > tx.now}
    for process, is_alive in presence.survey(database).items():
        if is_alive:
            found[process] = math.inf
        else:
            found.pop(process, None)
    return found
