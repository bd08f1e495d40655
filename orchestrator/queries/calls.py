"""A run's model and tool calls, each with what it was given and what it gave."""

import contextlib
from collections.abc import Sequence
from typing import Any

from orchestrator.core import jsontext
from orchestrator.core.calls import NOT_RECORDED, Call, CallStatus
from orchestrator.core.events import Failure
from orchestrator.core.log import Log
from orchestrator.engine.run.engine import Engine
from orchestrator.engine.run.locked_run import work_of
from orchestrator.engine.step.entries import order_of
from orchestrator.queries.prompts import Prompts
from orchestrator.store import calls, runs, steps
from orchestrator.store.tables import CallRow, RunRow, StepRow
from orchestrator.store.transaction import Transaction

_TOO_LONG = Failure(code="MODEL_OVERFLOW", message="the prompt was too long, and is shortened.")
_OF_A_REPLY = ("text", "tool_calls", "finish", "reasoning", "summary")


def starts_in(rows: Sequence[CallRow]) -> list[CallRow]:
    """The rows that stand for a start, or for a call that has had none, oldest first."""
    started = {(row.step, row.place) for row in rows if row.epoch}
    found = (row for row in rows if row.epoch or (row.step, row.place) not in started)
    return sorted(found, key=lambda row: (row.started_at, row.step, order_of(row.place), row.epoch))


def calls_of(
    engine: Engine, tx: Transaction, run: RunRow, after: int = 0, limit: int | None = None
) -> tuple[list[Call], int]:
    """Some of the run's calls, after the first `after`, and the number of all."""
    rows = calls.of_run(tx, run.id)
    by_number = {step.number: step for step in steps.of_run(tx, run.id)}
    log = Log(runs.log(tx, run.id, upto=run.last_event))
    prompts = Prompts(engine, tx, run, log, by_number, rows)
    shown = [row for row in starts_in(rows) if _is_a_call(row)]
    page = shown[after:][:limit]
    return [_call(row, by_number[row.step], prompts) for row in page], len(shown)


def _is_a_call(row: CallRow) -> bool:
    return row.kind == "tool" or (row.kind == "model" and row.epoch > 0)


def _call(row: CallRow, step: StepRow, prompts: Prompts) -> Call:
    record = jsontext.decode(row.outcome or row.forgotten or "{}")
    request, response = jsontext.decode(row.request), record.get("value")
    error = Failure.model_validate(record["error"]) if "error" in record else None
    if row.kind == "model":
        prompt = prompts.of(row)
        request = prompt.as_request() if prompt else NOT_RECORDED
        error = _TOO_LONG if isinstance(response, dict) and "room" in response else error
        response = None if error else _reply_in(response)
    elif isinstance(request, str):  # as a model wrote them
        with contextlib.suppress(ValueError, RecursionError):
            request = jsontext.decode(request)
    is_timed = row.finished_at is not None and row.epoch > 0
    return Call(
        kind="model" if row.kind == "model" else "tool",
        name=calls.unescaped(row.name),
        agent=row.agent or work_of(step).agent,
        task=work_of(step).task,
        step=row.step,
        place=row.place,
        attempt=row.attempt,
        status="failed" if error else _status(row, step),
        request=jsontext.plain(request),
        response=jsontext.plain(response),
        error=error,
        usage=calls.usage_of(row),
        started_at=runs.moment(row.started_at),
        seconds=round((row.finished_at or 0) - row.started_at, 3) if is_timed else None,
    )


def _reply_in(value: Any) -> Any:
    if not isinstance(value, dict) or "vector" in value:  # an embedding
        return value
    return {"text": "", "tool_calls": []} | {key: value[key] for key in _OF_A_REPLY if key in value}


def _status(row: CallRow, step: StepRow) -> CallStatus:
    if row.outcome is not None:
        return "done"
    if row.cancelled_after is not None:
        return "cancelled"
    if not row.epoch:
        return "cancelled" if step.ended_at else "waiting"
    is_at_work = step.status == "running" and step.epoch == row.epoch
    if is_at_work and row.finished_at is None and not row.failed:
        return "running"
    return "in_doubt" if row.in_doubt else "lost"
