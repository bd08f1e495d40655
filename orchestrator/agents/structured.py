"""Answers that must fit a pydantic model."""

from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from orchestrator.core import jsontext, values
from orchestrator.core.errors import StepError, Unreadable

M = TypeVar("M", bound=BaseModel)

_FORMATTED = {
    "date": "2000-01-01",
    "date-time": "2000-01-01T00:00:00Z",
    "uri": "https://echo.invalid",
}


def ask_for(kind: type[BaseModel]) -> str:
    return ask_to_fit(kind.model_json_schema())


def ask_to_fit(schema: dict[str, Any]) -> str:
    return f"Answer with only JSON that fits this schema: {jsontext.as_text(schema)}"


def read_as(kind: type[M], answer: Any) -> M:
    try:
        if not isinstance(answer, str):
            return kind.model_validate(answer, from_attributes=True)
        is_bare = answer.lstrip().startswith(("{", "["))
        return kind.model_validate_json(answer if is_bare else jsontext.without_fence(answer))
    except ValidationError as error:
        raise Unreadable(f"give only JSON that fits the schema ({reasons(error)}).") from error


def output_of(answer: Any) -> Any:
    """An answer as the JSON data that is stored, from which a model can be made again."""
    try:
        is_a_model = isinstance(answer, BaseModel)
        return values.fields_as_data(answer) if is_a_model else values.as_data(answer)
    except ValueError as error:
        message = f"the output can't be stored ({error}). Return JSON data or a pydantic model."
        raise StepError(message, code="INVALID_REPLY", retry=False) from error


def reasons(error: ValidationError, skip: int = 0) -> str:
    """What is wrong with some data, in few enough words for a model to act on.

    The first `skip` parts of each place are left out.
    """
    return "; ".join(
        ": ".join(filter(None, (".".join(map(str, found["loc"][skip:])), found["msg"])))
        for found in error.errors()
    )


def example_of(kind: type[BaseModel]) -> str:
    """The smallest JSON text that fits the model, for a dry run."""
    return example_that_fits(kind.model_json_schema())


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
