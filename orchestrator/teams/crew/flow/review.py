"""Judging a draft: by its reviewer, and then by a person if the task asks for one."""

from orchestrator.core.commands import Ask
from orchestrator.core.definitions.definition import seconds
from orchestrator.core.messages import USER
from orchestrator.core.requests import RequestAnswered
from orchestrator.core.result import ReviewOutcome
from orchestrator.teams.crew import events, questions, work
from orchestrator.teams.crew.checks import NO_AVAILABLE_MEMBER
from orchestrator.teams.crew.flow import completion, drafts
from orchestrator.teams.crew.flow.state import FlowContext, TaskProgress
from orchestrator.teams.crew.options import Review, Verdict
from orchestrator.teams.crew.task import Task
from orchestrator.teams.crew.verdicts import read_persons_answer

FAILED = "CREW_REVIEW_FAILED"


def drafted(flow: FlowContext, task: Task, progress: TaskProgress, draft: int, author: str) -> None:
    crew, review = flow.crew, flow.crew.review_of(task)
    progress.draft, progress.author = draft, author
    reviewer = crew.reviewer(review) if review else None
    progress.reviewer = reviewer.name if reviewer else None
    managers_own_work = not (task.review or crew.review) and progress.holder == progress.reviewer
    if review is None or progress.escalated or managers_own_work:
        _passed(flow, task, progress, "escalated" if progress.escalated else None)
        return

    progress.phase = "reviewing"
    name = progress.reviewer or (USER if crew.asks_a_person(review) else "strategy")
    flow.emit(events.ReviewRequested(task=task.name, reviewer=name))
    if crew.asks_a_person(review):
        question = questions.review(task.name)
        flow.commands.append(Ask(question, draft, task.deadline, review.criteria))
    else:
        judging = work.ReviewDraft(task=task.name, agent=name, draft=draft)
        flow.start(judging, timeout=seconds(review.timeout))


def again(flow: FlowContext, task: Task, progress: TaskProgress, failed_step: int) -> None:
    """Go on with a review that failed, or start anew if an amendment has changed who gives it."""
    crew, review = flow.crew, flow.crew.review_of(task)
    reviewer = review and crew.reviewer(review)
    is_same_reviewer = (reviewer and reviewer.name) == progress.reviewer
    if review and not crew.asks_a_person(review) and is_same_reviewer:
        flow.retry(failed_step, task, timeout=seconds(review.timeout))
    else:
        drafted(flow, task, progress, progress.draft, progress.author)


def answered(
    flow: FlowContext, task: Task, progress: TaskProgress, answer: RequestAnswered
) -> None:
    text = answer.value or ""
    if answer.decision == "answer":
        verdict = read_persons_answer(text)
    else:
        verdict = Verdict("approved" if answer.decision == "approve" else "rejected", text)
    if progress.phase == "confirming" and verdict.decision != "approved":
        verdict = Verdict("needs_revision", verdict.feedback)
    judgement = events.ReviewCompleted(task=task.name, reviewer=USER, **vars(verdict))
    flow.emit(judgement)

    if progress.phase == "reviewing":
        judged(flow, task, progress, judgement)
    elif verdict.decision == "approved":
        completion.keep(flow, task, progress)
    else:
        progress.reviews = 0
        drafts.ask_for_draft(flow, task, progress)


def judged(
    flow: FlowContext, task: Task, progress: TaskProgress, verdict: events.ReviewCompleted
) -> None:
    review = flow.crew.review_of(task) or Review()  # an amendment may have removed it
    progress.reviews += 1
    scores_enough = verdict.score is not None and verdict.score >= review.auto_approve
    said = f" ({verdict.feedback})" if verdict.feedback else ""

    if verdict.decision == "approved":
        _passed(flow, task, progress, "approved")
    elif scores_enough and not review.require_approval:
        _passed(flow, task, progress, "auto_approved")
    elif verdict.decision == "rejected":
        flow.fail(task, FAILED, f"{verdict.reviewer} rejected it{said}.")
    elif verdict.decision == "escalate":
        _escalate(flow, task, progress)
    elif progress.reviews < review.max_iterations:
        drafts.ask_for_draft(flow, task, progress)
    elif review.on_exhausted == "accept":
        _passed(flow, task, progress, "accepted_when_exhausted")
    elif review.on_exhausted == "escalate":
        _escalate(flow, task, progress)
    else:
        flow.fail(task, FAILED, f"it was not approved in {progress.reviews} reviews{said}.")


def _escalate(flow: FlowContext, task: Task, progress: TaskProgress) -> None:
    manager = flow.crew.find_manager()
    taker = manager.name if manager else progress.reviewer
    if taker is None:
        flow.fail(task, NO_AVAILABLE_MEMBER, "it was escalated, and the crew has no manager.")
        return
    progress.escalated = True
    flow.give(progress, taker)
    flow.emit(events.TaskEscalated(task=task.name, agent=taker))
    drafts.ask_for_draft(flow, task, progress)


def _passed(
    flow: FlowContext, task: Task, progress: TaskProgress, outcome: ReviewOutcome | None
) -> None:
    progress.review_outcome = outcome
    if task.human_input:
        progress.phase = "confirming"
        flow.emit(events.ReviewRequested(task=task.name, reviewer=USER))
        flow.commands.append(Ask(questions.confirmation(task.name), progress.draft, task.deadline))
    else:
        completion.keep(flow, task, progress)
