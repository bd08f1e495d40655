"""The batch as a kind of team. It is a workflow whose one call is known in advance."""

from collections.abc import Iterator
from typing import Any

from orchestrator.core.children import ChildrenEnded, FanOut
from orchestrator.core.errors import Problem
from orchestrator.core.events import start_of
from orchestrator.core.kind import Kind, ProgressMeter, Record
from orchestrator.core.step import PlannedCall, Step
from orchestrator.teams.batch.definition import Batch
from orchestrator.teams.workflow import flow
from orchestrator.teams.workflow.events import RunFunction, WorkflowReturned
from orchestrator.teams.workflow.kind import WORKFLOW


def _perform(batch: Batch, job: RunFunction, step: Step) -> WorkflowReturned:
    plan = PlannedCall("children", batch.name, start_of(step.log).each)
    fan_out = FanOut(team=batch.team, items=(), concurrency=batch.concurrency, gives="nothing")
    step.journal.children(plan, fan_out)
    return WorkflowReturned()


def _report(batch: Batch, record: Record) -> dict[str, Any]:
    count = (start_of(record.log).each or {})["items"]
    return {"output_is_typed": True, "summary": f"{count:,} item{'s' * (count != 1)}"}


def _refuse_amendment(*_: object) -> Iterator[Problem]:
    yield Problem("a batch's children each have their own team. Amend those, or start a new batch.")


BATCH: Kind[Batch, flow.WorkflowState] = Kind(
    definition=Batch,
    state=flow.WorkflowState,
    decide=flow.decide,
    perform=_perform,
    report=_report,
    progress=ProgressMeter("item", ChildrenEnded),
    outputs_its_items=True,
    check_amendment=_refuse_amendment,
    quiet_events=WORKFLOW.quiet_events,
)
