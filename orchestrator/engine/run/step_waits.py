"""A step's waits as the run sees them: its requests, and waking it when it has been put aside.

Whatever ends a wait records that under the run's lock. A step that is running finds out by itself
(`engine/step/waits.py`), so only one that is put aside is made ready.
"""

from collections.abc import Callable

from orchestrator.core import jsontext
from orchestrator.core.commands import Ask
from orchestrator.core.definitions.deadline import Deadline
from orchestrator.core.requests import Question, RequestAnswered
from orchestrator.core.step import GIVEN
from orchestrator.engine.run.locked_run import PUT_ASIDE, LockedRun, work_of
from orchestrator.store import batches, calls, requests, steps
from orchestrator.store.tables import StepRow


def open_request(
    run: LockedRun, step: StepRow, place: str, question: Question, deadline: Deadline | None
) -> None:
    work = work_of(step)
    known = {"task": work.task, "agent": question.agent or work.agent}
    ask = Ask(question.model_copy(update=known), deadline=deadline)
    run.open_request(ask, step.scope, step.number, place)


def asked_places(run: LockedRun, step: StepRow) -> set[str]:
    """The places of the step's calls that have an open request."""
    found = requests.of_run(run.tx, step.run_id, "open") if run.row.open_requests else []
    return {request.place for request in found if request.step == step.number and request.place}


def withdraw(
    run: LockedRun, step: StepRow, is_meant: Callable[[str], bool] = lambda place: True
) -> None:
    """Withdraw the open requests of the step, or those at some of its places."""
    for request in requests.of_run(run.tx, run.row.id, "open") if run.row.open_requests else []:
        if request.step == step.number and is_meant(request.place or ""):
            run.withdraw_request(request)


def end_doubt(run: LockedRun, number: int, place: str) -> None:
    """A call that was cut off has reported back, so nobody need say what became of it."""
    if run.row.open_requests and (step := run.step(number)) and place in asked_places(run, step):
        withdraw(run, step, lambda asked: asked == place)
        wake(run, step)


def put_aside_steps(run: LockedRun) -> list[StepRow]:
    found = steps.unfinished(run.tx, run.row.id) if run.row.has_waits else []
    return [step for step in found if step.status in PUT_ASIDE]


def wake(run: LockedRun, step: StepRow) -> None:
    if step.status in PUT_ASIDE:
        run.note_progress()
        run.stop_waiting()
        run.park(step)


def wake_caller(run: LockedRun, batch: str) -> bool:
    """Have the step that waits for a batch run again. Returns False if none waits for it."""
    found = batches.find(run.tx, batch)
    if not (found and found.status == "open" and (step := run.step(found.step or 0))):
        return False
    wake(run, step)
    return run.live


def wake_due(run: LockedRun) -> float | None:
    """Wake the steps whose time has come, and return when the next one's will."""
    later = []
    for step in put_aside_steps(run):
        if step.due_at is not None and step.due_at <= run.tx.now:
            wake(run, step)
        else:
            later.append(step.due_at)
    run.row.has_waits = bool(later) or None
    return min(filter(None, later), default=None)


def settle(run: LockedRun, place: str, question: Question, answer: RequestAnswered) -> None:
    """Write the reply into the journal, and let the step go on."""
    step = run.step(answer.step or 0)
    assert step is not None
    finished = {"finished_at": run.tx.now, "finished_after": run.row.last_event - 1}
    starts = calls.starts(run.tx, step, place)
    if question.kind != "in_doubt":
        columns: dict[str, object] = {
            "outcome": jsontext.encode({"value": answer.model_dump()}),
            # A rejection counts as a failure, so that a resumed step asks again.
            "failed": answer.decision == "reject",
        }
        calls.update(run.tx, step, place, starts[-1].epoch, **finished, **columns)
    elif not any(call.outcome for call in starts):  # else it has reported back after all
        columns = {"in_doubt": False, **finished, **_finding(answer)}
        calls.update(run.tx, step, place, starts[-1].epoch, **columns)
    wake(run, step)


def _finding(answer: RequestAnswered) -> dict[str, object]:
    """The journal's columns for the way in which a call in doubt was settled."""
    if answer.decision == "retry":
        return {}
    if answer.decision == "result":
        return {"outcome": jsontext.encode({"value": answer.value, "form": GIVEN})}
    found = (
        "a person found that this call failed"
        if answer.by
        else "its outcome is unknown, and nobody settled it in time"
    )
    error = {"message": found, "code": "TOOL_FAILED", "retry": False}
    return {"outcome": jsontext.encode({"error": error}), "failed": True, "in_doubt": not answer.by}
