"""Answers that must fit a type."""

import functools
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError

from orchestrator.core import hints, jsontext, values
from orchestrator.core.definitions.output_type import hint_for
from orchestrator.core.errors import StepError, Unreadable
from orchestrator.core.step import Step

_FORMATTED = {
    "date": "2000-01-01",
    "date-time": "2000-01-01T00:00:00Z",
    "uri": "https://echo.invalid",
}


class AnswerType:
    """A type that pydantic validates, as the way to ask for an answer and to read it."""

    def __init__(self, hint: Any) -> None:
        self.hint = hint
        self._adapter: TypeAdapter[Any] = TypeAdapter(hint)

    @classmethod
    def of(cls, output_type: Any, step: Step) -> "AnswerType":
        return cls(hint_for(output_type, step.resolve))

    @functools.cached_property
    def schema(self) -> dict[str, Any]:
        return self._adapter.json_schema(schema_generator=hints.DescribedSchema)

    @property
    def request(self) -> str:
        return "" if self.hint is str else ask_to_fit(self.schema)

    def example(self) -> str:
        """The smallest text that fits, for a dry run."""
        return example_that_fits(self.schema)

    def read(self, answer: Any) -> Any:
        """The value that a model's text or a function's result stands for."""
        try:
            if not isinstance(answer, str) or self.hint is str:
                return self._adapter.validate_python(answer, from_attributes=True)
            return self._read_text(answer)
        except ValidationError as error:
            raise Unreadable(f"give only JSON that fits the schema ({reasons(error)}).") from error

    def _read_text(self, answer: str) -> Any:
        is_bare = answer.lstrip().startswith(("{", "[", '"'))
        try:
            return self._adapter.validate_json(
                answer if is_bare else jsontext.without_fence(answer)
            )
        except ValidationError as error:
            try:  # models leave the quotes off a choice or a date
                return self._adapter.validate_json(jsontext.encode(answer.strip()))
            except ValidationError:
                raise error from None

    def read_as_data(self, answer: Any) -> Any:
        """The answer as the JSON data that is stored, from which its value can be made again."""
        value = self.read(answer)
        try:
            return values.typed_as_data(self._adapter, value)
        except ValueError as error:
            raise _unstorable(error) from error


def ask_to_fit(schema: dict[str, Any]) -> str:
    return f"Answer with only JSON that fits this schema: {jsontext.as_text(schema)}"


def output_of(answer: Any) -> Any:
    """An answer that has no declared type, as the JSON data that is stored."""
    try:
        is_a_model = isinstance(answer, BaseModel)
        return values.fields_as_data(answer) if is_a_model else values.as_data(answer)
    except ValueError as error:
        raise _unstorable(error) from error


def _unstorable(error: ValueError) -> StepError:
    message = f"the output can't be stored ({error}). Return JSON data or a pydantic model."
    return StepError(message, code="INVALID_REPLY", retry=False)


def reasons(error: ValidationError, skip: int = 0) -> str:
    """What is wrong with some data, in few enough words for a model to act on.

    The first `skip` parts of each place are left out.
    """
    return "; ".join(
        ": ".join(filter(None, (".".join(map(str, found["loc"][skip:])), found["msg"])))
        for found in error.errors()
    )


def example_that_fits(whole: dict[str, Any]) -> str:
    def example(schema: dict[str, Any]) -> Any:
        if "$ref" in schema:
            return example(whole["$defs"][schema["$ref"].rpartition("/")[2]])
        if options := schema.get("anyOf") or schema.get("oneOf"):
            is_decimal = [each.get("type") for each in options] == ["number", "string"]
            return example(options[0 if is_decimal else -1])
        if given := schema.get("examples") or schema.get("enum"):
            return given[0]
        match schema.get("type"):
            case _ if "const" in schema:
                return schema["const"]
            case "object":
                required = schema.get("required", ())
                return {name: example(schema["properties"][name]) for name in required}
            case "array":
                fewest = [schema.get("items", {})] * schema.get("minItems", 0)
                return [example(item) for item in schema.get("prefixItems") or fewest]
            case "integer" | "number":
                return schema.get("minimum", schema.get("exclusiveMinimum", -1) + 1)
            case "string":
                text = "[echo]".ljust(schema.get("minLength", 0), ".")[: schema.get("maxLength")]
                return _FORMATTED.get(schema.get("format", ""), text)
        return False if schema.get("type") == "boolean" else None

    return jsontext.as_text(example(whole))
