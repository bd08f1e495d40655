"""A step that waits for a person: to approve a call, to settle one in doubt, or to answer."""

from orchestrator.core import jsontext
from orchestrator.core.commands import Ask
from orchestrator.core.definitions.deadline import Deadline
from orchestrator.core.requests import Question, RequestAnswered
from orchestrator.core.step import GIVEN, Interruption
from orchestrator.engine.run.locked_run import LockedRun, work_of
from orchestrator.store import calls, steps
from orchestrator.store.tables import StepRow


class NeedsReply(Interruption):
    """The call at `place` can't go on until a person has answered `question`."""

    def __init__(self, place: str, question: Question, deadline: Deadline | None = None) -> None:
        self.place, self.question, self.deadline = place, question, deadline


def open_request(needed: NeedsReply, run: LockedRun, step: StepRow) -> None:
    """Open the request and park the step, in one transaction."""
    work = work_of(step)
    known = {"task": work.task, "agent": needed.question.agent or work.agent}
    ask = Ask(needed.question.model_copy(update=known), deadline=needed.deadline)
    run.open_request(ask, step.scope, step.number, needed.place)
    steps.update(run.tx, step, status="asking", worked=0)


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
    run.park(step)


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
