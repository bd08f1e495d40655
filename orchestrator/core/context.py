"""What a user's function gets when it takes a parameter named `ctx`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Literal, Protocol

from orchestrator.core.children import DEFAULT_CONCURRENCY
from orchestrator.core.definitions.agent import Agent
from orchestrator.core.definitions.team import Team
from orchestrator.core.file_refs import FileRef
from orchestrator.core.files import File
from orchestrator.core.messages import Message


class ForeignAgent(Protocol):
    """A pydantic-ai agent, as far as a type checker needs to know."""

    @property
    def root_capability(self) -> Any: ...


class ForeignToolLike(Protocol):
    """A tool of pydantic-ai, LangChain or CrewAI."""

    @property
    def name(self) -> str: ...

    @property
    def description(self) -> str | None: ...


@dataclass(frozen=True, kw_only=True)
class Context(ABC):
    """Where a user's function is running, and its way to make journalled calls."""

    run_id: str
    attempt: int
    """The number of this attempt, from 1. A failure adds one, and a lost worker does not."""
    inputs: Mapping[str, Any]
    agent: Agent
    started_at: datetime
    tenant: str | None = None
    """The customer that the run is for."""
    conversation: str | None = None
    deps: Any = field(default=None, repr=False)
    """What the team's `deps` function returned or yielded in this process. It is never stored."""

    # In a chat
    round: int | None = None
    """The number of the turn, from 1."""
    message_count: int | None = None
    participants: tuple[str, ...] = ()
    previous_speaker: str | None = None
    parent: str | None = None
    """The name of the team in which this one is nested."""

    # In a crew
    task: Any = None
    """The crew's `Task`. `orchestrator.Context` gives it that type, which `core` may not name."""
    outputs: Mapping[str, Any] = field(default_factory=dict)
    """The outputs that this task may see, by task name."""
    feedback: str | None = None
    """Why the task has come back: a review, a person's comment, or a refused delegation."""
    draft: Any = None
    """The output under review, or the one to be revised."""
    memories: tuple[str, ...] = ()
    """What the crew recalls from earlier runs for this task."""
    purpose: Literal["work", "review", "vote"] = "work"
    """What a policy is being asked for."""

    @property
    @abstractmethod
    def state(self) -> dict[str, Any]:
        """JSON data that the whole run shares. Changes are stored when the step completes."""

    @property
    @abstractmethod
    def labels(self) -> Mapping[str, str]:
        """The labels that the run was submitted with."""

    @property
    @abstractmethod
    def history(self) -> list[Message]:
        """The messages of the conversation's earlier runs."""

    @property
    @abstractmethod
    def files(self) -> list[File]:
        """The files that the run was given."""

    @abstractmethod
    def file(self, reference: FileRef | Mapping[str, Any]) -> File:
        """The file behind one of a message's `files`, or behind a child's output."""

    @property
    @abstractmethod
    def key(self) -> str:
        """An idempotency key: it is unique to this call, and the same when the call is repeated."""

    @property
    @abstractmethod
    def cancelled(self) -> bool:
        """Whether to give up: the run was cancelled, or this step timed out or moved elsewhere."""

    @abstractmethod
    def ask(
        self,
        agent: Agent | str | ForeignAgent,
        prompt: str,
        *,
        output_type: Any = None,
        files: Sequence[File] | None = None,
    ) -> Any:
        """Get the answer of an agent, or of a person for "user". In an `async` function, await it.

        The answer is text, or a value of the `output_type`. The agent is shown `files`, which are
        by default the run's.
        """

    @abstractmethod
    def call(
        self, tool: Callable[..., Any] | str | ForeignToolLike, /, *args: Any, **kwargs: Any
    ) -> Any:
        """Call a tool through the journal, and get its result. In an `async` function, await it."""

    @abstractmethod
    def run(self, team: Team | str, task: str | None = None, **options: Any) -> Any:
        """Run a team as a child, and get its `ChildResult`. In an `async` function, await it.

        The options are `inputs`, `files`, `state`, `labels`, `messages`, `sender` and `tasks`.
        Raises RunError if the child fails or is cancelled.
        """

    @abstractmethod
    def map(
        self,
        team: Team | str,
        items: Iterable[Mapping[str, Any] | str | File],
        concurrency: int = DEFAULT_CONCURRENCY,
        allow_failures: bool = False,
    ) -> Any:
        """Run a child for each dict of inputs, task's text or file, and get their results in order.

        In an `async` function, await it. Unless failures are allowed, it raises RunError once all
        have ended, if any failed.
        """

    @abstractmethod
    def sleep(self, duration: float | timedelta | str | datetime, /) -> Any:
        """Wait for a duration or until a time, in no worker. In an `async` function, await it."""

    @abstractmethod
    def receive(self, name: str, timeout: float | timedelta | str | None = None) -> Any:
        """Get the data of the next signal of this name. In an `async` function, await it.

        Raises WaitTimeout if none has come within `timeout`.
        """

    @abstractmethod
    def patched(self, name: str) -> bool:
        """True, unless this function has passed here under code from before this change."""
