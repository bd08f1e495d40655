"""Which tasks start, and when the crew ends."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, filterfalse

from orchestrator.core.commands import Finish
from orchestrator.core.events import Failure
from orchestrator.core.memo import once_per_object
from orchestrator.teams.crew import events
from orchestrator.teams.crew.definition import Crew
from orchestrator.teams.crew.flow import tasks
from orchestrator.teams.crew.flow.state import FlowContext


@dataclass(frozen=True)
class _Agenda:
    """What decides the order of a crew's tasks, by their names. Each event consults it."""

    weights: dict[str, float]
    """It has every task, in the order of the list."""
    needs: dict[str, Sequence[str]]
    """The prerequisites of each task that has any."""
    run_alone: set[str]


@once_per_object
def _agenda(crew: Crew) -> _Agenda:
    return _Agenda(
        weights={task.name: crew.weight(task) for task in crew.tasks},
        needs={task.name: needs for task in crew.tasks if (needs := crew.prerequisites(task))},
        run_alone={task.name for task in crew.tasks if not task.async_execution},
    )


def start_what_can_start(flow: FlowContext) -> None:
    crew, state, run_alone = flow.crew, flow.state, _agenda(flow.crew).run_alone
    if state.planning or (state.error and not crew.continue_on_failure):
        return
    _cancel_dependants_of_failures(flow)
    at_work = sum(count for _, count in state.progresses())
    most = crew.max_parallel or len(crew.tasks)
    if at_work >= most or at_work + len(state.completed) == len(crew.tasks):
        return
    if not run_alone.isdisjoint(state.under_way()):
        return
    for name in _in_order(flow, _ready(flow)):
        if at_work and name in run_alone:
            return
        tasks.begin(flow, crew.task(name))
        state.group(crew.task(name))
        at_work = sum(count for _, count in state.progresses())
        if at_work and (at_work >= most or name in run_alone):
            return


def end_if_idle(flow: FlowContext) -> None:
    state = flow.state
    if state.active or state.alike or (state.planning and state.failed_plan is None):
        return
    state.ended = True
    if state.error:
        flow.emit(events.CrewFailed(error=state.error))
    else:
        flow.emit(events.CrewCompleted(last_task=flow.crew.tasks[-1].name))
    flow.commands.append(Finish(state.error))


def _pending(flow: FlowContext) -> Iterator[str]:
    state = flow.state
    begun = {*state.completed, *state.under_way(), *state.failed, *state.cancelled}
    return filterfalse(begun.__contains__, _agenda(flow.crew).weights)


def _ready(flow: FlowContext) -> Iterator[str]:
    """Yield the tasks that could start. It is lazy, as a sequential crew needs only the first."""
    if not (needs := _agenda(flow.crew).needs):
        return _pending(flow)
    completed = set(flow.state.completed)
    return (name for name in _pending(flow) if completed.issuperset(needs.get(name, ())))


def _in_order(flow: FlowContext, ready: Iterator[str]) -> Iterator[str]:
    """Keep the list's order, except under a manager and among async tasks at the front.

    Those go by priority.
    """
    agenda, free, rest = _agenda(flow.crew), [], ready
    in_list_order = () if flow.crew.process == "hierarchical" else agenda.run_alone
    for name in ready:
        if name in in_list_order:
            rest = chain([name], ready)
            break
        free.append(name)
    return chain(sorted(free, key=agenda.weights.__getitem__, reverse=True), rest)


def _cancel_dependants_of_failures(flow: FlowContext) -> None:
    state, needs = flow.state, _agenda(flow.crew).needs
    unmet = {*state.failed, *state.cancelled}

    def is_doomed(name: str) -> bool:
        return not unmet.isdisjoint(needs.get(name, ()))

    while unmet and (doomed := list(filter(is_doomed, _pending(flow)))):
        for name in doomed:
            cause = next(needed for needed in needs[name] if needed in unmet)
            message = f"it depends on {cause!r}, which did not complete."
            error = Failure(code="CREW_DEPENDENCY_NOT_MET", message=message)
            flow.emit(events.TaskCancelled(task=name, error=error))
            state.cancelled.append(name)
            unmet.add(name)
