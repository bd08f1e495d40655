"""What a flow can ask for."""

from dataclasses import dataclass
from typing import ClassVar

from orchestrator.core.definitions.deadline import Deadline
from orchestrator.core.events import Fact, Failure, Payload
from orchestrator.core.requests import Question


class Work(Payload):
    """What one step is to do. Each kind of team defines its own."""

    keeps_memory: ClassVar[bool] = False
    """Whether it only writes what outlives the run, and so is left out of a replay."""
    follows_amendments: ClassVar[bool] = False
    """Whether it copes with any definition, and so uses one that is amended before it starts."""
    restarts_when_amended: ClassVar[bool] = False
    """Whether it hands its definition on while it waits, and so must wake to take a new one."""
    shows_replies: ClassVar[bool] = False
    """Whether streams carry its models' text, as they do for a turn and not for a selector."""

    agent: str
    task: str | None = None

    @property
    def who(self) -> str:
        return f"{self.agent} on {self.task}" if self.task else self.agent


@dataclass(frozen=True)
class StartStep:
    work: Work
    max_retries: int
    timeout: float
    delivery: bool = False
    """Whether it is a callback, which runs whatever the run's status, unseen by the flow."""
    queue: str | None = None
    """The queue that it goes to. Default: the run's."""


@dataclass(frozen=True)
class RetryStep:
    """Give a failed step fresh attempts. It keeps its journal."""

    step: int
    max_retries: int
    timeout: float


@dataclass(frozen=True)
class Ask:
    """Ask a person. The reply comes as a `RequestAnswered` with the question's `task`."""

    question: Question
    about: int | None = None
    deadline: Deadline | None = None
    criteria: str = ""
    """Text shown after the prompt. The coordinator fills its placeholders: flows lack inputs."""


@dataclass(frozen=True)
class SetTimer:
    """Send a `TimerFired` once the team has worked this long in all. It replaces any other.

    Time that it spends paused, failed or waiting for a person doesn't count.
    """

    seconds: float | None


@dataclass(frozen=True)
class Cancel:
    """Drop all that the team has under way: steps, requests and nested teams."""


@dataclass(frozen=True)
class Emit:
    """Add a fact to the run's log."""

    fact: Fact


@dataclass(frozen=True)
class Finish:
    """End the team's work: as completed, or as failed if there is an error."""

    error: Failure | None = None


@dataclass(frozen=True)
class Nest:
    """Start the team `child(name)` on a task. Its end comes as a `NestedEnded`."""

    name: str
    task: str
    stored_at: int
    """The event that already holds the task's text."""
    shares_state: bool = True
    shares_transcript: bool = False


@dataclass(frozen=True)
class ResumeNested:
    """Let a nested team that failed try again."""

    child: int


@dataclass(frozen=True)
class TellNested:
    """Pass a fact on to the teams at work directly inside this one."""

    fact: Fact


EngineCommand = StartStep | RetryStep | Ask | Emit | Cancel | Finish
Command = EngineCommand | SetTimer | Nest | ResumeNested | TellNested
