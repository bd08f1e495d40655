"""What a workflow's one step does, and what its log holds beside that step's calls."""

from typing import Any

from orchestrator.core.commands import Work
from orchestrator.core.events import Fact
from orchestrator.core.jsontext import as_text


class RunFunction(Work):
    type = "workflow:function"
    shows_replies = True
    follows_amendments = True


class WorkflowStarted(Fact):
    type = "workflow:started"


class WorkflowReturned(Fact):
    type = "workflow:returned"
    output: Any = None

    def describe(self) -> str:
        return "" if self.output is None else as_text(self.output)


class WorkflowCompleted(Fact):
    """It follows the function's return at once, or else when the run is no longer paused."""

    type = "workflow:completed"
