"""`Result`, the snapshot of a run that users get, with its parts and the error that carries it."""

import contextlib
import operator
from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal, TypeVar, cast, get_args

from pydantic import BaseModel, Field, TypeAdapter, ValidationError, computed_field
from pydantic_core import PydanticSerializationError

from orchestrator.core import hints, jsontext, values
from orchestrator.core.definitions.budget import Budget, LedgerEntry, UnsettledCall
from orchestrator.core.definitions.model import Usage
from orchestrator.core.errors import OrchestratorError, UsageError
from orchestrator.core.events import Failure
from orchestrator.core.messages import Message
from orchestrator.core.requests import Request

T = TypeVar("T")

Status = Literal["pending", "running", "waiting", "paused", "completed", "failed", "cancelled"]
STATUSES: tuple[Status, ...] = get_args(Status)
LIVE: tuple[Status, ...] = ("pending", "running")
ENDED: tuple[Status, ...] = ("completed", "failed", "cancelled")


TaskStatus = Literal[
    "pending", "assigned", "in_progress", "delegated", "review", "completed", "failed", "cancelled"
]
MemberStatus = Literal[
    "idle", "working", "delegating", "reviewing", "blocked", "completed", "error"
]
ReviewOutcome = Literal["approved", "auto_approved", "accepted_when_exhausted", "escalated"]


class ReviewRecord(BaseModel):
    reviewer: str
    decision: str
    feedback: str = ""
    score: float | None = None


class VoteRecord(BaseModel):
    voter: str
    round: int
    """The round of voting, which is 1, or 2 for the run-off."""
    choice: int
    """An index into the task's `candidates`."""
    reason: str = ""


class TaskResult(BaseModel):
    name: str
    status: TaskStatus = "pending"
    output: Any = None
    raw: str | None = None
    """The output as the agent wrote it."""
    agent: str | None = None
    assignment: str | None = None
    """Why it went to that member, if it named none."""
    attempts: int = 0
    """The number of attempts at the work: 1, and one more after each that failed."""
    iterations: int = 0
    """The model calls, or calls of a function, that its drafts took."""
    error: Failure | None = None
    cause: Failure | None = None
    """What the last failed attempt met."""
    delegation_chain: list[str] = Field(default_factory=list)
    reviews: list[ReviewRecord] = Field(default_factory=list)
    review_outcome: ReviewOutcome | None = None
    candidates: list[Any] = Field(default_factory=list)
    votes: list[VoteRecord] = Field(default_factory=list)
    messages: list[Message] = Field(default_factory=list)
    """The transcript, if a chat carried it out."""
    usage: Usage = Usage()
    started_at: datetime | None = None
    ended_at: datetime | None = None


class MemberResult(BaseModel):
    status: MemberStatus = "idle"
    tasks_completed: int = 0
    tasks_failed: int = 0
    delegations_sent: int = 0
    delegations_received: int = 0
    seconds: float = 0
    """How long it was working, delegating or reviewing."""
    mean_iterations: float = 0


class Reflection(BaseModel):
    decisions: list[str] = Field(default_factory=list)
    open_points: list[str] = Field(default_factory=list)
    contributions: dict[str, str] = Field(default_factory=dict)
    """What each participant said, in brief."""


class TeamResult(BaseModel):
    """What one team has done: a run's own, or one nested in it."""

    team: str
    status: Status
    output: Any = None
    """Once completed: a conversation's last reply, or the output of a crew's last task."""
    output_is_typed: bool = Field(default=False, exclude_if=operator.not_)
    """Whether a function returned it, so that a text is a value, such as a date, and not JSON."""
    stop_reason: str | None = None
    stop_code: str | None = None
    agent: str | None = None
    """Who spoke or finished a task last."""
    summary: str = ""
    reflection: Reflection | None = None
    messages: list[Message] = Field(default_factory=list)
    rounds: int = 0
    participants: list[str] = Field(default_factory=list)
    tasks: dict[str, TaskResult] = Field(default_factory=dict)
    members: dict[str, MemberResult] = Field(default_factory=dict)
    plan: str | None = None
    errors: dict[str, Failure] = Field(default_factory=dict)
    """The error of each task that failed, or was cancelled by another's failure."""
    checkpoint: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """In an arena: the fields of the `orchestrator` and the `environment`."""
    nested: list["NestedResult"] = Field(default_factory=list)
    usage: Usage = Usage()
    metrics: dict[str, Any] = Field(default_factory=dict)
    error: Failure | None = None
    started_at: datetime | None = None
    ended_at: datetime | None = None


class NestedResult(TeamResult):
    name: str
    """The name of the nested chat, the participant or the task."""
    scope: int


class Result(TeamResult):
    run_id: str
    labels: dict[str, str] = Field(default_factory=dict)
    tenant: str | None = None
    conversation: str | None = None
    forked_from: str | None = None
    parent_run_id: str | None = None
    waiting_on: str | None = None
    """What it needs in order to go on, in words for a person. None once it has ended."""
    children: dict[Status, int] = Field(default_factory=dict)
    """How many of its children have each status. Those that are yet to start are `pending`."""
    requests: list[Request] = Field(default_factory=list)
    """Like `usage`, `unsettled` and `lost_calls`, this includes those of its descendants."""
    unsettled: list[UnsettledCall] = Field(default_factory=list)
    state: dict[str, Any] = Field(default_factory=dict)
    budget: Budget | None = None
    usage_by_agent: dict[str, Usage] = Field(default_factory=dict)
    usage_by_model: dict[str, Usage] = Field(default_factory=dict)
    failed_calls: int = 0
    """How many of its tree's model and tool calls failed, even if it went on. See `Run.calls`."""
    lost_calls: list[LedgerEntry] = Field(default_factory=list)
    """Model calls that were cut off. They are no part of `usage`."""
    created_at: datetime
    updated_at: datetime

    @computed_field  # type: ignore[prop-decorator]
    @property
    def success(self) -> bool:
        return self.status == "completed"

    def output_as(self, kind: type[T]) -> T:
        """Parse the output as a pydantic model, a dataclass or any other type."""
        return _output_as(self, kind)

    def model_dump_json(self, **options: Any) -> str:
        try:
            return super().model_dump_json(**options)
        except PydanticSerializationError:  # pydantic can't write a lone surrogate
            indent = options.pop("indent", None)
            options.pop("ensure_ascii", None)
            return jsontext.portable(self.model_dump(**options), indent=indent)


class ChildResult(BaseModel, frozen=True):
    """How a child run has ended, as `ctx.run` and `ctx.map` give it."""

    run_id: str
    status: Status
    output: Any = None
    output_is_typed: bool = Field(default=False, exclude_if=operator.not_)
    error: Failure | None = None
    usage: Usage = Usage()

    def output_as(self, kind: type[T]) -> T:
        """Parse the output as a pydantic model, a dataclass or any other type."""
        return _output_as(self, kind)


def _output_as(result: Result | ChildResult, kind: type[T]) -> T:
    if result.output_is_typed:
        with contextlib.suppress(ValueError):
            return cast(T, values.Annotation(kind).read(result.output))
    adapter: TypeAdapter[T] = TypeAdapter(hints.usable(kind))
    try:
        if isinstance(result.output, str) and kind is not str:
            with contextlib.suppress(ValidationError):
                return adapter.validate_json(result.output, by_name=True)
            # A date or a choice is stored as bare text.
        return values.validated(adapter, result.output)
    except ValidationError as error:
        raise UsageError(
            f"the output of run {result.run_id!r} ({result.status}) is not of that type. "
            f"Read `output` to see what it is. {error}",
            code="OUTPUT_MISMATCH",
        ) from error


class RunError(OrchestratorError):
    """The run failed, was cancelled, or paused for a cause. `result` has what it did finish.

    From `ctx.run` and `ctx.map`, `result` is the `ChildResult` of the first child that failed, and
    `results` has that of each child.
    """

    def __init__(
        self, message: str, *, code: str, result: Any, results: Sequence[ChildResult] = ()
    ) -> None:
        super().__init__(message, code=code, run_id=result.run_id, status=result.status)
        self.result: Result = result
        self.results = list(results)
