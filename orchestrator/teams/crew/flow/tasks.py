"""The life of one task: assigned, drafted, reviewed, confirmed, kept."""

from orchestrator.core.commands import Nest, ResumeNested
from orchestrator.core.errors import StepError
from orchestrator.core.events import Event, NestedEnded, StepFailed
from orchestrator.core.requests import RequestAnswered
from orchestrator.teams.crew import best_match, events, work
from orchestrator.teams.crew.definition import Crew
from orchestrator.teams.crew.flow import completion, consensus, delegation, drafts, review
from orchestrator.teams.crew.flow.state import FlowContext, Job
from orchestrator.teams.crew.task import Task

EXECUTION_FAILED = "CREW_TASK_EXECUTION_FAILED"
_CREW_CODES = {
    "STEP_TIMEOUT": "CREW_TIMEOUT",
    "MAX_ITERATIONS_EXCEEDED": "CREW_MAX_ITERATIONS_EXCEEDED",
    "CREW_DELEGATION_FAILED": "CREW_DELEGATION_FAILED",
}


def begin(flow: FlowContext, task: Task) -> None:
    crew, earlier = flow.crew, flow.state.resumed.pop(task.name, None)
    if earlier is not None and not is_reassigned(crew, task, earlier):
        flow.state.active[task.name] = earlier
        _resume(flow, task, earlier)
        return

    job = flow.state.active[task.name] = Job(named=task.member)
    manager = crew.find_manager()
    if task.member is not None:
        flow.give(job, task.member)
    elif (
        task.team is None and crew.process == "hierarchical" and manager and crew.has_model(manager)
    ):
        job.phase = "assigning"
        flow.emit(events.TaskStarted(task=task.name))
        flow.start(work.Assign(task=task.name, agent=manager.name))
        return
    elif task.team is None and crew.process != "consensus":
        member, why = best_match.best_match(
            best_match.text_of(task), crew.candidates(task), flow.load
        )
        flow.emit(events.TaskAssigned(task=task.name, agent=member.name, reason=why))
        flow.give(job, member.name)
    flow.emit(events.TaskStarted(task=task.name, agent=task.team.name if task.team else job.holder))
    drafts.ask_for_draft(flow, task, job)


def is_reassigned(crew: Crew, task: Task, job: Job) -> bool:
    """Whether an amendment has given a failed task to someone else, who then starts afresh."""
    left = job.holder is not None and all(member.name != job.holder for member in crew.members)
    return left or task.member not in (None, job.named, job.holder)


def move_on(flow: FlowContext, task: Task, job: Job, event: Event) -> None:
    match event.data:
        case events.TaskAssigned(agent=member):
            _assigned(flow, task, job, member)
        case events.TeamBriefed(prompt=prompt):
            flow.commands.append(Nest(task.name, prompt, event.id))
        case NestedEnded(child=child, error=None) if task.team:
            flow.start(work.CollectFromTeam(task=task.name, agent=task.team.name, child=child))
        case NestedEnded(child=child, error=error) if error:
            job.failed_child = child
            flow.fail(task, EXECUTION_FAILED, error.message)
        case events.OutputRefused(reason=reason, code=code):
            _misfit(flow, task, job, reason, code or EXECUTION_FAILED)
        case events.TaskDrafted() | events.VoteCast() | StepFailed() if job.awaited:
            if winner := consensus.hear(flow, task, job, event):
                review.drafted(flow, task, job, winner.draft, winner.author)
        case events.TaskDrafted(agent=author):
            review.drafted(flow, task, job, event.id, author)
        case events.DelegationRequested() as request:
            delegation.consider(flow, task, job, request)
        case events.DelegateChosen(to=member):
            delegation.chosen(flow, task, job, member)
        case events.ReviewCompleted() as verdict:
            review.judged(flow, task, job, verdict)
        case RequestAnswered() as answer:
            review.answered(flow, task, job, answer)
        case events.OutputWritten() | events.OutputWithheld():
            completion.remember(flow, task, job)
        case events.TaskRemembered() | events.MemoryWithheld():
            completion.complete(flow, task, job)
        case StepFailed(error=cause) if job.phase == "delegating":
            delegation.refuse(flow, task, job, "strategy_failed", f"choosing failed: {cause}")
        case StepFailed() as failure:
            _out_of_attempts(flow, task, job, failure)


def _assigned(flow: FlowContext, task: Task, job: Job, member: str) -> None:
    able = flow.crew.able_members(task)
    if member not in [agent.name for agent in able]:  # an amendment came between
        chosen, why = best_match.best_match(
            best_match.text_of(task), able or flow.crew.members, flow.load
        )
        member = chosen.name
        flow.emit(events.TaskAssigned(task=task.name, agent=member, reason=why))
    flow.give(job, member)
    drafts.ask_for_draft(flow, task, job)


def _misfit(flow: FlowContext, task: Task, job: Job, reason: str, code: str) -> None:
    job.misfits += 1
    if job.misfits <= flow.crew.max_retries:
        drafts.ask_for_draft(flow, task, job)
    else:
        flow.fail(task, code, f"its team's output does not fit: {reason}")


def _out_of_attempts(flow: FlowContext, task: Task, job: Job, failure: StepFailed) -> None:
    job.failed_steps = {failure.agent: failure.step}
    flow.emit(events.RetriesExhausted(task=task.name, error=failure.error))
    if job.phase == "reviewing":
        flow.fail(task, review.FAILED, f"its review failed: {failure.error.message}")
    else:
        cause = failure.error  # its code is named, since the crew's own would hide it
        why = cause.message if cause.code == StepError.code else str(cause)
        flow.fail(task, _CREW_CODES.get(cause.code, EXECUTION_FAILED), why)


def _resume(flow: FlowContext, task: Task, job: Job) -> None:
    flow.emit(events.TaskResumed(task=task.name))
    steps, child = job.failed_steps, job.failed_child
    job.failed_steps, job.failed_child, job.misfits = {}, None, 0
    if job.phase == "reviewing":
        job.reviews = 0
    if child is not None:
        flow.commands.append(ResumeNested(child))
    elif job.phase == "voting":
        consensus.vote_again(flow, task, job)
    elif steps and job.phase == "reviewing":
        review.again(flow, task, job, *steps.values())
    elif steps:
        job.awaited = list(steps) if job.phase == "proposing" else []
        for step in steps.values():
            flow.retry(step, task)
    else:  # its draft was turned down
        drafts.ask_for_draft(flow, task, job)
