"""The ways in which a chat can be summed up, as its `summary` field takes them."""

from typing import Annotated, Any, Literal

from pydantic import PlainValidator

from orchestrator.core.code import Function, as_function
from orchestrator.core.errors import unknown
from orchestrator.core.file_forms import written_as
from orchestrator.core.signatures import signature_problem
from orchestrator.core.text import as_choice

SUMMARIES = ("last", "llm", "reflection")


@written_as("summary", lambda: [Literal[*SUMMARIES], Function])
def _as_summary(value: Any) -> Any:
    if isinstance(value, str) and ":" not in value:
        if (value := as_choice(value, SUMMARIES)) not in SUMMARIES:
            raise ValueError(f"{unknown('summary', value, SUMMARIES)} Or give a function.")
        return str(value)
    function = as_function(value)
    if problem := signature_problem(function, "messages"):
        raise ValueError(problem)
    return function


Summary = Annotated[Any, PlainValidator(_as_summary)]
"""`last`, `llm`, `reflection`, or `(messages) -> text`."""
