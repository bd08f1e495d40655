"""A workflow's rules: start one step, and end as that step does.

The step's requests, sleeps and signals belong to its journal, so the flow need not follow them.
"""

from typing import Literal, Protocol

from pydantic import BaseModel

from orchestrator.core import events as run
from orchestrator.core.commands import Command, Emit, Finish, RetryStep, StartStep
from orchestrator.core.events import Event
from orchestrator.teams.workflow import events


class OneStepTeam(Protocol):
    """A workflow, or a batch."""

    @property
    def name(self) -> str: ...

    @property
    def limits(self) -> tuple[int, float]: ...


class WorkflowState(BaseModel):
    phase: Literal["new", "working", "returned", "finished"] = "new"
    paused: bool = False
    failure: run.StepFailed | None = None


def decide(
    workflow: OneStepTeam, state: WorkflowState, event: Event
) -> tuple[WorkflowState, list[Command]]:
    commands: list[Command] = []
    match event.data:
        case events.WorkflowReturned():
            state.phase = "returned"
        case run.StepFailed() as failure:
            state.failure = failure
        case run.RunResumed(after_failure=True) if state.failure:
            commands.append(RetryStep(state.failure.step, *workflow.limits))
            state.failure, state.phase = None, "working"
        case run.RunPaused() | run.RunResumed():
            state.paused = isinstance(event.data, run.RunPaused)

    if state.paused or state.phase == "finished":
        return state, commands
    if state.failure:
        state.phase, commands = "finished", [Finish(state.failure.error)]
    elif state.phase == "returned":
        state.phase, commands = "finished", [Emit(events.WorkflowCompleted()), Finish()]
    elif state.phase == "new":
        start = StartStep(events.RunFunction(agent=workflow.name), *workflow.limits)
        state.phase, commands = "working", [Emit(events.WorkflowStarted()), start]
    return state, commands
