"""The workflow as a kind of team."""

from orchestrator.core.events import ToolCalled
from orchestrator.core.kind import Kind, ProgressMeter
from orchestrator.teams.workflow import events, flow, report, steps
from orchestrator.teams.workflow.definition import Workflow

WORKFLOW: Kind[Workflow, flow.WorkflowState] = Kind(
    definition=Workflow,
    state=flow.WorkflowState,
    decide=flow.decide,
    perform=steps.perform,
    report=report.report,
    progress=ProgressMeter("tool call", ToolCalled),
    needs_task=lambda workflow: workflow.takes_task,
    converses=True,
    output_at=report.output_at,
    amended_limits=lambda workflow: workflow.limits,
    quiet_events=[events.WorkflowStarted, events.WorkflowReturned, events.WorkflowCompleted],
)
