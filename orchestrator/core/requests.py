"""Asking a person."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from orchestrator.core.definition import Definition, Duration
from orchestrator.core.events import Fact

RequestKind = Literal["input", "approval", "in_doubt"]
Decision = Literal["answer", "approve", "reject", "result", "retry", "fail"]

_DECISIONS: dict[RequestKind, tuple[Decision, ...]] = {
    "input": ("answer", "approve", "reject"),
    "approval": ("approve", "reject"),
    "in_doubt": ("result", "fail", "retry"),
}


class Deadline(Definition):
    """How long a request waits for a person, and what stands for the reply after that."""

    positional = ("after", "default")

    after: Duration = Field(kw_only=False)
    default: str = Field(kw_only=False, min_length=1)
    """`approve`, `reject` or `fail` where the request takes those; else the answer or result."""


class Question(BaseModel, frozen=True):
    kind: RequestKind = "input"
    prompt: str
    task: str | None = None
    agent: str | None = None
    """The human participant who is asked, or the agent whose call waits."""
    choices: tuple[str, ...] = ()
    """If there are any, the answer must be one of them."""
    needs_text: bool = False
    """A bare yes or no won't do."""
    tool: str | None = None
    arguments: dict[str, Any] | None = None

    @property
    def decisions(self) -> tuple[Decision, ...]:
        return ("answer",) if self.needs_text else _DECISIONS[self.kind]

    def reading(self, default: str) -> tuple[Decision, str | None]:
        """A deadline's default as a reply."""
        for decision in self.decisions:
            if decision == default.strip().lower() and decision in ("approve", "reject", "fail"):
                return decision, None
        return self.decisions[0], default


class Request(Question, frozen=True):
    id: str
    opened_at: datetime
    deadline: datetime | None = None


class RequestOpened(Fact):
    type = "request:opened"
    request: str
    question: Question
    about: int | None = None
    """The event whose text the person is to be shown as well."""
    default: str | None = None
    step: int | None = None
    """The step that waits for the reply, if it isn't a flow that asked."""

    def describe(self) -> str:
        return f"{self.request}: {self.question.prompt}"


class RequestAnswered(Fact):
    type = "request:answered"
    request: str
    task: str | None = None
    step: int | None = None
    decision: Decision
    value: Any = None
    """The answer, the reason, or the call's result."""
    by: str | None = None
    """None if its deadline passed."""
    note: str = ""
    """What the person wrote for the record. No agent is shown it."""

    def describe(self) -> str:
        value = f" ({self.value})" if self.value else ""
        note = f": {self.note}" if self.note else ""
        return f"{self.request}: {self.decision}{value}, by {self.by or 'default'}{note}"

    def text(self) -> str:
        return str(self.value or "")


class RequestWithdrawn(Fact):
    type = "request:withdrawn"
    request: str

    def describe(self) -> str:
        return self.request
