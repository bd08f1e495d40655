"""What each kind of step in a crew does."""

from collections.abc import Callable
from typing import Any

from orchestrator.core.commands import Work
from orchestrator.core.events import Fact
from orchestrator.core.step import Step
from orchestrator.teams.crew import work
from orchestrator.teams.crew.definition import Crew
from orchestrator.teams.crew.steps import callbacks, files, judging, managing, memory, working

_PERFORMERS: dict[type[Work], Callable[[Crew, Any, Step], Fact | list[Fact]]] = {
    work.Plan: managing.plan,
    work.Assign: managing.assign_task,
    work.ChooseDelegate: managing.choose_delegate,
    work.DoTask: working.do_task,
    work.BriefTeam: working.brief_team,
    work.CollectFromTeam: working.collect_from_team,
    work.ReviewDraft: judging.review,
    work.CastVote: judging.vote,
    work.WriteOutput: files.write_output,
    work.Remember: memory.remember,
    work.StepCallback: callbacks.after_step,
    work.TaskCallback: callbacks.after_task,
}


def perform(crew: Crew, job: Work, step: Step) -> Fact | list[Fact]:
    return _PERFORMERS[type(job)](crew, job, step)
