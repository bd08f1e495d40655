"""What each unfinished run is waiting on, in words that can follow "It is waiting on".

Only a call or a step that is at work is given an age. So the words for a run that has halted are
the same each time that they are read.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import sqlalchemy as sa

from orchestrator.core import jsontext
from orchestrator.core.errors import CodeError
from orchestrator.core.events import Failure
from orchestrator.core.requests import RequestOpened
from orchestrator.core.result import ENDED
from orchestrator.core.tenants import CAPPED
from orchestrator.core.text import excerpt, safe
from orchestrator.engine.run.locked_run import work_of
from orchestrator.queries import conversations
from orchestrator.queries.tenants import PlaceWait, place_wait
from orchestrator.store import blockers, calls, runs, searches
from orchestrator.store.tables import RunRow, StepRow
from orchestrator.store.transaction import Transaction

_MOST_NAMED = 3
_LONGEST_CAUSE = 300
_CURES = {
    "BUDGET_EXCEEDED": "a higher budget, and a resume",
    CodeError.code: "a worker that has its code",
    "MODEL_UNAVAILABLE": "a provider that is down, and then a resume",
    "MCP_UNAVAILABLE": "an MCP server that is down, and then a resume",
}


def waiting_on(tx: Transaction, rows: Sequence[RunRow]) -> dict[str, str]:
    """The words for each of these runs that has not ended. The others cost no query."""
    unfinished = [row for row in rows if row.status not in ENDED]
    if not unfinished:
        return {}
    page = _Page(tx, unfinished)
    return {row.id: _joined([*dict.fromkeys(page.reasons(row))]) for row in unfinished}


class _Page:
    """Some runs, and what holds them up. Each kind of that is read once, when a run needs it."""

    def __init__(self, tx: Transaction, rows: Sequence[RunRow]) -> None:
        self._tx, self._rows = tx, rows
        self._places: dict[str, PlaceWait | None] = {}

    def reasons(self, run: RunRow) -> list[str]:
        if run.status == "paused" and (run.error or not run.is_paused_below):
            return [_pause(run)]
        if run.start_at and run.start_at > self._tx.now:
            return [f"its start time, {_time(run.start_at)}"]
        if ahead := conversations.run_ahead(self._tx, run):
            return [f"the run {ahead}, which is ahead of it in its conversation"]
        if wait := self._place_wait(run):
            return [f"a place, since its tenant {wait.tenant} has max_running={wait.max_running}"]
        found = [*self._work(run), *self._people(run)]
        found += [self._children[run.id]] if run.id in self._children else []
        is_overdue = run.due_at is not None and run.due_at <= self._tx.now
        if not found or (run.status != "paused" and (run.woken_at is not None or is_overdue)):
            found.insert(0, self._worker(run, run.queue))
        return found

    def _place_wait(self, run: RunRow) -> PlaceWait | None:
        if run.gate not in ("new", "waiting"):
            return None
        if run.tenant not in self._places:
            self._places[run.tenant] = place_wait(self._tx, run)
        return self._places[run.tenant]

    def _work(self, run: RunRow) -> Iterator[str]:
        for step in self._steps[run.id]:
            open_calls = self._calls[run.id, step.number]
            waits = [call for call in open_calls if call.kind in calls.TIMED_WAITS]
            # A tool waits for the calls that it makes, so the newest is the likeliest cause.
            at_work = [call for call in reversed(open_calls) if call not in waits]
            is_due = step.due_at is not None and step.due_at <= self._tx.now
            if step.status == "running" and not at_work:
                age = _age(self._tx.now - max(step.since, run.progressed_at or 0))
                yield f"the code of {work_of(step).who or run.team}, for {age}"
            elif step.status == "ready" or (step.status == "parked" and is_due):
                yield self._worker(run, step.queue)
            elif step.status == "parked" and step.due_at is not None:
                why = _cause(jsontext.decode(step.parked_for or "null") or "a short delay")
                yield f"{why} (next try at {_time(step.due_at)})"
            yield from (self._call(call, step) for call in at_work)
            if step.status != "ready":
                yield from (_wait(call) for call in waits if not _is_over(call, self._tx.now))

    def _call(self, call: sa.Row[Any], step: StepRow) -> str:
        words = f"the {call.kind} {_name(call)}, for {_age(self._tx.now - call.started_at)}"
        words += f" (the oldest of {call.total:,} calls)" if call.total > 1 else ""
        if call.kind == "model" and step.outage_since is not None:
            words += f", at a provider that has been down since {_time(step.outage_since)}"
        return words

    def _people(self, run: RunRow) -> Iterator[str]:
        if opened := self._requests.get(run.id):
            question = opened.question
            verb = {
                "input": "answer",
                "approval": f"approve a call of {question.tool}"
                if question.tool
                else "allow a retry",
                "in_doubt": f"settle a call of {question.tool} that is in doubt",
            }[question.kind]
            is_named = question.kind == "input" and question.agent and opened.step is None
            who = f"a person ({question.agent})" if is_named else "a person"
            more = f", the first of {run.open_requests:,}" if run.open_requests > 1 else ""
            yield f"{who} to {verb} (request {opened.request}{more})"

    def _worker(self, run: RunRow, queue: str) -> str:
        if (run.root_id or run.id) in self._attended:
            return "a free thread of the process that is executing it"
        if run.local:
            return "its own program, since no worker has its functions"
        if queue in self._served:
            return f"a free worker of the queue {queue}"
        return f"a worker for the queue {queue}, which has none"

    @cached_property
    def _steps(self) -> dict[str, list[StepRow]]:
        found = defaultdict(list)
        for step in blockers.steps_of(self._tx, [row.id for row in self._rows if row.last_step]):
            found[step.run_id].append(step)
        return found

    @cached_property
    def _calls(self) -> dict[tuple[str, int], list[sa.Row[Any]]]:
        found = defaultdict(list)
        begun = [key for key, steps in self._steps.items() if any(step.epoch for step in steps)]
        for call in blockers.open_calls(self._tx, begun):
            found[call.run_id, call.step].append(call)
        return found

    @cached_property
    def _requests(self) -> dict[str, RequestOpened]:
        found = blockers.first_requests(self._tx, [r.id for r in self._rows if r.open_requests])
        return {key: e.data for key, e in found.items() if isinstance(e.data, RequestOpened)}

    @cached_property
    def _children(self) -> dict[str | None, str]:
        found = blockers.slowest_children(self._tx, [r for r in self._rows if r.has_open_batches])
        theirs = waiting_on(self._tx, [child for child, _ in found])
        return {
            child.parent_id: f"its child {child.id}"
            + (f" (one of {total:,})" if total > 1 else "")
            + f", which waits on {theirs[child.id]}"
            for child, total in found
            if child.id in theirs
        }

    @cached_property
    def _attended(self) -> set[str]:
        return blockers.attended(self._tx, {row.root_id or row.id for row in self._rows})

    @cached_property
    def _served(self) -> set[str]:
        workers = searches.live_workers(self._tx)
        return {queue for worker in workers for queue in worker.queues.split(",")}


def _pause(run: RunRow) -> str:
    if run.error is None:
        return "a resume, since an operator has paused it"
    error = Failure(**jsontext.decode(run.error))
    if error.code == CAPPED:
        return f"the budget of its tenant {run.tenant}, to be raised or to renew"
    cure = _CURES.get(error.code, "a fix, and a resume")
    return f"{cure} ({error.code}: {_cause(error.message)})"


def _is_over(wait: sa.Row[Any], now: float) -> bool:
    return wait.total == 1 and wait.due_at is not None and wait.due_at <= now


def _wait(call: sa.Row[Any]) -> str:
    what = "a sleep" if call.kind == "sleep" else f"the signal {_name(call)}"
    until = "" if call.due_at is None else f", until {_time(call.due_at)}"
    return what + until + (f" (the first of {call.total:,})" if call.total > 1 else "")


def _joined(reasons: list[str]) -> str:
    """One line, whatever is in the names that users and models have given."""
    more = len(reasons) - _MOST_NAMED
    named = [*reasons[:_MOST_NAMED], *[f"and {more:,} more"] * (more > 0)]
    return safe(" ".join("; ".join(named).split()))


def _name(call: sa.Row[Any]) -> str:
    return _cause(calls.unescaped(call.name))


def _cause(text: str) -> str:
    return excerpt(text.rstrip("."), _LONGEST_CAUSE)


def _time(seconds: float) -> str:
    return f"{runs.moment(seconds):%Y-%m-%d %H:%M:%S} UTC"


def _age(seconds: float) -> str:
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds // length:.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"
