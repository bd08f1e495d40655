"""The report of what a team has produced, built from its log and its steps."""

from typing import Any

from orchestrator.core.definitions.model import Usage
from orchestrator.core.definitions.team import Team
from orchestrator.core.log import Log
from orchestrator.core.step import StepRecord
from orchestrator.engine.run.locked_run import work_of
from orchestrator.store import calls, steps
from orchestrator.store.transaction import Transaction
from orchestrator.teams import views
from orchestrator.teams.scopes import ROOT


def report(tx: Transaction, run_id: str, team: Team, log: Log, scope: int = ROOT) -> dict[str, Any]:
    used = calls.usage_by_step(tx, run_id)
    records = [
        StepRecord(
            step.number,
            step.scope,
            work_of(step),
            step.attempt,
            step.epoch > 0,
            used.get(step.number, Usage()),
        )
        for step in steps.of_run(tx, run_id)
    ]
    return views.report(team, log, records, scope)
