"""Judging a draft: by its reviewer, and then by a person if the task asks for one."""

from orchestrator.core.commands import Ask
from orchestrator.core.definition import seconds
from orchestrator.core.messages import USER
from orchestrator.core.requests import RequestAnswered
from orchestrator.core.result import ReviewOutcome
from orchestrator.teams.crew import events, questions, work
from orchestrator.teams.crew.checks import NO_AVAILABLE_MEMBER
from orchestrator.teams.crew.flow import drafting, keeping
from orchestrator.teams.crew.flow.state import Board, Job
from orchestrator.teams.crew.options import Review, Verdict
from orchestrator.teams.crew.task import Task
from orchestrator.teams.crew.verdicts import read_persons_answer

FAILED = "CREW_REVIEW_FAILED"


def drafted(board: Board, task: Task, job: Job, draft: int, author: str) -> None:
    crew, review = board.crew, board.crew.review_of(task)
    job.draft, job.author = draft, author
    reviewer = crew.reviewer(review) if review else None
    job.reviewer = reviewer.name if reviewer else None
    managers_own_work = not (task.review or crew.review) and job.holder == job.reviewer
    if review is None or job.escalated or managers_own_work:
        _passed(board, task, job, "escalated" if job.escalated else None)
        return

    job.phase = "reviewing"
    name = job.reviewer or (USER if crew.asks_a_person(review) else "strategy")
    board.emit(events.ReviewRequested(task=task.name, reviewer=name))
    if crew.asks_a_person(review):
        question = questions.review(task.name)
        board.commands.append(Ask(question, draft, task.deadline, review.criteria))
    else:
        judging = work.ReviewDraft(task=task.name, agent=name, draft=draft)
        board.start(judging, timeout=seconds(review.timeout))


def again(board: Board, task: Task, job: Job, failed_step: int) -> None:
    """Go on with a review that failed, or start anew if an amendment has changed who gives it."""
    crew, review = board.crew, board.crew.review_of(task)
    reviewer = review and crew.reviewer(review)
    if review and not crew.asks_a_person(review) and (reviewer and reviewer.name) == job.reviewer:
        board.retry(failed_step, task, timeout=seconds(review.timeout))
    else:
        drafted(board, task, job, job.draft, job.author)


def answered(board: Board, task: Task, job: Job, answer: RequestAnswered) -> None:
    text = answer.value or ""
    if answer.decision == "answer":
        verdict = read_persons_answer(text)
    else:
        verdict = Verdict("approved" if answer.decision == "approve" else "rejected", text)
    if job.phase == "confirming" and verdict.decision != "approved":
        verdict = Verdict("needs_revision", verdict.feedback)
    judgement = events.ReviewCompleted(task=task.name, reviewer=USER, **vars(verdict))
    board.emit(judgement)

    if job.phase == "reviewing":
        judged(board, task, job, judgement)
    elif verdict.decision == "approved":
        keeping.keep(board, task, job)
    else:
        job.reviews = 0
        drafting.ask_for_draft(board, task, job)


def judged(board: Board, task: Task, job: Job, verdict: events.ReviewCompleted) -> None:
    review = board.crew.review_of(task) or Review()  # an amendment may have removed it
    job.reviews += 1
    scores_enough = verdict.score is not None and verdict.score >= review.auto_approve
    said = f" ({verdict.feedback})" if verdict.feedback else ""

    if verdict.decision == "approved":
        _passed(board, task, job, "approved")
    elif scores_enough and not review.require_approval:
        _passed(board, task, job, "auto_approved")
    elif verdict.decision == "rejected":
        board.fail(task, FAILED, f"{verdict.reviewer} rejected it{said}.")
    elif verdict.decision == "escalate":
        _escalate(board, task, job)
    elif job.reviews < review.max_iterations:
        drafting.ask_for_draft(board, task, job)
    elif review.on_exhausted == "accept":
        _passed(board, task, job, "accepted_when_exhausted")
    elif review.on_exhausted == "escalate":
        _escalate(board, task, job)
    else:
        board.fail(task, FAILED, f"it was not approved in {job.reviews} reviews{said}.")


def _escalate(board: Board, task: Task, job: Job) -> None:
    manager = board.crew.find_manager()
    taker = manager.name if manager else job.reviewer
    if taker is None:
        board.fail(task, NO_AVAILABLE_MEMBER, "it was escalated, and the crew has no manager.")
        return
    job.escalated = True
    board.give(job, taker)
    board.emit(events.TaskEscalated(task=task.name, agent=taker))
    drafting.ask_for_draft(board, task, job)


def _passed(board: Board, task: Task, job: Job, outcome: ReviewOutcome | None) -> None:
    job.review_outcome = outcome
    if task.human_input:
        job.phase = "confirming"
        board.emit(events.ReviewRequested(task=task.name, reviewer=USER))
        board.commands.append(Ask(questions.confirmation(task.name), job.draft, task.deadline))
    else:
        keeping.keep(board, task, job)
