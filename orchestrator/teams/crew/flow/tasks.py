"""The life of one task, which is assigned, drafted, reviewed, confirmed and then saved."""

from orchestrator.core.children import CHILD_FAILED
from orchestrator.core.commands import Nest, ResumeNested
from orchestrator.core.definitions.agent import Agent
from orchestrator.core.errors import StepError
from orchestrator.core.events import Event, NestedEnded, StepFailed
from orchestrator.core.requests import RequestAnswered
from orchestrator.teams.crew import best_match, events, work
from orchestrator.teams.crew.definition import Crew
from orchestrator.teams.crew.flow import completion, consensus, delegation, drafts, review
from orchestrator.teams.crew.flow.state import FlowContext, TaskProgress
from orchestrator.teams.crew.task import Task

EXECUTION_FAILED = "CREW_TASK_EXECUTION_FAILED"
_CREW_CODES = {
    "STEP_TIMEOUT": "CREW_TIMEOUT",
    "MAX_ITERATIONS_EXCEEDED": "CREW_MAX_ITERATIONS_EXCEEDED",
    "CREW_DELEGATION_FAILED": "CREW_DELEGATION_FAILED",
}
_CODES_OF_ITEMS = (CHILD_FAILED, "CREW_NOT_A_LIST", "TOO_MANY_ITEMS")


def begin(flow: FlowContext, task: Task) -> None:
    crew, earlier = flow.crew, flow.state.resumed.pop(task.name, None)
    if earlier is not None and not is_reassigned(crew, task, earlier):
        flow.state.active[task.name] = earlier
        _resume(flow, task, earlier)
        return

    progress = flow.state.active[task.name] = TaskProgress(named=task.member)
    if task.for_each:
        progress.for_each, doer = task.for_each, task.team.name if task.team else task.member
        flow.emit(events.TaskStarted(task=task.name, agent=doer))
        flow.start(work.DoItems(task=task.name, agent=doer or crew.name))
        return

    manager = crew.find_manager()
    if task.member is not None:
        flow.give(progress, task.member)
    elif (
        task.team is None and crew.process == "hierarchical" and manager and crew.has_model(manager)
    ):
        progress.phase = "assigning"
        flow.emit(events.TaskStarted(task=task.name))
        flow.start(work.Assign(task=task.name, agent=manager.name))
        return
    elif task.team is None and crew.process != "consensus":
        flow.give(progress, _assign_best_match(flow, task, crew.candidates(task)))
    flow.emit(
        events.TaskStarted(task=task.name, agent=task.team.name if task.team else progress.holder)
    )
    drafts.ask_for_draft(flow, task, progress)


def is_reassigned(crew: Crew, task: Task, progress: TaskProgress) -> bool:
    """Whether an amendment has given a failed task to someone else, who then starts afresh."""
    if task.for_each or progress.for_each:  # the items that have completed stand, if they can
        return task.for_each != progress.for_each
    left = progress.holder not in (None, *(member.name for member in crew.members))
    return left or task.member not in (None, progress.named, progress.holder)


def move_on(flow: FlowContext, task: Task, progress: TaskProgress, event: Event) -> None:
    match event.data:
        case events.TaskAssigned(agent=member):
            _assigned(flow, task, progress, member)
        case events.TeamBriefed(prompt=prompt):
            flow.commands.append(Nest(task.name, prompt, event.id))
        case NestedEnded(child=child, error=None) if task.team:
            flow.start(work.CollectFromTeam(task=task.name, agent=task.team.name, child=child))
        case NestedEnded(child=child, error=error) if error:
            progress.failed_child = child
            flow.fail(task, EXECUTION_FAILED, error.message)
        case events.OutputRefused(reason=reason, code=code):
            _misfit(flow, task, progress, reason, code or EXECUTION_FAILED)
        case events.TaskDrafted() | events.VoteCast() | StepFailed() if progress.awaited:
            if winner := consensus.record(flow, task, progress, event):
                review.drafted(flow, task, progress, winner.draft, winner.author)
        case events.TaskDrafted(agent=author) if progress.for_each:
            progress.draft, progress.author = event.id, author
            completion.keep(flow, task, progress)
        case events.TaskDrafted(agent=author):
            review.drafted(flow, task, progress, event.id, author)
        case events.DelegationRequested() as request:
            delegation.consider(flow, task, progress, request)
        case events.DelegateChosen(to=member):
            delegation.chosen(flow, task, progress, member)
        case events.ReviewCompleted() as verdict:
            review.judged(flow, task, progress, verdict)
        case RequestAnswered() as answer:
            review.answered(flow, task, progress, answer)
        case events.OutputWritten() | events.OutputWithheld():
            completion.remember(flow, task, progress)
        case events.TaskRemembered() | events.MemoryWithheld():
            completion.complete(flow, task, progress)
        case StepFailed(error=cause) if progress.phase == "delegating":
            delegation.refuse(flow, task, progress, "strategy_failed", f"choosing failed: {cause}")
        case StepFailed() as failure:
            _out_of_attempts(flow, task, progress, failure)


def _assigned(flow: FlowContext, task: Task, progress: TaskProgress, member: str) -> None:
    able = flow.crew.able_members(task)
    if member not in [agent.name for agent in able]:  # an amendment came between
        member = _assign_best_match(flow, task, able or flow.crew.members)
    flow.give(progress, member)
    drafts.ask_for_draft(flow, task, progress)


def _assign_best_match(flow: FlowContext, task: Task, candidates: list[Agent]) -> str:
    member, why = best_match.best_match(best_match.text_of(task), candidates, flow.load)
    flow.emit(events.TaskAssigned(task=task.name, agent=member.name, reason=why))
    return member.name


def _misfit(flow: FlowContext, task: Task, progress: TaskProgress, reason: str, code: str) -> None:
    progress.misfits += 1
    if progress.misfits <= flow.crew.max_retries:
        drafts.ask_for_draft(flow, task, progress)
    else:
        flow.fail(task, code, f"its team's output does not fit: {reason}")


def _out_of_attempts(
    flow: FlowContext, task: Task, progress: TaskProgress, failure: StepFailed
) -> None:
    progress.failed_steps = {failure.agent: failure.step}
    flow.emit(events.RetriesExhausted(task=task.name, error=failure.error))
    if progress.phase == "reviewing":
        flow.fail(task, review.FAILED, f"its review failed: {failure.error.message}")
    else:
        cause = failure.error  # its code is named, since the crew's own would hide it
        why = cause.message if cause.code == StepError.code else str(cause)
        if progress.for_each and cause.code in _CODES_OF_ITEMS:
            flow.fail(task, cause.code, cause.message)
        else:
            flow.fail(task, _CREW_CODES.get(cause.code, EXECUTION_FAILED), why)


def _resume(flow: FlowContext, task: Task, progress: TaskProgress) -> None:
    flow.emit(events.TaskResumed(task=task.name))
    steps, child = progress.failed_steps, progress.failed_child
    progress.failed_steps, progress.failed_child, progress.misfits = {}, None, 0
    if progress.phase == "reviewing":
        progress.reviews = 0
    if child is not None:
        flow.commands.append(ResumeNested(child))
    elif progress.phase == "voting":
        consensus.vote_again(flow, task, progress)
    elif steps and progress.phase == "reviewing":
        review.again(flow, task, progress, *steps.values())
    elif steps:
        progress.awaited = list(steps) if progress.phase == "proposing" else []
        for step in steps.values():
            flow.retry(step, task)
    else:  # its draft was turned down
        drafts.ask_for_draft(flow, task, progress)
