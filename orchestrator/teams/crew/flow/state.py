"""Where a crew stands, and the board on which its flow makes one decision."""

from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel, Field

from orchestrator.core.commands import Command, Emit, RetryStep, StartStep, Work
from orchestrator.core.definitions.definition import seconds
from orchestrator.core.events import Fact, Failure
from orchestrator.core.result import MemberStatus, ReviewOutcome
from orchestrator.teams.crew.definition import Crew
from orchestrator.teams.crew.events import TaskFailed
from orchestrator.teams.crew.task import Task

Phase = Literal[
    "assigning",
    "working",
    "nested",
    "delegating",
    "proposing",
    "voting",
    "reviewing",
    "confirming",
    "keeping",
]


class Proposal(BaseModel):
    draft: int
    author: str
    backers: int = 0
    votes: int = 0


class Job(BaseModel):
    """A task that has started and not completed."""

    phase: Phase = "working"
    holder: str | None = None
    """The member who has it. None for a nested team, and for a whole crew in consensus."""
    named: str | None = None
    """The member that the task named when it started."""
    chain: list[str] = Field(default_factory=list)
    escalated: bool = False
    draft: int = 0
    author: str = ""
    reviewer: str | None = None
    reviews: int = 0
    review_outcome: ReviewOutcome | None = None
    misfits: int = 0
    """Outputs of a nested team that were not of the task's type."""

    # Consensus
    proposals: dict[str, Proposal] = Field(default_factory=dict)
    """By a digest of the answer, so that equal answers are one."""
    awaited: list[str] = Field(default_factory=list)
    round: int = 0
    cause: Failure | None = None

    # What `resume` is to try again
    failed_steps: dict[str, int] = Field(default_factory=dict)
    failed_child: int | None = None


class CrewState(BaseModel):
    seed: str = ""
    paused: bool = False
    planning: bool = False
    failed_plan: int | None = None
    active: dict[str, Job] = Field(default_factory=dict)
    failed: dict[str, Job] = Field(default_factory=dict)
    resumed: dict[str, Job] = Field(default_factory=dict)
    """Failed before the last resume, and waiting for their turn."""
    completed: list[str] = Field(default_factory=list)
    cancelled: list[str] = Field(default_factory=list)
    error: Failure | None = None
    ended: bool = False
    given: dict[str, int] = Field(default_factory=dict)
    """How many tasks each member has had."""
    statuses: dict[str, MemberStatus] = Field(default_factory=dict)


@dataclass
class FlowContext:
    crew: Crew
    state: CrewState
    commands: list[Command] = field(default_factory=list)

    def emit(self, fact: Fact) -> None:
        self.commands.append(Emit(fact))

    def start(
        self, work: Work, *, retries: int | None = None, timeout: float | None = None
    ) -> None:
        """Start a step, with the limits of its task unless others are given."""
        usual = self._limits(self.crew.task(work.task) if work.task else None, timeout)
        self.commands.append(StartStep(work, usual[0] if retries is None else retries, usual[1]))

    def retry(self, step: int, task: Task | None, *, timeout: float | None = None) -> None:
        self.commands.append(RetryStep(step, *self._limits(task, timeout)))

    def deliver(self, callback: Work) -> None:
        self.commands.append(StartStep(callback, *self._limits(None, None), delivery=True))

    def give(self, job: Job, member: str) -> None:
        job.holder = member
        self.state.given[member] = self.state.given.get(member, 0) + 1

    def load(self, member: str) -> tuple[int, int]:
        """The tasks that a member has now, and those that it has had."""
        now = sum(job.holder == member for job in self.state.active.values())
        return now, self.state.given.get(member, 0)

    def fail(self, task: Task, code: str, why: str) -> None:
        self.state.failed[task.name] = self.state.active.pop(task.name)
        self.state.error = Failure(code=code, message=f"task {task.name!r} failed: {why}")
        self.emit(TaskFailed(task=task.name, error=self.state.error))

    def _limits(self, task: Task | None, timeout: float | None) -> tuple[int, float]:
        own = task.max_retries if task else None
        timeout = timeout or seconds((task and task.timeout) or self.crew.step_timeout)
        return self.crew.max_retries if own is None else own, timeout
