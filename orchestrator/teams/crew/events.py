"""What a crew's log holds. An output is stored once, in its draft; other events point there."""

from collections.abc import Sequence
from typing import Any, Literal

from orchestrator.core import jsontext
from orchestrator.core.events import Event, Fact, Failure, event_at
from orchestrator.core.memo import once_per_object
from orchestrator.core.result import MemberStatus, ReviewOutcome

Shortenable = Literal["outputs", "own tasks", "tool calls", "memories"]


class CrewStarted(Fact):
    type = "crew:started"


class CrewPlanned(Fact):
    type = "crew:planned"
    plan: str

    def describe(self) -> str:
        return self.plan


class CrewCompleted(Fact):
    type = "crew:completed"
    last_task: str
    """The task whose output is the crew's."""


class CrewFailed(Fact):
    type = "crew:error"
    error: Failure


class MemberStatusChanged(Fact):
    type = "member:status_changed"
    agent: str
    status: MemberStatus

    def describe(self) -> str:
        return f"{self.agent} is {self.status}"


class ContextShortened(Fact):
    """A prompt, or a memory, had no room for all of something."""

    type = "context:shortened"
    task: str
    what: Shortenable
    shortened: tuple[str, ...] = ()
    omitted: tuple[str, ...] = ()
    more: int = 0
    """How many others were shortened or omitted. Only the newest hundred of each are named."""

    def describe(self) -> str:
        kinds = (("shortened", self.shortened), ("left out", self.omitted))
        cuts = "; ".join(f"{verb} {', '.join(names)}" for verb, names in kinds if names)
        more = f"; and {self.more:,} more" if self.more else ""
        return f"{self.task}: the {self.what} don't all fit: {cuts}{more}"


class TaskFact(Fact):
    task: str

    def describe(self) -> str:
        return f"{self.task}: {detail}" if (detail := self.detail()) else self.task

    def detail(self) -> str:
        return ""


class TaskStarted(TaskFact):
    type = "task:started"
    agent: str | None = None
    """The member who has it, or None while the manager chooses and in consensus."""

    def detail(self) -> str:
        return f"by {self.agent}" if self.agent else ""


class TaskAssigned(TaskFact):
    type = "task:assigned"
    agent: str
    reason: str

    def detail(self) -> str:
        return f"to {self.agent} ({self.reason})"


class TaskResumed(TaskFact):
    type = "task:resumed"


class TeamBriefed(TaskFact):
    type = "task:briefed"
    prompt: str

    def text(self) -> str:
        return self.prompt


class OutputRefused(TaskFact):
    """What a nested team gave is not of the task's type, or is no whole answer."""

    type = "task:output_refused"
    reason: str
    code: str | None = None
    """What the task fails with if its team never does better, in place of the general code."""

    def detail(self) -> str:
        return self.reason


class TaskDrafted(TaskFact):
    type = "task:drafted"
    is_quoted = True
    agent: str
    output: Any
    raw: str | None = None
    """The output as it was written, where that differs from `output`."""
    iterations: int = 1

    @once_per_object  # every later task's prompt asks for it
    def text(self) -> str:
        return jsontext.as_text(self.output)

    def detail(self) -> str:
        return self.text()


class OutputWritten(TaskFact):
    type = "task:output_written"
    file: str

    def detail(self) -> str:
        return self.file


class TaskRemembered(TaskFact):
    type = "task:remembered"


class OutputWithheld(TaskFact):
    type = "task:output_withheld"
    file: str

    def detail(self) -> str:
        return f"a real run would write {self.file}"


class MemoryWithheld(TaskFact):
    type = "task:memory_withheld"
    scope: str

    def detail(self) -> str:
        return f"a real run would keep this in the memory {self.scope!r}"


class TaskEscalated(TaskFact):
    type = "task:escalated"
    agent: str

    def detail(self) -> str:
        return f"to {self.agent}"


class TaskDelegated(TaskFact):
    type = "task:delegated"
    agent: str
    chain: tuple[str, ...]

    def detail(self) -> str:
        return " -> ".join(self.chain)


class TaskCompleted(TaskFact):
    type = "task:completed"
    agent: str
    draft: int
    """The id of the `task:drafted` event that has the output."""
    review_outcome: ReviewOutcome | None = None


class TaskStopped(TaskFact):
    error: Failure

    def detail(self) -> str:
        return str(self.error)


class RetriesExhausted(TaskStopped):
    type = "task:retry_exhausted"


class TaskFailed(TaskStopped):
    type = "task:failed"


class TaskCancelled(TaskStopped):
    type = "task:cancelled"


class DelegationRequested(TaskFact):
    type = "delegation:requested"
    agent: str
    reason: str = ""
    to: str | None = None

    def detail(self) -> str:
        return f"{self.agent} asks for {self.to or 'anyone'} ({self.reason})"


class DelegateChosen(TaskFact):
    type = "delegation:chosen"
    to: str | None = None

    def detail(self) -> str:
        return self.to or "nobody"


class DelegationAccepted(TaskFact):
    type = "delegation:accepted"
    agent: str
    to: str

    def detail(self) -> str:
        return f"from {self.agent} to {self.to}"


class DelegationRejected(TaskFact):
    type = "delegation:rejected"
    agent: str
    code: str
    reason: str

    def detail(self) -> str:
        return self.reason


class ReviewRequested(TaskFact):
    type = "review:requested"
    reviewer: str

    def detail(self) -> str:
        return f"of {self.reviewer}"


class ReviewCompleted(TaskFact):
    type = "review:completed"
    reviewer: str
    decision: str
    feedback: str = ""
    score: float | None = None

    def detail(self) -> str:
        return f"{self.decision}, by {self.reviewer}. {self.feedback}".strip()


class VoteOpened(TaskFact):
    type = "vote:opened"
    round: int
    drafts: tuple[int, ...]

    def detail(self) -> str:
        return f"round {self.round}, {len(self.drafts)} candidates"


class VoteCast(TaskFact):
    type = "vote:cast"
    agent: str
    round: int
    draft: int
    reason: str = ""

    def detail(self) -> str:
        return f"{self.agent} votes. {self.reason}".strip()


def draft_at(log: Sequence[Event], event_id: int) -> TaskDrafted:
    draft = event_at(log, event_id).data
    assert isinstance(draft, TaskDrafted)
    return draft
