"""An operator's changes to a child, which its ancestors must hear of before the call returns.

Each takes several transactions, one for each run. The sweep makes good a crash between them.
"""

import contextlib
import itertools
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from orchestrator.core.definitions.budget import Budget
from orchestrator.core.errors import ConflictError, RunNotFound
from orchestrator.engine.run import batch_changes, budgets, children, controls
from orchestrator.engine.run.coordinator import advance, coordinate
from orchestrator.engine.run.engine import Engine
from orchestrator.engine.run.locked_run import LockedRun
from orchestrator.store import batches, calls, notices, requests, runs, steps, trees, windows
from orchestrator.store.tables import RunRow
from orchestrator.store.transaction import Transaction

T = TypeVar("T")

_CAUGHT_UP_AT_ONCE = 100


def change(engine: Engine, run_id: str, work: Callable[[LockedRun], T]) -> T:
    """Like `Engine.change`, and then let any ancestors that waited for this run go on."""
    result, run = engine.change(run_id, lambda run: (work(run), run))
    if run.row.parent_id is not None:
        with contextlib.suppress(RunNotFound):
            change(engine, run.row.parent_id, partial(_hear, engine, run.live))
    return result


def _hear(engine: Engine, child_goes_on: bool, run: LockedRun) -> None:
    # The child's report may be unread behind many others.
    if children.hear_reports(engine, run) or (child_goes_on and run.is_only_waiting):
        run.stop_waiting()


def asking_run(tx: Transaction, run: RunRow, request_id: str) -> str:
    """The id of the run, or of the descendant, that has made this request."""
    named = requests.child_named_by(request_id) if run.has_children else ""
    child = runs.find(tx, named) if named.isalnum() and named.isascii() else None
    is_below = child and any(each.id == run.id for each in trees.ancestors(tx, child))
    return named if is_below and windows.requests_named(tx, named, request_id) else run.id


def resume(engine: Engine, row: RunRow, budget: Budget | None) -> None:
    """Resume a run. A child that has failed is tried again by its parent, which may have too."""
    if row.root_id is None:
        engine.change(row.id, lambda run: controls.resume(run, budget))
        return
    line = engine.database.read(partial(line_to_resume, run_id=row.id))
    if budget is not None:
        engine.change(row.root_id, lambda root: budgets.change_budget(root.row, budget))
    for parent, child in itertools.pairwise(line):
        engine.change(parent.id, partial(_retry_child, engine, child))
    change(engine, row.id, controls.resume if len(line) == 1 else lambda run: None)


def line_to_resume(tx: Transaction, run_id: str) -> list[RunRow]:
    """The run and the ancestors that must try it again, the topmost first."""
    row = runs.find(tx, run_id)
    upwards = [row, *trees.ancestors(tx, row)] if row else []
    notices.as_ordered(tx, upwards)
    for above in upwards[1:]:
        if above.status == "paused" and not above.is_paused_below and above.error is None:
            message = f"run {run_id!r} is a part of run {above.id!r}, which is paused. Resume that."
            raise ConflictError(message, code="RUN_IS_A_CHILD", run_id=run_id)
    failed = len(list(itertools.takewhile(lambda each: each.status == "failed", upwards)))
    line = upwards[: failed + 1][::-1]
    for child in line[1:]:
        _refuse_if_passed(tx, child, is_resuming=True)
    return line


def _retry_child(engine: Engine, child: RunRow, parent: LockedRun) -> None:
    children.hear_reports(engine, parent)
    if parent.row.status == "failed" and parent.row.parent_id is None:
        controls.resume(parent)
        parent.row.gate = None  # its child goes on at once, as one that wakes does
    if parent.row.last_read < parent.row.last_event:
        advance(engine, parent)
    _refuse_if_passed(parent.tx, child, is_resuming=False)
    batch = batches.find(parent.tx, child.batch or "")
    assert batch is not None
    batch_changes.reopen(parent, batch, retries_failures=False)
    item = batches.page(parent.tx, batch.key, 1, after=(child.item or 0) - 1)
    children.let_in(engine, parent, batch, item)
    parent.stop_waiting()


def _refuse_if_passed(tx: Transaction, child: RunRow, *, is_resuming: bool) -> None:
    """Refuse if the parent no longer waits for the child. With `is_resuming`, it will again."""
    batch = batches.find(tx, child.batch or "")
    assert batch is not None
    step = steps.find(tx, batch.run_id, batch.step or 0)
    rows = calls.rows_at(tx, step, batch.place or "")
    is_settled = any(row.outcome is not None or row.cancelled_after is not None for row in rows)
    if is_settled or step.status in ("done", "cancelled"):
        why = "has gone on without it, and might then do the same work twice. Fork it instead"
    elif step.status == "failed" and not is_resuming:
        why = "is still at work on other tasks. Resume that once it has ended"
    else:
        return
    message = f"run {child.id!r} can't be resumed alone: its parent {batch.run_id!r} {why}."
    raise ConflictError(message, code="RUN_IS_A_CHILD", run_id=child.id)


def catch_up(engine: Engine, run: RunRow) -> bool:
    """Coordinate the runs of a halted tree that have something due. Returns whether any had."""
    due = engine.database.read(lambda tx: trees.due(tx, run.root_id or run.id, _CAUGHT_UP_AT_ONCE))
    for run_id in due:
        with contextlib.suppress(RunNotFound):
            coordinate(engine, run_id)
    return bool(due)
