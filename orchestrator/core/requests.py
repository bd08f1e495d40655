"""Asking a person."""

import contextlib
import json
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel

from orchestrator.core import jsontext, values
from orchestrator.core.definitions.inputs import YES_OR_NO, Input
from orchestrator.core.errors import UsageError
from orchestrator.core.events import Fact
from orchestrator.core.file_refs import FileRef
from orchestrator.core.text import excerpt

RequestKind = Literal["input", "approval", "in_doubt"]
Decision = Literal["answer", "approve", "reject", "result", "retry", "fail"]

_DECISIONS: dict[RequestKind, tuple[Decision, ...]] = {
    "input": ("answer", "approve", "reject"),
    "approval": ("approve", "reject"),
    "in_doubt": ("result", "fail", "retry"),
}
_IN_WORDS: list[tuple[dict[str, Any], str]] = [
    ({"type": "boolean"}, "yes or no"),
    ({"type": "integer"}, "a whole number"),
    ({"type": "number"}, "a number"),
    ({"type": "string"}, "text"),
    ({"type": "string", "format": "date"}, "a date, such as 2030-01-31"),
]


class Question(BaseModel, frozen=True):
    kind: RequestKind = "input"
    prompt: str
    task: str | None = None
    agent: str | None = None
    """The human participant who is asked, or the agent whose call waits."""
    choices: tuple[str, ...] = ()
    """If there are any, the answer must be one of them."""
    needs_text: bool = False
    """Whether the reply must be an answer, so that approving or rejecting won't do."""
    tool: str | None = None
    arguments: dict[str, Any] | None = None
    arguments_schema: dict[str, Any] | None = None
    """For an approval, the JSON Schema that other arguments must fit."""
    result_schema: dict[str, Any] | None = None
    """The JSON Schema of the answer, or for a call in doubt that of its tool's return type."""

    @property
    def is_typed(self) -> bool:
        """Whether its answer is JSON data that fits `result_schema`, and not just any text."""
        return self.kind == "input" and self.result_schema is not None

    @property
    def is_yes_or_no(self) -> bool:
        schema = self.result_schema or {}
        return self.is_typed and schema.get("type") == "boolean" and "const" not in schema

    @property
    def expected(self) -> str:
        """What fits `result_schema`, in words."""
        return self.expected_in_brief or (
            f"JSON that fits {excerpt(jsontext.as_text(self.result_schema), 500)}"
        )

    @property
    def expected_in_brief(self) -> str | None:
        """The same for a type so simple that nobody need read its schema."""
        schema = self.result_schema or {}
        if "enum" in schema:
            return f"one of: {', '.join(map(jsontext.as_text, schema['enum']))}"
        return next((words for simple, words in _IN_WORDS if simple == schema), None)

    @property
    def decisions(self) -> tuple[Decision, ...]:
        return ("answer",) if self.needs_text and not self.is_yes_or_no else _DECISIONS[self.kind]

    def read_answer(self, text: str) -> Any:
        """The answer that a person means by what they typed. Raises UsageError if it won't fit."""
        return self.read_result(text) if self.is_typed else text

    def checked_answer(self, answer: Any) -> Any:
        if self.is_typed:
            return self.checked_result(answer)
        if not isinstance(answer, str) or not answer.strip():
            cure = "To just say yes, approve the request."
            if "approve" not in self.decisions:
                cure = "This request declares no type, so it takes no other data."
            raise UsageError(f"an answer needs some text. {cure}")
        return answer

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
        said = [YES_OR_NO[word]] if (word := text.strip().lower()) in YES_OR_NO else []
        fitting = (reading for reading in (*readings, *said) if not self.misfit(reading))
        return self.checked_result(next(fitting, min(readings, key=lambda each: each is text)))

    def checked_result(self, result: Any) -> Any:
        if (misfit := self.misfit(result)) is None:
            return result
        if self.is_typed:
            raise UsageError(f"that answer does not fit: {misfit}. Give {self.expected}.")
        schema = excerpt(jsontext.as_text(self.result_schema), 500)
        raise UsageError(
            f"that result does not fit what {self.tool} returns: {misfit}. "
            f"Give JSON that fits {schema}."
        )

    def misfit(self, data: Any) -> str | None:
        """Why JSON data does not fit `result_schema`, if it doesn't."""
        if self.result_schema is None:
            return None
        return Input("reply", json_schema=self.result_schema).misfit(data)

    def checked_arguments(self, given: Any) -> dict[str, Any] | None:
        """The arguments to approve in place of those shown, or None if they are the same."""
        if self.kind != "approval" or self.tool is None:
            raise UsageError("only the approval of a tool's call takes arguments. Leave them out.")
        if not isinstance(given, dict):
            raise UsageError("give the arguments as a JSON object, which has each by its name.")
        shown = self.arguments or {}
        # Without a schema, only the step can check the values.
        schema = self.arguments_schema or {"required": [*shown]}
        declared = schema.get("properties", {})
        for name in (name for name in shown if name not in given):
            own = declared.get(name) if isinstance(declared.get(name), dict) else {}
            stand_ins = [own[key] for key in ("const", "default") if key in own]
            if stand_ins and values.is_same(stand_ins[0], shown[name]):
                given = given | {name: shown[name]}
            elif stand_ins or name in schema.get("required", ()):
                raise UsageError(
                    f"those arguments leave out {name}. Give them all, changed or not, as in "
                    f"{excerpt(jsontext.as_text(shown), 500)}."
                )
        if not (changed := differing(shown, given)):
            return None
        # An argument that stays needs no check, and its shown form may not pass one.
        properties = declared | dict.fromkeys(given.keys() - changed, True)
        if misfit := _misfit_of_arguments(given, changed, schema | {"properties": properties}):
            raise UsageError(f"those arguments don't fit {self.tool}: {misfit}. Correct them.")
        return dict(given)

    def reading(self, default: str) -> tuple[Decision, Any]:
        """Return the decision and the value that a deadline's default stands for."""
        for decision in self.decisions:
            if decision == default.strip().lower() and decision in ("approve", "reject", "fail"):
                return decision, None
        with contextlib.suppress(UsageError):  # then the step asks a person
            if self.kind == "in_doubt":
                return "result", self.read_result(default)
            if self.is_typed:
                return "answer", self.read_result(default)
        return self.decisions[0], default


def differing(one: dict[str, Any], other: dict[str, Any]) -> set[str]:
    """The names of the arguments that are not the same in both."""
    same = {name for name in one.keys() & other.keys() if values.is_same(one[name], other[name])}
    return (one.keys() | other.keys()) - same


def read_arguments(text: str) -> Any:
    """The arguments that a person has typed."""
    try:
        typed = jsontext.decode_typed(text, unique_keys=True)
    except ValueError as error:
        problem = f"can't be read as JSON ({error})"
    else:
        if isinstance(typed, dict):
            return typed
        problem = "are not a JSON object"
    raise UsageError(f'the arguments {problem}. Write them as in {{"to": "kim", "cents": 500}}.')


def _misfit_of_arguments(given: dict[str, Any], changed: set[str], schema: Any) -> str | None:
    for name in sorted(changed & given.keys()):
        try:
            json.dumps(given[name], allow_nan=False)
        except ValueError:
            return f"{name} has a number that is not finite"
        if isinstance(own := schema["properties"].get(name), dict) and own.keys() == {"const"}:
            return f"{name} can't be changed"
    with contextlib.suppress(Exception):  # an MCP server's schema may be beyond the validator
        return Input("arguments", json_schema=schema).misfit(given)
    return None


class Request(Question, frozen=True):
    id: str
    """It is unique in its tree of runs."""
    run_id: str
    """The run that asks, which may be a child."""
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
    arguments: dict[str, Any] | None = None
    """The arguments that were approved, if they are not those that the request showed."""
    by: str | None = None
    """Who replied, or None if the deadline passed."""
    note: str = ""
    """What the person wrote for the record. No agent is shown it."""
    files: tuple[FileRef, ...] = ()
    """Those of the conversation's message that was the answer."""

    @property
    def has_value(self) -> bool:
        """An answer or a result always has one, even if that is False, 0, None or empty."""
        return self.decision in ("answer", "result") or bool(self.value)

    def describe(self) -> str:
        value = f" ({self.text()})" if self.has_value else ""
        value += "" if self.arguments is None else f" with {jsontext.as_text(self.arguments)}"
        note = f": {self.note}" if self.note else ""
        return f"{self.request}: {self.decision}{value}, by {self.by or 'default'}{note}"

    def text(self) -> str:
        return jsontext.as_text(self.value) if self.has_value else ""


class RequestWithdrawn(Fact):
    type = "request:withdrawn"
    request: str

    def describe(self) -> str:
        return self.request
