"""The status of a run in which nothing is at work: waiting, paused for a child, or asleep."""

from collections import Counter
from collections.abc import Sequence

from orchestrator.core import jsontext
from orchestrator.core.children import ChildrenHalted
from orchestrator.core.events import Failure
from orchestrator.core.tenants import CAPPED
from orchestrator.engine.run.locked_run import PUT_ASIDE, LockedRun
from orchestrator.store import batches, notices, requests, steps, trees
from orchestrator.store.tree_tables import BatchRow

_OF_THE_TREE = ("BUDGET_EXCEEDED", CAPPED)


def mark_if_idle(run: LockedRun, open_batches: Sequence[BatchRow], *, has_timer: bool) -> None:
    """`has_timer` says that one of its own steps will wake by itself."""
    row = run.row
    if not (run.live and (row.open_requests or row.has_waits) and row.woken_at is None):
        return
    statuses = {step.status for step in steps.unfinished(run.tx, row.id) if not step.delivery}
    children = sum(map(batches.counts_of, open_batches), Counter[str]())
    if not statuses <= set(PUT_ASIDE) or children["running"]:
        return
    if open_batches and notices.any_with_children(run.tx, row.id):
        return
    is_asking = row.open_requests or "asking" in statuses
    if not children["sleeping"] and (is_asking or children["waiting"]):
        row.status = "waiting"
        if row.notify and row.open_requests:
            run.notify(requests.of_run(run.tx, row.id, "open")[-1].opened)
        _tell_of_children(run, None)
    elif children["paused"] and not (children["sleeping"] or has_timer):
        _pause_below(run, open_batches)
    else:
        row.is_asleep = True


def _pause_below(run: LockedRun, open_batches: Sequence[BatchRow]) -> None:
    child = trees.first_paused(run.tx, [batch.key for batch in open_batches])
    cause = Failure(**jsontext.decode(child.error)) if child and child.error else None
    if child and cause and cause.code not in _OF_THE_TREE and not child.is_paused_below:
        message = f"its child {child.id!r} ({child.team}) is paused: {cause.message}"
        cause = Failure(code=cause.code, message=message)
    run.show_status("paused", cause)
    run.row.is_paused_below = True
    _tell_of_children(run, cause)


def _tell_of_children(run: LockedRun, cause: Failure | None) -> None:
    """Log and notify, unless the run had halted for the same children before."""
    if run.row.has_halted_child:
        run.row.has_halted_child, run.is_deciding = None, True
        event = run.append(ChildrenHalted(error=cause))
        run.row.last_read, run.is_deciding = event.id, False
        run.notify(event.id, cause)
