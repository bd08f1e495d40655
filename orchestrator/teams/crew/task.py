"""What a user declares for one task of a crew."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PlainValidator

from orchestrator.core.code import Function, as_function
from orchestrator.core.definitions.agent import Agent, name_of_member, output_type_problems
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
from orchestrator.core.definitions.team import Team, as_team
from orchestrator.core.definitions.tool import tool_name
from orchestrator.core.errors import Problem
from orchestrator.core.file_forms import written_as
from orchestrator.core.queues import Priority, Queue
from orchestrator.teams.crew.options import INVALID_CONFIG, Review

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
    is_function = callable(value) or (isinstance(value, str) and ":" in value)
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
    output_type: Function | None = None
    """A pydantic model."""
    max_retries: Count | None = None
    """Default: the crew's."""
    timeout: Duration | None = None
    """The time limit of one attempt. Default: the crew's `step_timeout`."""

    @property
    def team(self) -> Team | None:
        return self.agent if isinstance(self.agent, Team) else None

    @property
    def member(self) -> str | None:
        return self.agent if isinstance(self.agent, str) else None

    def _problems(self) -> Iterator[Problem]:
        if "/" in self.name:
            yield Problem("'/' is for the tasks of nested teams. Use another character.", ("name",))
        yield from output_type_problems(self.output_type)
        for field in ("tools", "max_retries", "timeout") if self.team else ():
            if getattr(self, field) not in (None, ()):
                yield Problem("a team does this task. Set this inside that team.", (field,))
