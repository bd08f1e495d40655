"""The stored state of a crew, and the context in which its flow handles one event."""

from collections.abc import Iterator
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

_SECONDS_TO_HAND_OUT_ITEMS = 3600.0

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
    """One distinct answer in a consensus. Its `backers` are the members who gave it."""

    draft: int
    author: str
    backers: int = 0
    votes: int = 0


class TaskProgress(BaseModel):
    """How far a task has got that has started and not completed."""

    phase: Phase = "working"
    holder: str | None = None
    """The member who has the task, or None if a nested team or the whole crew has it."""
    named: str | None = None
    """The member that the task named when it started."""
    chain: list[str] = Field(default_factory=list)
    """The members who have had the task through delegation, in order."""
    for_each: str | None = None
    """The list that the task named when it started. Its items' own runs do the rest."""
    escalated: bool = False
    draft: int = 0
    """The id of the event that holds the latest draft."""
    author: str = ""
    reviewer: str | None = None
    reviews: int = 0
    review_outcome: ReviewOutcome | None = None
    misfits: int = 0
    """How many outputs of a nested team were not of the task's type."""

    # Consensus
    proposals: dict[str, Proposal] = Field(default_factory=dict)
    """The members' answers by their digests, so that equal answers count as one."""
    awaited: list[str] = Field(default_factory=list)
    round: int = 0
    cause: Failure | None = None

    # What `resume` is to try again
    failed_steps: dict[str, int] = Field(default_factory=dict)
    failed_child: int | None = None


class Alike(BaseModel):
    """Tasks under way that have got equally far."""

    progress: TaskProgress
    tasks: list[str]


class CrewState(BaseModel):
    seed: str = ""
    paused: bool = False
    planning: bool = False
    failed_plan: int | None = None
    active: dict[str, TaskProgress] = Field(default_factory=dict)
    alike: list[Alike] = Field(default_factory=list)
    """The tasks under way that are not in `active`.

    The state is read and stored for each event, so a thousand async tasks that wait for their
    first drafts share a few records. A task is singled out while an event moves it on.
    """
    failed: dict[str, TaskProgress] = Field(default_factory=dict)
    resumed: dict[str, TaskProgress] = Field(default_factory=dict)
    """The tasks that had failed before the last resume, and now wait for their turn."""
    completed: list[str] = Field(default_factory=list)
    cancelled: list[str] = Field(default_factory=list)
    error: Failure | None = None
    ended: bool = False
    given: dict[str, int] = Field(default_factory=dict)
    """How many tasks each member has had."""
    statuses: dict[str, MemberStatus] = Field(default_factory=dict)

    def under_way(self) -> dict[str, TaskProgress]:
        """Each task under way with its progress, which must not be changed."""
        found = dict(self.active)
        for group in self.alike:
            found |= dict.fromkeys(group.tasks, group.progress)
        return found

    def progresses(self) -> Iterator[tuple[TaskProgress, int]]:
        """Each record of progress, with the number of tasks under way that have it."""
        yield from ((progress, 1) for progress in self.active.values())
        yield from ((group.progress, len(group.tasks)) for group in self.alike)

    def single_out(self, name: str) -> TaskProgress | None:
        """Put a task in `active` and return its progress, if it is under way."""
        if group := next((group for group in self.alike if name in group.tasks), None):
            group.tasks.remove(name)
            self.alike = [group for group in self.alike if group.tasks]
            self.active[name] = group.progress.model_copy(deep=True)
        return self.active.get(name)

    def group(self, task: Task) -> None:
        """Move a task from `active` to those that are like it, if there can be any."""
        progress = self.active.get(task.name)
        if task.async_execution and progress and not (progress.draft or progress.proposals):
            del self.active[task.name]
            if group := next((group for group in self.alike if group.progress == progress), None):
                group.tasks.append(task.name)
            else:
                self.alike.append(Alike(progress=progress, tasks=[task.name]))


@dataclass
class FlowContext:
    """What the flow has while it handles one event: the crew, its state, and the commands."""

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

    def give(self, progress: TaskProgress, member: str) -> None:
        progress.holder = member
        self.state.given[member] = self.state.given.get(member, 0) + 1

    def load(self, member: str) -> tuple[int, int]:
        """Return how many tasks a member has now, and how many it has had in all."""
        now = sum(count for progress, count in self.state.progresses() if progress.holder == member)
        return now, self.state.given.get(member, 0)

    def fail(self, task: Task, code: str, why: str) -> None:
        self.state.failed[task.name] = self.state.active.pop(task.name)
        self.state.error = Failure(code=code, message=f"task {task.name!r} failed: {why}")
        self.emit(TaskFailed(task=task.name, error=self.state.error))

    def _limits(self, task: Task | None, timeout: float | None) -> tuple[int, float]:
        if task and task.for_each:  # its own limits are those of each item
            return self.crew.max_retries, _SECONDS_TO_HAND_OUT_ITEMS
        own = task.max_retries if task else None
        timeout = timeout or seconds((task and task.timeout) or self.crew.step_timeout)
        return self.crew.max_retries if own is None else own, timeout
