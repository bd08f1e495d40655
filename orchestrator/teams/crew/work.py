"""The kinds of step in a crew."""

from orchestrator.core.commands import Work


class Plan(Work):
    type = "crew:plan"


class TaskWork(Work):
    task: str


class Assign(TaskWork):
    type = "crew:assign"


class DoTask(TaskWork):
    type = "crew:task"
    shows_replies = True
    may_delegate: bool = False
    refused: bool = False
    """It has asked to delegate, and has been told no."""


class DoItems(TaskWork):
    """Run a child for each item of a task with `for_each`."""

    type = "crew:items"
    restarts_when_amended = True


class ChooseDelegate(TaskWork):
    type = "crew:choose_delegate"
    candidates: tuple[str, ...]


class ReviewDraft(TaskWork):
    type = "crew:review"
    draft: int


class CastVote(TaskWork):
    type = "crew:vote"
    round: int
    drafts: tuple[int, ...]


class BriefTeam(TaskWork):
    type = "crew:brief_team"


class CollectFromTeam(TaskWork):
    type = "crew:collect"
    child: int


class WriteOutput(TaskWork):
    type = "crew:write_output"
    draft: int


class Remember(TaskWork):
    type = "crew:remember"
    keeps_memory = True
    draft: int


class StepCallback(Work):
    type = "crew:step_callback"
    event: int


class TaskCallback(Work):
    type = "crew:task_callback"
    completed: str
