"""The gate lets in a tenant's roots while fewer than `max_running` are at work.

A run that may not start stays `pending`, and holds nothing. When a place comes free, the first in
line is *called*, and its coordinator tries the gate again. Places are counted from the runs
themselves, so no crash can leak one.
"""

from typing import cast

from orchestrator.engine.run import batch_changes
from orchestrator.engine.run.locked_run import LockedRun
from orchestrator.store import accounts, gates, steps, tenants
from orchestrator.store.notices import Order
from orchestrator.store.transaction import Transaction
from orchestrator.store.upkeep import Sent

_CALLED_AT_ONCE = 200


def lets_in(run: LockedRun) -> bool:
    """Let a run in if it may be, and return whether it is in."""
    tx, row = run.tx, run.row
    if row.gate is None or not run.live:
        return row.gate is None
    if row.has_open_batches:
        accounts.lock(tx, row)  # an order takes this lock, which comes before the tenant's
    if (most := tenants.lock(tx, row.tenant).max_running) is not None:
        at_work, called, ahead = gates.places_taken(tx, row.tenant, most, row)
        if at_work + (0 if row.gate == "called" else called + ahead) >= most:
            row.gate = "waiting"
            run.show_status("pending")
            return False
    row.gate = row.called_at = None
    run.show_status("running")
    for step in steps.unfinished(tx, row.id) if row.last_step else ():
        if step.status == "parked" and step.due_at is None:
            run.make_ready(step)
    batch_changes.pass_down(run, cast(Order, row.deferred_order or "uncap"))
    return True


def free_places(tx: Transaction, tenant: str, most: int | None) -> int:
    if most is None:
        return _CALLED_AT_ONCE
    at_work, called, _ = gates.places_taken(tx, tenant, most)
    return max(min(most - at_work - called, _CALLED_AT_ONCE), 0)


def call_next(tx: Transaction, tenant: str) -> list[Sent]:
    free = free_places(tx, tenant, tenants.lock(tx, tenant).max_running)
    return gates.call_waiting(tx, tenant, free) if free else []
