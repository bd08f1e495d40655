"""The crew as a kind of team."""

from dataclasses import replace

from orchestrator.core.kind import Kind, ProgressMeter
from orchestrator.core.requests import Question
from orchestrator.teams.crew import events, flow, questions, report, steps
from orchestrator.teams.crew.definition import Crew
from orchestrator.teams.crew.item_crew import ItemCrew


def _when_exhausted(crew: Crew, state: flow.CrewState, question: Question) -> str | None:
    assert question.task is not None
    progress = state.under_way().get(question.task)
    review = crew.review_of(crew.task(question.task))
    is_last = progress and review and progress.reviews + 1 >= review.max_iterations
    return review.on_exhausted if review and is_last else None


CREW: Kind[Crew, flow.CrewState] = Kind(
    definition=Crew,
    state=flow.CrewState,
    decide=flow.decide,
    perform=steps.perform,
    report=report.report,
    progress=ProgressMeter("task", events.TaskCompleted, total=lambda crew: len(crew.tasks)),
    needs_task=lambda crew: not crew.tasks,
    with_tasks=lambda crew, tasks: crew.replace(tasks=tasks),
    converses=True,
    output_at=report.output_at,
    check_amendment=flow.check_amendment,
    transcript_events=[
        events.CrewPlanned,
        events.ContextShortened,
        events.TaskAssigned,
        events.TaskDrafted,
        events.OutputWithheld,
        events.MemoryWithheld,
        events.TaskEscalated,
        events.TaskDelegated,
        events.TaskFailed,
        events.ReviewCompleted,
        events.VoteCast,
    ],
    quiet_events=[
        events.CrewStarted,
        events.CrewCompleted,
        events.CrewFailed,
        events.MemberStatusChanged,
        events.TeamBriefed,
        events.DelegationAccepted,
    ],
    purpose_of=questions.purpose_of,
    when_exhausted=_when_exhausted,
)

CREW_ITEM = replace(CREW, definition=ItemCrew)
