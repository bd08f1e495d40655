"""Opening a batch again, and giving one up. `children.py` does all that happens in between."""

import sqlalchemy as sa

from orchestrator.engine.run.locked_run import LockedRun
from orchestrator.store import accounts, batches, notices, trees
from orchestrator.store.tables import runs
from orchestrator.store.tree_tables import BatchRow


def reopen(run: LockedRun, batch: BatchRow, *, retries_failures: bool) -> None:
    """Let a batch go on. The children that were cancelled with it go on where they were."""
    if batch.status != "open":
        kept = ["completed"] if retries_failures else ["completed", "failed"]
        batches.requeue(run.tx, batch, but=kept)
        batches.update(run.tx, batch, status="open", ended_at=None)
    run.row.has_open_batches = True


def drop(run: LockedRun, batch: BatchRow) -> None:
    """Start no more of its children, and cancel those that haven't ended."""
    batches.update(run.tx, batch, status="dropped")
    _order_below(run, "cancel", runs.c.batch == batch.key)


def drop_unwanted(run: LockedRun) -> list[BatchRow]:
    """Drop the open batches that nothing waits for any more, and return the others."""
    wanted = []
    found = batches.open_of(run.tx, run.row.id) if run.row.has_open_batches else []
    for batch, is_unwanted in found:
        if is_unwanted or run.ended:
            drop(run, batch)
        else:
            wanted.append(batch)
    run.row.has_open_batches = bool(wanted) or None
    return wanted


def pass_down(run: LockedRun, order: notices.Order) -> None:
    """Have the run's descendants pause, or go on."""
    tx, row = run.tx, run.row
    if not row.has_open_batches:
        return
    if row.gate and order != "pause":  # its children wait their turn with it
        row.deferred_order = "resume" if row.deferred_order == "resume" else order
        return
    row.deferred_order = None
    if order == "pause" or (
        trees.may_have_paused(tx, row.root_id or row.id) and not _is_to_pause(run)
    ):
        order_all_below(run, order)
        if run.is_only_waiting:
            run.stop_waiting()


def _is_to_pause(run: LockedRun) -> bool:
    """Whether an ancestor has paused it since this transaction began.

    Its descendants have that order too, and one to go on must not follow it.
    """
    if run.row.parent_id is None:
        return False
    accounts.lock(run.tx, run.row)
    return any(order.kind == "pause" for order in notices.orders(run.tx, run.row.id))


def order_all_below(run: LockedRun, order: notices.Order) -> None:
    _order_below(run, order, runs.c.parent_id == run.row.id)


def _order_below(run: LockedRun, order: notices.Order, chosen: sa.ColumnElement[bool]) -> None:
    accounts.lock(run.tx, run.row)  # see `may_start_children`
    run.wake_others(notices.order_below(run.tx, order, chosen))


def may_start_children(run: LockedRun) -> bool:
    """Whether no order has come for the run since this transaction began.

    An ancestor can't give its order to a child that isn't committed yet. So both take the lock of
    the tree's account: either the ancestor then finds the child, or this run finds the order.
    """
    if run.row.parent_id is None:
        return True
    accounts.lock(run.tx, run.row)
    return not notices.orders(run.tx, run.row.id)
