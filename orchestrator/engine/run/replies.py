"""People's replies to requests, and the defaults that stand in once a deadline has passed."""

from typing import Any

from orchestrator.core import values
from orchestrator.core.errors import ConflictError, UsageError, unknown
from orchestrator.core.file_refs import FileRef
from orchestrator.core.requests import Decision, Question, RequestAnswered, RequestOpened
from orchestrator.core.text import named_in
from orchestrator.engine.run import step_waits
from orchestrator.engine.run.locked_run import LockedRun
from orchestrator.store import requests
from orchestrator.store.tables import RequestRow

_VERBS = {"result": "resolve", "retry": "resolve", "fail": "resolve"}


def reply(
    run: LockedRun,
    request_id: str,
    decision: Decision,
    value: Any,
    by: str,
    note: str = "",
    arguments: Any = None,
    files: tuple[FileRef, ...] = (),
) -> bool:
    """Store a reply, and return whether it is new.

    The first reply wins. The same one again changes nothing, and a different one is a conflict.
    """
    apply_defaults(run)
    made = {request.id: request for request in requests.of_run(run.tx, run.row.id)}
    if request_id not in made:
        still_open = [request.id for request in made.values() if request.status == "open"]
        message = f"run {run.row.id!r}: {unknown('request', request_id, still_open)}"
        raise UsageError(message, code="REQUEST_NOT_FOUND")
    request = made[request_id]
    question = _opened(run, request).question
    value = _checked(request_id, question, decision, value)
    arguments = None if arguments is None else question.checked_arguments(arguments)
    if request.status == "open":
        _answer(run, request, decision, value, by, note, arguments, files)
        return True

    first = request.answered and run.event(request.answered).data
    if isinstance(first, RequestAnswered) and values.is_same(
        (_meaning(question, first.decision, first.value), first.arguments),
        (_meaning(question, decision, value), arguments),
    ):
        return False
    how = f"answered ({first.describe()})" if first else request.status
    message = f"request {request_id} was already {how}. This reply changed nothing."
    raise ConflictError(message, code="REQUEST_CLOSED", run_id=run.row.id)


def _meaning(question: Question, decision: Decision, value: Any) -> tuple[Decision, Any]:
    if question.is_yes_or_no and decision != "answer" and not value:
        return "answer", decision == "approve"
    return decision, value


def apply_defaults(run: LockedRun) -> None:
    for request in _with_deadlines(run):
        if (request.deadline or 0) <= run.tx.now:
            opened = _opened(run, request)
            _answer(run, request, *opened.question.reading(opened.default or ""), None)


def next_deadline(run: LockedRun) -> float | None:
    return min((request.deadline or 0 for request in _with_deadlines(run)), default=None)


def _with_deadlines(run: LockedRun) -> list[RequestRow]:
    """The open requests that have a deadline. No deadline passes while the run is paused."""
    if not run.row.open_requests or run.row.status == "paused":
        return []
    return [r for r in requests.of_run(run.tx, run.row.id, "open") if r.deadline is not None]


def _opened(run: LockedRun, request: RequestRow) -> RequestOpened:
    opened = run.event(request.opened).data
    assert isinstance(opened, RequestOpened)
    return opened


def _checked(request_id: str, question: Question, decision: Decision, value: Any) -> Any:
    if decision not in question.decisions:
        verbs = dict.fromkeys(_VERBS.get(fitting, fitting) for fitting in question.decisions)
        wants = (
            "needs an answer in words" if question.needs_text else f"is of the kind {question.kind}"
        )
        wants = f"needs {question.expected}" if question.is_typed else wants
        raise UsageError(f"request {request_id} {wants}. Use {' or '.join(verbs)}.")
    if decision == "result":
        return question.checked_result(value)
    if decision == "answer":
        question.checked_answer(value)
    if not question.choices:
        return value
    if len(named := named_in(value, question.choices)) != 1:
        raise UsageError(f"request {request_id}: {unknown('choice', value[:80], question.choices)}")
    return named[0]


def _answer(
    run: LockedRun,
    request: RequestRow,
    decision: Decision,
    value: Any,
    by: str | None,
    note: str = "",
    arguments: dict[str, Any] | None = None,
    files: tuple[FileRef, ...] = (),
) -> None:
    question = _opened(run, request).question
    answer = RequestAnswered(
        request=request.id,
        task=question.task,
        step=request.step,
        decision=decision,
        value=value,
        arguments=arguments,
        files=files,
        by=by,
        note=note,
    )
    requests.close(run.tx, request, "answered", run.append(answer, request.scope).id)
    run.row.open_requests -= 1
    run.stop_waiting()
    if request.place is not None:
        step_waits.settle(run, request.place, question, answer)
