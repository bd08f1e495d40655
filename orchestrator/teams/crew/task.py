"""What a user declares for one task of a crew."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PlainValidator

from orchestrator.core.children import MAX_CONCURRENCY
from orchestrator.core.code import as_function
from orchestrator.core.definitions import placeholders
from orchestrator.core.definitions.agent import Agent, name_of_member
from orchestrator.core.definitions.deadline import Deadline
from orchestrator.core.definitions.definition import (
    AS_DATA,
    AS_LIST,
    FROZEN,
    Count,
    Definition,
    Duration,
    Name,
)
from orchestrator.core.definitions.output_type import OutputType, output_type_problems
from orchestrator.core.definitions.team import Team, as_team
from orchestrator.core.definitions.tool import tool_name
from orchestrator.core.errors import FieldPath, Problem
from orchestrator.core.file_forms import written_as
from orchestrator.core.foreign.adapters import adapted
from orchestrator.core.queues import Priority, Queue
from orchestrator.teams.crew.options import INVALID_CONFIG, Review

ITEM = "item"
"""The input under which the work on one item of a `for_each` finds that item."""

# In CrewAI it names tasks. Taken as data, they would quietly give no order and no outputs.
CONTEXT_IS_DATA = "this is free data. To use other tasks' outputs, list them as `dependencies`."


@written_as("holder", lambda: [Team, str], required=["name"])
def _as_holder(value: Any) -> str | Team:
    if isinstance(value, Mapping):
        return as_team(value)
    value = name_of_member(value)
    if not isinstance(value, str | Team):
        raise ValueError("expected a member's name, or a whole team.")
    return str(value) if isinstance(value, str) else value


def _as_tool_name(value: Any) -> Any:
    is_function = callable(adapted(value)) or (isinstance(value, str) and ":" in value)
    return tool_name(as_function(value)) if is_function else value


def _as_task_name(value: Any) -> Any:
    return value.name if isinstance(value, Task) else value


def _no_tasks(value: Any) -> Any:
    if any(
        isinstance(item, Task) for item in (value if isinstance(value, list | tuple) else [value])
    ):
        raise ValueError(CONTEXT_IS_DATA)
    return value


class Task(Definition):
    positional = ("name", "description")
    templates = ("title", "description", "expected_output", "output_file")
    error_code = INVALID_CONFIG
    stored_if_set = ("for_each", "concurrency")

    name: Name = Field(kw_only=False)
    description: str = Field(kw_only=False)
    title: str = ""
    expected_output: str = ""
    agent: Annotated[str | Agent | Team, PlainValidator(_as_holder)] | None = None
    """A member, stored by name, or a team. Default: the best match, or the manager's choice."""
    dependencies: Annotated[
        Sequence[Annotated[str, BeforeValidator(_as_task_name)]], AS_LIST, FROZEN
    ] = ()
    share_context: bool | None = None
    """Whether it sees earlier outputs, if it has no dependencies. Default: the crew's."""
    context: Annotated[Any, AS_DATA, BeforeValidator(_no_tasks)] = None
    """Extra data for whoever does it."""
    tools: Annotated[Sequence[Annotated[str, BeforeValidator(_as_tool_name)]], AS_LIST, FROZEN] = ()
    """The names of tools that its member must have."""
    priority: Priority = "medium"
    queue: Queue | None = None
    """Where the work on it goes, a nested team's included. Default: its member's."""
    async_execution: bool = False
    human_input: bool = False
    deadline: Deadline | None = None
    """The deadline for `human_input`, and for a review by a person."""
    review: Review | None = None
    """Default: the crew's."""
    output_file: str | None = None
    output_type: OutputType | None = None
    """The type that its output must fit: any that pydantic validates."""
    max_retries: Count | None = None
    """Default: the crew's."""
    timeout: Duration | None = None
    """The time limit of one attempt. Default: the crew's `step_timeout`."""
    for_each: Name | None = None
    """A task whose output is a list, or else an input that is. It is done for each `{item}`."""
    concurrency: Annotated[int, Field(ge=1, le=MAX_CONCURRENCY)] | None = None
    """How many items are at work at once. Default: 10."""

    @property
    def team(self) -> Team | None:
        return self.agent if isinstance(self.agent, Team) else None

    @property
    def member(self) -> str | None:
        return self.agent if isinstance(self.agent, str) else None

    @property
    def has_file_per_item(self) -> bool:
        return self.for_each is not None and ITEM in placeholders.names(self.output_file or "")

    def inputs_used(self) -> Iterator[tuple[str, FieldPath]]:
        return (used for used in super().inputs_used() if not self.for_each or used[0] != ITEM)

    def _problems(self) -> Iterator[Problem]:
        if self.concurrency and not self.for_each:
            message = "this limits the items of `for_each`. Set that too, or remove this."
            yield Problem(message, ("concurrency",))
        if "/" in self.name:
            yield Problem("'/' is for the tasks of nested teams. Use another character.", ("name",))
        yield from output_type_problems(self.output_type)
        for field in ("tools", "max_retries", "timeout") if self.team else ():
            if getattr(self, field) not in (None, ()):
                yield Problem("a team does this task. Set this inside that team.", (field,))
