"""A run carries out what its ancestors or its conversation have ordered, before all else."""

from orchestrator.core.commands import Ask
from orchestrator.core.definitions.deadline import Deadline
from orchestrator.core.events import RunCancelled, RunResumed
from orchestrator.core.requests import RequestOpened
from orchestrator.engine.run import controls, interrupts, revisions
from orchestrator.engine.run.locked_run import LockedRun, takes_orders
from orchestrator.store import notices, requests, steps, windows
from orchestrator.store.tables import RequestRow


def carry_out(run: LockedRun, team_of: revisions.TeamOf) -> None:
    """A running step finds a pause or a cancel at its next call, since that takes the lock."""
    orders = notices.orders(run.tx, run.row.id) if takes_orders(run.row) else []
    notices.remove(run.tx, orders)
    for order in orders:
        if order.kind == "retry":
            _retry(run, team_of)
        elif run.ended:
            continue
        elif order.kind == "cancel":
            _cancel(run)
        elif order.kind == "pause":
            controls.pause(run)
        elif order.kind == "resume":
            controls.resume(run)
        elif order.kind == "interrupt":
            interrupts.interrupt(run)
        elif order.kind == "turn":
            run.wake()  # this transaction need not be its coordinator's
        elif order.kind == "uncap":
            controls.uncap(run)
        else:
            controls.recover(run)
    if orders:
        run.row.reported = None  # the parent waits to hear, even if nothing has changed


def _cancel(run: LockedRun) -> None:
    tx, run_id = run.tx, run.row.id
    cancelled = RunCancelled(
        by_parent=True,
        steps=tuple(step.number for step in steps.unfinished(tx, run_id) if not step.delivery),
        requests=tuple(r.id for r in requests.of_run(tx, run_id, "open") if r.step is None),
    )
    controls.cancel(run, cancelled)


def _retry(run: LockedRun, team_of: revisions.TeamOf) -> None:
    if run.row.status == "failed":
        revisions.follow_parent(run, team_of)
    if run.row.status == "cancelled":
        _undo_cancel(run)
    else:
        controls.resume(run)


def _undo_cancel(run: LockedRun) -> None:
    """Go on where the parent cancelled the run. A new child would repeat what this one has done."""
    stored = windows.of_types(run.tx, run.row.id, [RunCancelled.type], upto=run.found_events)
    facts = (event.data for event in reversed([*stored, *run.appended]))
    cancelled = next(fact for fact in facts if isinstance(fact, RunCancelled))
    if not cancelled.by_parent:
        return
    run.set_status("running", RunResumed())
    for number in cancelled.steps:
        step = run.step(number)
        assert step is not None
        run.make_ready(step, ended_at=None, worked=0)
    for request in requests.of_run(run.tx, run.row.id, "withdrawn"):
        if request.id in cancelled.requests:
            _ask_again(run, request)
    run.wake()


def _ask_again(run: LockedRun, request: RequestRow) -> None:
    event = run.event(request.opened)
    opened, deadline = event.data, None
    assert isinstance(opened, RequestOpened)
    if request.deadline is not None and opened.default is not None:
        after = request.deadline - event.time.timestamp()
        deadline = Deadline(after=after, default=opened.default)
    run.open_request(Ask(opened.question, opened.about, deadline), request.scope)
