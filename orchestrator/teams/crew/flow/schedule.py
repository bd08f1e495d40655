"""Which tasks start, and when the crew ends."""

from collections.abc import Iterator
from itertools import chain

from orchestrator.core.commands import Finish
from orchestrator.core.events import Failure
from orchestrator.teams.crew import events
from orchestrator.teams.crew.flow import tasks
from orchestrator.teams.crew.flow.state import FlowContext
from orchestrator.teams.crew.task import Task


def start_what_can_start(flow: FlowContext) -> None:
    crew, state = flow.crew, flow.state
    if state.planning or (state.error and not crew.continue_on_failure):
        return
    _cancel_dependants_of_failures(flow)
    alone = not all(crew.task(name).async_execution for name in state.active)
    for task in _in_order(flow, _ready(flow)):
        full = len(state.active) >= (crew.max_parallel or len(crew.tasks))
        if state.active and (alone or full or not task.async_execution):
            return
        alone = not task.async_execution
        tasks.begin(flow, task)


def end_if_idle(flow: FlowContext) -> None:
    state = flow.state
    if state.active or (state.planning and state.failed_plan is None):
        return
    state.ended = True
    if state.error:
        flow.emit(events.CrewFailed(error=state.error))
    else:
        flow.emit(events.CrewCompleted(last_task=flow.crew.tasks[-1].name))
    flow.commands.append(Finish(state.error))


def _pending(flow: FlowContext) -> Iterator[Task]:
    state = flow.state
    begun = {*state.completed, *state.active, *state.failed, *state.cancelled}
    return (task for task in flow.crew.tasks if task.name not in begun)


def _ready(flow: FlowContext) -> Iterator[Task]:
    """Yield the tasks that could start. It is lazy, as a sequential crew needs only the first."""
    completed, needs = set(flow.state.completed), flow.crew.prerequisites
    return (task for task in _pending(flow) if completed.issuperset(needs(task)))


def _in_order(flow: FlowContext, ready: Iterator[Task]) -> Iterator[Task]:
    """Keep the list's order, except under a manager and among async tasks at the front.

    Those go by priority.
    """
    free, rest = [], ready
    for task in ready:
        if not (task.async_execution or flow.crew.process == "hierarchical"):
            rest = chain([task], ready)
            break
        free.append(task)
    return chain(sorted(free, key=lambda task: -flow.crew.weight(task)), rest)


def _cancel_dependants_of_failures(flow: FlowContext) -> None:
    state, needs = flow.state, flow.crew.prerequisites
    unmet = {*state.failed, *state.cancelled}
    while unmet and (doomed := [t for t in _pending(flow) if unmet.intersection(needs(t))]):
        for task in doomed:
            cause = next(name for name in needs(task) if name in unmet)
            message = f"it depends on {cause!r}, which did not complete."
            error = Failure(code="CREW_DEPENDENCY_NOT_MET", message=message)
            flow.emit(events.TaskCancelled(task=task.name, error=error))
            state.cancelled.append(task.name)
            unmet.add(task.name)
