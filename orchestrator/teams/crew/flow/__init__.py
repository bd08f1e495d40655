"""The flow of a crew, which answers each event with commands for the engine.

An event first moves its own task on (`tasks.move_on`). Then `schedule.py` starts whatever can
start, and ends the crew once nothing is left to do.
"""

from orchestrator.core.commands import Command
from orchestrator.core.events import (
    Event,
    Failure,
    NestedEnded,
    RunAmended,
    RunPaused,
    RunResumed,
    RunStarted,
    StepFailed,
)
from orchestrator.core.requests import RequestAnswered
from orchestrator.teams.crew import events
from orchestrator.teams.crew.definition import Crew
from orchestrator.teams.crew.flow import schedule, statuses, tasks
from orchestrator.teams.crew.flow.amendment import check_amendment
from orchestrator.teams.crew.flow.state import CrewState, FlowContext
from orchestrator.teams.crew.work import Plan, StepCallback

__all__ = ["CrewState", "check_amendment", "decide"]

# The results of members' steps, which `step_callback` is told of.
_MEMBERS_STEPS = (
    events.CrewPlanned,
    events.TaskAssigned,
    events.TaskDrafted,
    events.DelegationRequested,
    events.ReviewCompleted,
    events.VoteCast,
)


def decide(crew: Crew, state: CrewState, event: Event) -> tuple[CrewState, list[Command]]:
    flow = FlowContext(crew, state)
    if crew.step_callback and isinstance(event.data, _MEMBERS_STEPS):
        flow.deliver(StepCallback(agent="step_callback", event=event.id))

    match event.data:
        case RunStarted(seed=seed):
            _start(flow, seed)
        case RunResumed(after_failure=True):
            _resume(flow)
        case RunPaused() | RunResumed():
            flow.state.paused = isinstance(event.data, RunPaused)
        case RunAmended():
            pass
        case events.CrewPlanned():
            flow.state.planning = False
        case StepFailed(task=None, step=step, error=cause):
            flow.state.failed_plan = step
            message = f"planning failed: {cause.message}"
            flow.state.error = Failure(code=tasks.EXECUTION_FAILED, message=message)
        case (
            events.TaskFact(task=name)
            | StepFailed(task=str(name))
            | RequestAnswered(step=None, task=str(name))
            | NestedEnded(name=name)
        ) if progress := state.single_out(name):
            tasks.move_on(flow, crew.task(name), progress, event)
            state.group(crew.task(name))
        case _:
            return state, []

    if flow.state.paused:  # a result in flight still lands, but nothing starts or ends
        statuses.announce(flow)
    elif not flow.state.ended:
        schedule.start_what_can_start(flow)
        statuses.announce(flow)
        schedule.end_if_idle(flow)
    return flow.state, flow.commands


def _start(flow: FlowContext, seed: str) -> None:
    flow.state.seed = seed
    flow.emit(events.CrewStarted())
    if flow.crew.planning_model:
        flow.state.planning = True
        flow.start(Plan(agent="planner"))


def _resume(flow: FlowContext) -> None:
    state = flow.state
    state.resumed |= state.failed
    state.failed, state.cancelled, state.error, state.ended = {}, [], None, False
    if state.failed_plan is not None:
        state.planning = flow.crew.planning_model is not None
        if state.planning:
            flow.retry(state.failed_plan, None)
        state.failed_plan = None
