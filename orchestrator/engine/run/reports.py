"""The report of what a team has produced, built from its log and its steps."""

from collections.abc import Mapping, Sequence
from typing import Any

from orchestrator.core.definitions.model import Usage
from orchestrator.core.definitions.team import Team
from orchestrator.core.events import Event, RunCancelled, RunPaused, RunResumed
from orchestrator.core.log import Log
from orchestrator.core.result import NestedResult
from orchestrator.core.step import StepRecord
from orchestrator.engine.run.locked_run import work_of
from orchestrator.store import calls, steps
from orchestrator.store.tables import RunRow, StepRow
from orchestrator.store.transaction import Transaction
from orchestrator.teams import views
from orchestrator.teams.scopes import ROOT


def report(tx: Transaction, run: RunRow, team: Team, log: Log, scope: int = ROOT) -> dict[str, Any]:
    return report_of(team, log, steps.of_run(tx, run.id), calls.usage_by_step(tx, run), scope)


def report_of(
    team: Team, log: Log, rows: Sequence[StepRow], used: Mapping[int, Usage], scope: int = ROOT
) -> dict[str, Any]:
    """The report, given all the run's steps and what each has used."""
    return views.report(team, without_undone_cancels(log), records_of(rows, used), scope)


def nested_result(tx: Transaction, run: RunRow, team: Team, log: Log, child: int) -> NestedResult:
    """The result of a team directly inside `team`, at no cost for what the run did before it."""
    rows = steps.made_since(tx, run.id, views.opened_at(log, child))
    records = records_of(rows, calls.usage_by_step(tx, run, rows[0].number) if rows else {})
    return views.nested_result(team, without_undone_cancels(log), records, child)


def records_of(rows: Sequence[StepRow], used: Mapping[int, Usage]) -> list[StepRecord]:
    nothing = Usage()
    return [
        StepRecord(
            step.number,
            step.scope,
            work_of(step),
            step.attempt,
            step.epoch > 0,
            used.get(step.number, nothing),
        )
        for step in rows
    ]


def without_undone_cancels(log: Log) -> Log:
    """The log with a pause in the place of each cancel after which a child went on."""
    events = log.gather(_resumes_and_cancels)
    last_resume = max((e.id for e in events if isinstance(e.data, RunResumed)), default=0)
    undone = {e.id for e in events if isinstance(e.data, RunCancelled) and e.id < last_resume}
    if not undone:
        return log
    return Log([Event.of(RunPaused(), e.id, e.time) if e.id in undone else e for e in log])


def _resumes_and_cancels(event: Event) -> Sequence[Event]:
    return (event,) if type(event.data) in (RunResumed, RunCancelled) else ()
