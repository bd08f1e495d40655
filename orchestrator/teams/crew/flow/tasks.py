"""The life of one task: assigned, drafted, reviewed, confirmed, kept."""

from orchestrator.core.commands import Nest, ResumeNested
from orchestrator.core.errors import StepError
from orchestrator.core.events import Event, NestedEnded, StepFailed
from orchestrator.core.requests import RequestAnswered
from orchestrator.teams.crew import events, matching, work
from orchestrator.teams.crew.definition import Crew
from orchestrator.teams.crew.flow import consensus, delegation, drafting, keeping, review
from orchestrator.teams.crew.flow.state import Board, Job
from orchestrator.teams.crew.task import Task

EXECUTION_FAILED = "CREW_TASK_EXECUTION_FAILED"
_CREW_CODES = {
    "STEP_TIMEOUT": "CREW_TIMEOUT",
    "MAX_ITERATIONS_EXCEEDED": "CREW_MAX_ITERATIONS_EXCEEDED",
    "CREW_DELEGATION_FAILED": "CREW_DELEGATION_FAILED",
}


def begin(board: Board, task: Task) -> None:
    crew, earlier = board.crew, board.state.resumed.pop(task.name, None)
    if earlier is not None and not is_reassigned(crew, task, earlier):
        board.state.active[task.name] = earlier
        _resume(board, task, earlier)
        return

    job = board.state.active[task.name] = Job(named=task.member)
    manager = crew.find_manager()
    if task.member is not None:
        board.give(job, task.member)
    elif (
        task.team is None and crew.process == "hierarchical" and manager and crew.has_model(manager)
    ):
        job.phase = "assigning"
        board.emit(events.TaskStarted(task=task.name))
        board.start(work.Assign(task=task.name, agent=manager.name))
        return
    elif task.team is None and crew.process != "consensus":
        member, why = matching.best_match(matching.text_of(task), crew.candidates(task), board.load)
        board.emit(events.TaskAssigned(task=task.name, agent=member.name, reason=why))
        board.give(job, member.name)
    board.emit(
        events.TaskStarted(task=task.name, agent=task.team.name if task.team else job.holder)
    )
    drafting.ask_for_draft(board, task, job)


def is_reassigned(crew: Crew, task: Task, job: Job) -> bool:
    """Whether an amendment has given a failed task to someone else, who then starts afresh."""
    left = job.holder is not None and all(member.name != job.holder for member in crew.members)
    return left or task.member not in (None, job.named, job.holder)


def move_on(board: Board, task: Task, job: Job, event: Event) -> None:
    match event.data:
        case events.TaskAssigned(agent=member):
            _assigned(board, task, job, member)
        case events.TeamBriefed(prompt=prompt):
            board.commands.append(Nest(task.name, prompt, event.id))
        case NestedEnded(child=child, error=None) if task.team:
            board.start(work.CollectFromTeam(task=task.name, agent=task.team.name, child=child))
        case NestedEnded(child=child, error=error) if error:
            job.failed_child = child
            board.fail(task, EXECUTION_FAILED, error.message)
        case events.OutputRefused(reason=reason, code=code):
            _misfit(board, task, job, reason, code or EXECUTION_FAILED)
        case events.TaskDrafted() | events.VoteCast() | StepFailed() if job.awaited:
            if winner := consensus.hear(board, task, job, event):
                review.drafted(board, task, job, winner.draft, winner.author)
        case events.TaskDrafted(agent=author):
            review.drafted(board, task, job, event.id, author)
        case events.DelegationRequested() as request:
            delegation.consider(board, task, job, request)
        case events.DelegateChosen(to=member):
            delegation.chosen(board, task, job, member)
        case events.ReviewCompleted() as verdict:
            review.judged(board, task, job, verdict)
        case RequestAnswered() as answer:
            review.answered(board, task, job, answer)
        case events.OutputWritten() | events.OutputWithheld():
            keeping.remember(board, task, job)
        case events.TaskRemembered() | events.MemoryWithheld():
            keeping.complete(board, task, job)
        case StepFailed(error=cause) if job.phase == "delegating":
            delegation.refuse(board, task, job, "strategy_failed", f"choosing failed: {cause}")
        case StepFailed() as failure:
            _out_of_attempts(board, task, job, failure)


def _assigned(board: Board, task: Task, job: Job, member: str) -> None:
    able = board.crew.able_members(task)
    if member not in [agent.name for agent in able]:  # an amendment came between
        chosen, why = matching.best_match(
            matching.text_of(task), able or board.crew.members, board.load
        )
        member = chosen.name
        board.emit(events.TaskAssigned(task=task.name, agent=member, reason=why))
    board.give(job, member)
    drafting.ask_for_draft(board, task, job)


def _misfit(board: Board, task: Task, job: Job, reason: str, code: str) -> None:
    job.misfits += 1
    if job.misfits <= board.crew.max_retries:
        drafting.ask_for_draft(board, task, job)
    else:
        board.fail(task, code, f"its team's output does not fit: {reason}")


def _out_of_attempts(board: Board, task: Task, job: Job, failure: StepFailed) -> None:
    job.failed_steps = {failure.agent: failure.step}
    board.emit(events.RetriesExhausted(task=task.name, error=failure.error))
    if job.phase == "reviewing":
        board.fail(task, review.FAILED, f"its review failed: {failure.error.message}")
    else:
        cause = failure.error  # its code is named, since the crew's own would hide it
        why = cause.message if cause.code == StepError.code else str(cause)
        board.fail(task, _CREW_CODES.get(cause.code, EXECUTION_FAILED), why)


def _resume(board: Board, task: Task, job: Job) -> None:
    board.emit(events.TaskResumed(task=task.name))
    steps, child = job.failed_steps, job.failed_child
    job.failed_steps, job.failed_child, job.misfits = {}, None, 0
    if job.phase == "reviewing":
        job.reviews = 0
    if child is not None:
        board.commands.append(ResumeNested(child))
    elif job.phase == "voting":
        consensus.vote_again(board, task, job)
    elif steps and job.phase == "reviewing":
        review.again(board, task, job, *steps.values())
    elif steps:
        job.awaited = list(steps) if job.phase == "proposing" else []
        for step in steps.values():
            board.retry(step, task)
    else:  # its draft was turned down
        drafting.ask_for_draft(board, task, job)
