"""Pausing, resuming, cancelling and deleting a run. Each is one transaction, and safe to repeat.

Each reaches the run's descendants too, by orders that they carry out in `orders.py`.
"""

from collections.abc import Sequence

from orchestrator.core.definitions.budget import Budget
from orchestrator.core.errors import CodeError, ConflictError
from orchestrator.core.events import RunCancelled, RunPaused, RunResumed
from orchestrator.core.result import ENDED
from orchestrator.core.tenants import CAPPED
from orchestrator.core.text import excerpt
from orchestrator.engine.run import batch_changes, budgets, conversations
from orchestrator.engine.run.locked_run import LockedRun
from orchestrator.store import calls, removal, steps, trees
from orchestrator.store.rows import in_parts
from orchestrator.store.tables import RunRow
from orchestrator.store.transaction import Transaction
from orchestrator.teams.scopes import Scopes

_DELETED_AT_ONCE = 500


def pause(run: LockedRun) -> None:
    if run.ended:
        raise has_ended(run, "paused")
    # A run that paused for one of these would otherwise go on by itself.
    if run.row.error_code in (CodeError.code, CAPPED):
        run.set_status("paused", RunPaused())
    run.pause()
    batch_changes.pass_down(run, "pause")


def resume(run: LockedRun, budget: Budget | None = None) -> None:
    if run.row.status == "cancelled":
        raise has_ended(run, "resumed")
    if budget and run.row.status != "completed":
        budgets.change_budget(run.row, budget)
    go_on(run)
    batch_changes.pass_down(run, "resume")


def go_on(run: LockedRun) -> None:
    if run.row.is_paused_below:
        run.stop_waiting()
    if run.row.status not in ("paused", "failed"):
        return
    had_cause = run.row.error is not None
    if has_failed := run.row.status == "failed":
        conversations.refuse_if_sealed(run, "resumed", "Send a new message, or fork the run.")
        if Scopes.decode(run.row.flow_state).paused:
            run.append(RunResumed())  # its flows read a pause along with the event that failed it
        run.send_to_the_gate()
    run.row.is_interrupted = None if has_failed else run.row.is_interrupted
    run.set_status("pending" if run.row.gate else "running", RunResumed(after_failure=has_failed))
    for step in steps.unfinished(run.tx, run.row.id):
        if step.status == "parked" and step.due_at is None:
            if had_cause or step.declined_by:  # an operator's pause may have replaced the cause
                run.adopt_amendment(step)
            run.make_ready(step, declined_by=None)
    run.wake()


def recover(run: LockedRun) -> None:
    """Resume a run that failed or that an error paused. An operator's pause stays in force."""
    if run.row.status == "failed" and conversations.is_sealed(run):
        return
    if run.row.error is not None:
        go_on(run)
    if run.row.status != "paused":
        batch_changes.pass_down(run, "recover")


def uncap(run: LockedRun) -> None:
    """Resume a run that its tenant's budget has paused. An operator's pause replaces that cause."""
    if run.row.error_code == CAPPED or run.row.is_paused_below:
        go_on(run)


def cancel(run: LockedRun, fact: RunCancelled | None = None) -> None:
    if run.row.status == "completed":
        raise has_ended(run, "cancelled")
    if run.row.status != "cancelled":
        run.cancel_work()
        run.set_status("cancelled", fact or RunCancelled())
        run.row.woken_at = run.row.due_at = None
        batch_changes.drop_unwanted(run)


def has_ended(run: LockedRun, verb: str) -> ConflictError:
    """The error for an action that a run refuses because it has ended."""
    cure = "Resume it to try again" if run.row.status == "failed" else "Start a new run instead"
    return ConflictError(
        f"run {run.row.id!r} is {run.row.status}, so it can't be {verb}. {cure}.",
        code="RUN_ENDED",
        run_id=run.row.id,
    )


def delete(run: LockedRun) -> list[str]:
    """Delete a tree that has ended. Returns its `once` calls in doubt, whose record is now gone."""
    run_id = run.row.id
    if root_id := run.row.root_id:
        message = (
            f"run {run_id!r} is a part of run {root_id!r}. Delete that, and this goes with it."
        )
        raise ConflictError(message, code="RUN_IS_A_CHILD", run_id=run_id)
    conversations.refuse_if_sealed(run, "deleted alone", "Delete the whole conversation.")
    return delete_roots(run.tx, [run.row])


def delete_roots(tx: Transaction, roots: Sequence[RunRow]) -> list[str]:
    """Like `delete`, for all of these locked runs or for none."""
    for row in roots:
        if row.status not in ENDED:
            message = f"run {row.id!r} is {row.status}. Cancel it first, and then delete it."
            raise ConflictError(message, code="RUN_UNFINISHED", run_id=row.id)
        if row.deliveries or (row.has_children and trees.delivering(tx, row.id, 1)):
            message = f"run {row.id!r} has callbacks still to deliver. Wait for it, and try again."
            raise ConflictError(message, code="RUN_UNFINISHED", run_id=row.id)
    doubtful = []
    for some in in_parts(roots, _DELETED_AT_ONCE):
        doubtful += calls.in_doubt_in_trees(tx, [row.id for row in some])
        removal.delete_runs(tx, [row.id for row in some])
    return [f"{call.name} {excerpt(calls.arguments_text(call.request), 200)}" for call in doubtful]
