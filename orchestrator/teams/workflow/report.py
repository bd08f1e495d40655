"""A workflow's part of the result."""

from typing import Any

from orchestrator.core.events import ToolCalled
from orchestrator.core.kind import Record
from orchestrator.core.log import Log
from orchestrator.teams.workflow.definition import Workflow
from orchestrator.teams.workflow.events import WorkflowCompleted, WorkflowReturned


def report(workflow: Workflow, record: Record) -> dict[str, Any]:
    facts = [event.data for event in record.log]
    outputs = (fact.output for fact in facts if isinstance(fact, WorkflowReturned))
    is_completed = any(isinstance(fact, WorkflowCompleted) for fact in facts)
    calls = sum(isinstance(fact, ToolCalled) for fact in facts)
    return {
        "output": next(outputs) if is_completed else None,
        "output_is_typed": True,
        "summary": f"{calls:,} tool call{'s' * (calls != 1)}",
        "participants": [agent.name for agent in workflow.agents],
    }


def output_at(log: Log) -> int | None:
    if not any(isinstance(event.data, WorkflowCompleted) for event in log):
        return None
    returns = (e for e in log if isinstance(e.data, WorkflowReturned) and e.data.output is not None)
    return next((event.id for event in returns), None)
