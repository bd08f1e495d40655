"""Asking a person."""

import contextlib
import re
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel

from orchestrator.core import jsontext
from orchestrator.core.errors import UsageError
from orchestrator.core.events import Fact
from orchestrator.core.text import excerpt

RequestKind = Literal["input", "approval", "in_doubt"]
Decision = Literal["answer", "approve", "reject", "result", "retry", "fail"]

_DECISIONS: dict[RequestKind, tuple[Decision, ...]] = {
    "input": ("answer", "approve", "reject"),
    "approval": ("approve", "reject"),
    "in_doubt": ("result", "fail", "retry"),
}


class Question(BaseModel, frozen=True):
    kind: RequestKind = "input"
    prompt: str
    task: str | None = None
    agent: str | None = None
    """The human participant who is asked, or the agent whose call waits."""
    choices: tuple[str, ...] = ()
    """If there are any, the answer must be one of them."""
    needs_text: bool = False
    """Whether the reply must be text, so that approving or rejecting won't do."""
    tool: str | None = None
    arguments: dict[str, Any] | None = None
    result_schema: dict[str, Any] | None = None
    """For a call in doubt: the JSON Schema of its tool's return type, if it declares one."""

    @property
    def decisions(self) -> tuple[Decision, ...]:
        return ("answer",) if self.needs_text else _DECISIONS[self.kind]

    def read_result(self, text: str) -> Any:
        """The result that a person means by what they typed. Raises UsageError if it won't fit."""
        try:
            readings = [jsontext.plain(jsontext.decode(text)), text]
        except (ValueError, RecursionError):
            readings = [text]
        if self.result_schema is None:
            return readings[0] if isinstance(readings[0], dict | list) else text
        if isinstance(readings[0], float):  # as text, an amount keeps all of its digits
            readings.reverse()
        if self.result_schema == {"type": "string"}:
            return text
        fitting = (reading for reading in readings if not self._misfit(reading))
        return self.checked_result(next(fitting, min(readings, key=lambda each: each is text)))

    def checked_result(self, result: Any) -> Any:
        if misfit := self._misfit(result):
            schema = excerpt(jsontext.as_text(self.result_schema), 500)
            raise UsageError(
                f"that result does not fit what {self.tool} returns: {excerpt(misfit, 300)}. "
                f"Give JSON that fits {schema}."
            )
        return result

    def _misfit(self, result: Any) -> str | None:
        if self.result_schema is None:
            return None
        import jsonschema  # these are slow to import
        import referencing

        validator = jsonschema.Draft202012Validator(
            self.result_schema,
            registry=referencing.Registry(),
            format_checker=jsonschema.FormatChecker(),
        )
        with contextlib.suppress(re.error):  # the step checks a pattern that is beyond `re`
            for error in validator.iter_errors(result):
                return str(error.message)
        return None

    def reading(self, default: str) -> tuple[Decision, Any]:
        """Return the decision and the value that a deadline's default stands for."""
        for decision in self.decisions:
            if decision == default.strip().lower() and decision in ("approve", "reject", "fail"):
                return decision, None
        with contextlib.suppress(UsageError):  # then the step asks a person
            if self.kind == "in_doubt":
                return "result", self.read_result(default)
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
    """Who replied, or None if the deadline passed."""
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
