"""What each kind of step in a crew does."""

from collections.abc import Callable
from typing import Any

from orchestrator.core.commands import Work
from orchestrator.core.events import Fact
from orchestrator.core.step import Step
from orchestrator.teams.crew import work
from orchestrator.teams.crew.definition import Crew
from orchestrator.teams.crew.steps import (
    assignments,
    callbacks,
    drafts,
    files,
    items,
    memory,
    reviews,
)

_PERFORMERS: dict[type[Work], Callable[[Crew, Any, Step], Fact | list[Fact]]] = {
    work.Plan: assignments.plan,
    work.Assign: assignments.assign_task,
    work.ChooseDelegate: assignments.choose_delegate,
    work.DoTask: drafts.do_task,
    work.DoItems: items.do_items,
    work.BriefTeam: drafts.brief_team,
    work.CollectFromTeam: drafts.collect_from_team,
    work.ReviewDraft: reviews.review,
    work.CastVote: reviews.vote,
    work.WriteOutput: files.write_output,
    work.Remember: memory.remember,
    work.StepCallback: callbacks.after_step,
    work.TaskCallback: callbacks.after_task,
}


def perform(crew: Crew, job: Work, step: Step) -> Fact | list[Fact]:
    return _PERFORMERS[type(job)](crew, job, step)
