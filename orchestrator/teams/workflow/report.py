"""A workflow's part of the result."""

from typing import Any

from orchestrator.core.events import ToolCalled
from orchestrator.core.kind import Record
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
