"""A run's log. Each event carries a typed fact; those here are common to every kind of team."""

import bisect
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, SerializeAsAny

from orchestrator.core import jsontext
from orchestrator.core.errors import OrchestratorError, StorageError
from orchestrator.core.file_refs import FileRef
from orchestrator.core.files import with_labels
from orchestrator.core.messages import USER, Message, files_of


class Payload(BaseModel):
    """Typed data that is stored as JSON beside the name of its `type`."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    type: ClassVar[str]

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "type" in vars(cls):
            _PAYLOADS[cls.type] = cls

    def encode(self) -> str:
        return jsontext.encode(self.model_dump(exclude_defaults=True))


_PAYLOADS: dict[str, type[Payload]] = {}


def event_types() -> list[str]:
    return sorted(name for name, kind in _PAYLOADS.items() if issubclass(kind, Fact))


def routine_types() -> list[str]:
    return [name for name, kind in _PAYLOADS.items() if issubclass(kind, Fact) and kind.is_routine]


def decode_payload(type_name: str, text: str) -> Any:
    if type_name not in _PAYLOADS:
        raise StorageError(
            f"this run holds a {type_name!r}, which a newer release wrote. Upgrade orchestrator.",
            code="FORMAT_TOO_NEW",
        )
    return _PAYLOADS[type_name].model_validate(jsontext.decode(text))


class Fact(Payload):
    """Something that happened."""

    is_quoted: ClassVar[bool] = False
    """Whether prompts hold its `text()`, so that a stored prompt should point here."""
    is_routine: ClassVar[bool] = False
    """Whether each turn has one that later turns never read, so an abridged log may lack it."""

    def describe(self) -> str:
        """The fact in words, for logs."""
        return ""

    def text(self) -> str:
        """The text that it holds, for a later event that points here and doesn't repeat it."""
        return self.describe()

    def placed(self, event_id: int, time: datetime) -> Self:
        """The fact as it is stored at this point of a log."""
        return self


class Event(BaseModel, frozen=True):
    id: int
    """Counts from 1 in each run, with no gaps."""
    type: str
    time: datetime
    scope: int = 0
    """0 for the run's own team, else the `child` of a `nested:started` event."""
    data: SerializeAsAny[Fact]

    @classmethod
    def of(cls, fact: Fact, event_id: int, time: datetime, scope: int = 0) -> "Event":
        data = fact.placed(event_id, time)
        return cls(id=event_id, type=fact.type, time=time, scope=scope, data=data)


class Failure(BaseModel, frozen=True):
    code: str
    message: str

    @classmethod
    def of(cls, error: OrchestratorError) -> "Failure":
        return cls(code=error.code, message=str(error))

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


class RunStarted(Fact):
    type = "run:started"
    task: str | None = None
    files: tuple[FileRef, ...] = ()
    """They go with the task."""
    sender: str = USER
    messages: tuple[Message, ...] = ()
    """The messages that come before the task."""
    agent: str | None = None
    """Who speaks first."""
    history: tuple[Message, ...] = ()
    """Messages that it is shown and doesn't count, as a nested team is its parent's transcript."""
    conversation: str | None = None
    """If it has one, its flow waits for `conversation:joined`."""
    inputs: dict[str, Any] = Field(default_factory=dict)
    state: dict[str, Any] = Field(default_factory=dict)
    seed: str = ""
    """The source of a flow's random choices."""
    tasks_given: bool = False
    """The caller gave the crew's tasks, so they are part of what was asked."""
    each: dict[str, Any] | None = None
    """For a batch: the number of its `items`, and their `digest`."""

    @property
    def opening(self) -> list[Message]:
        """The messages with which a conversation begins."""
        if self.task is None and not self.files:
            return [*self.messages]
        return [
            *self.messages,
            Message(self.sender, self.task or "", role="user", files=self.files),
        ]

    @property
    def all_files(self) -> list[FileRef]:
        return [*files_of([*self.history, *self.messages]), *self.files]

    def describe(self) -> str:
        return with_labels(self.opening[-1].words, self.files) if self.opening else ""


class RunPaused(Fact):
    type = "run:paused"
    error: Failure | None = None
    """The cause, or None if an operator paused the run."""

    def describe(self) -> str:
        return str(self.error or "by an operator")


class RunResumed(Fact):
    type = "run:resumed"
    after_failure: bool = False


class Held(RunPaused):
    """A pause that flows are told of and that is never stored in the log.

    It keeps them from starting new work while a control is applied and no step is running.
    """

    unbegun: bool = False
    """Whether none of the steps that are waiting has ever been started."""


class RunAmended(Fact):
    type = "run:amended"
    definition: str
    previous: str
    by_parent: bool = False
    """Whether the run took this over from its parent's amendment."""


class RunCompleted(Fact):
    type = "run:completed"


class RunFailed(Fact):
    type = "run:failed"
    error: Failure

    def describe(self) -> str:
        return str(self.error)


class RunCancelled(Fact):
    type = "run:cancelled"
    by_parent: bool = False
    """Whether its parent gave up the call. If the parent makes it again, the run goes on."""
    steps: tuple[int, ...] = ()
    requests: tuple[str, ...] = ()
    """The steps that the parent cancelled, and the requests of its flows that it withdrew."""
    interrupted: bool = False

    def describe(self) -> str:
        if self.interrupted:
            return "by a new message"
        return "by its parent" if self.by_parent else ""


class NestedStarted(Fact):
    type = "nested:started"
    name: str
    kind: str
    child: int
    task_at: int
    shares_state: bool = True
    shares_transcript: bool = False

    def describe(self) -> str:
        return self.name


class NestedEnded(Fact):
    type = "nested:ended"
    name: str
    child: int
    error: Failure | None = None

    def describe(self) -> str:
        return f"{self.name}: {self.error}" if self.error else self.name


class TimerFired(Fact):
    type = "timer:fired"
    seconds: float
    """How long the team has been at work."""

    def describe(self) -> str:
        return f"after {self.seconds:g} s"


class StepFact(Fact):
    """Something that the engine saw happen to a step."""

    step: int
    agent: str
    task: str | None = None

    @property
    def who(self) -> str:
        return f"{self.agent} on {self.task}" if self.task else self.agent


class ClaimEnded(StepFact):
    worker: str = ""
    claimed_at: datetime | None = None


class StepRetrying(ClaimEnded):
    type = "step:retrying"
    attempt: int
    error: Failure
    delay: float

    def describe(self) -> str:
        return f"{self.who}, attempt {self.attempt}: {self.error} (again in {self.delay:.1f} s)"


class StepFailed(ClaimEnded):
    """The step has no attempts left."""

    type = "step:failed"
    attempt: int
    error: Failure

    def describe(self) -> str:
        return f"{self.who}, attempt {self.attempt}: {self.error}"


class CallbackFailed(StepFact):
    type = "callback:failed"
    error: Failure

    def describe(self) -> str:
        return f"{self.who}: {self.error}"


class CallbackDelivered(Fact):
    type = "callback:delivered"
    callback: str

    def describe(self) -> str:
        return self.callback


class StepLost(ClaimEnded):
    """The worker that had the step is gone, so another will take it over."""

    type = "step:lost"

    def describe(self) -> str:
        return f"{self.who} was held by {self.worker}, which is gone"


class ToolCalled(StepFact):
    type = "tool:called"
    tool: str
    place: str
    failed: bool = False

    def describe(self) -> str:
        return f"{self.who} called {self.tool}{', which failed' if self.failed else ''}"


class CallRepeated(StepFact):
    """A call was cut off before its outcome was stored, and is made again."""

    type = "call:repeated"
    kind: str
    name: str

    def describe(self) -> str:
        return f"{self.who} calls the {self.kind} {self.name} again"


class CallReportedLate(StepFact):
    """A `once` call returned after it had been settled in another way."""

    type = "call:reported_late"
    tool: str
    result: str

    def describe(self) -> str:
        return f"{self.who}: {self.tool} took effect after it was settled, and gave {self.result}"


class ModelUnavailable(StepFact):
    type = "model:unavailable"
    message: str
    delay: float | None = None
    fallback: str | None = None

    def describe(self) -> str:
        then = f"Trying {self.fallback}." if self.fallback else f"Again in {self.delay:.1f} s."
        return f"{self.message} {then}"


class ContextTrimmed(StepFact):
    type = "context:trimmed"
    model: str
    dropped: int
    """How many old turns were left out."""
    shortened: int = 0
    """Tool results of which the model is shown only the beginning."""

    def describe(self) -> str:
        counts = {"old turns left out": self.dropped, "tool results shortened": self.shortened}
        said = ", ".join(f"{what}: {count}" for what, count in counts.items() if count)
        return f"{self.who}, for {self.model}: {said}"


class ReplyTruncated(StepFact):
    type = "model:truncated"
    model: str
    tokens: int

    def describe(self) -> str:
        return f"{self.who}: the token limit cut off a reply of {self.model} at {self.tokens}"


class TextStreamed(StepFact):
    """Part of a reply, for those who stream the run. It is not in the log."""

    type = "message:delta"
    place: str = ""
    """With `step`, this tells one reply from another."""
    delta: str

    def describe(self) -> str:
        return self.delta


class TextReset(TextStreamed):
    """The text that was streamed so far for this reply is taken back."""

    type = "message:reset"


def start_of(log: Iterable[Event]) -> RunStarted:
    started = next(iter(log)).data
    assert isinstance(started, RunStarted)
    return started


def event_at(log: Sequence[Event], event_id: int) -> Event:
    return log[bisect.bisect_left(log, event_id, key=lambda event: event.id)]
