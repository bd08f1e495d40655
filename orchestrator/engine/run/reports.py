"""The report of what a team has produced, built from its log and its steps."""

from typing import Any

from orchestrator.core.definitions.model import Usage
from orchestrator.core.definitions.team import Team
from orchestrator.core.events import Event, RunCancelled, RunPaused, RunResumed
from orchestrator.core.log import Log
from orchestrator.core.step import StepRecord
from orchestrator.engine.run.locked_run import work_of
from orchestrator.store import calls, steps
from orchestrator.store.tables import RunRow
from orchestrator.store.transaction import Transaction
from orchestrator.teams import views
from orchestrator.teams.scopes import ROOT


def report(tx: Transaction, run: RunRow, team: Team, log: Log, scope: int = ROOT) -> dict[str, Any]:
    used = calls.usage_by_step(tx, run)
    records = [
        StepRecord(
            step.number,
            step.scope,
            work_of(step),
            step.attempt,
            step.epoch > 0,
            used.get(step.number, Usage()),
        )
        for step in steps.of_run(tx, run.id)
    ]
    return views.report(team, without_undone_cancels(log), records, scope)


def without_undone_cancels(log: Log) -> Log:
    """The log with a pause in the place of each cancel after which a child went on."""
    last_resume = max((event.id for event in log if isinstance(event.data, RunResumed)), default=0)
    undone = {e.id for e in log if isinstance(e.data, RunCancelled) and e.id < last_resume}
    if not undone:
        return log
    return Log([Event.of(RunPaused(), e.id, e.time) if e.id in undone else e for e in log])
