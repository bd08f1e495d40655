"""A time limit on a request to a person."""

from pydantic import Field

from orchestrator.core.definitions.definition import Definition, Duration


class Deadline(Definition):
    """How long a request waits for a person, and what stands for the reply after that."""

    positional = ("after", "default")

    after: Duration = Field(kw_only=False)
    default: str = Field(kw_only=False, min_length=1)
    """`approve`, `reject` or `fail` where the request takes those; else the answer or result."""
